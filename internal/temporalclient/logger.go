package temporalclient

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// sdkLogger is the SDK's logger. What the SDK calls information is of use only in debugging.
type sdkLogger struct{ log *zap.SugaredLogger }

func newSDKLogger(log *zap.Logger) sdkLogger { return sdkLogger{log.Named("temporal.sdk").Sugar()} }

func (l sdkLogger) Debug(message string, pairs ...any) {
	l.log.Logw(zapcore.DebugLevel, message, pairs...)
}
func (l sdkLogger) Info(message string, pairs ...any) {
	l.log.Logw(zapcore.DebugLevel, message, pairs...)
}
func (l sdkLogger) Warn(message string, pairs ...any) {
	l.log.Logw(zapcore.WarnLevel, message, pairs...)
}
func (l sdkLogger) Error(message string, pairs ...any) {
	l.log.Logw(zapcore.ErrorLevel, message, pairs...)
}
