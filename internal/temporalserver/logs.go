package temporalserver

import (
	"strings"
	"sync/atomic"

	"go.temporal.io/server/common/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// noHTTPWarning opens Temporal's warning about a port that we leave off on purpose.
const noHTTPWarning = "HTTP API port has not been set"

// logs passes on the part of Temporal's output that an operator can act on.
type logs struct {
	base  *zap.Logger
	floor atomic.Int32 // the lowest zapcore.Level that passes
}

func newLogs(base *zap.Logger) *logs {
	if base == nil {
		base = zap.NewNop()
	}
	l := &logs{base: base}
	l.floor.Store(int32(zapcore.WarnLevel))
	if base.Core().Enabled(zapcore.DebugLevel) {
		l.floor.Store(int32(zapcore.DebugLevel))
	}
	return l
}

// mute drops all but fatal entries from now on: services that are stopping
// report each other's absence as errors.
func (l *logs) mute() { l.floor.Store(int32(zapcore.DPanicLevel)) }

func (l *logs) logger(name string) log.Logger {
	return log.NewZapLogger(l.base.Named(name).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return filteredCore{Core: core, floor: &l.floor}
	})))
}

type filteredCore struct {
	zapcore.Core
	floor *atomic.Int32
}

func (c filteredCore) Enabled(level zapcore.Level) bool {
	return int32(level) >= c.floor.Load() && c.Core.Enabled(level)
}

func (c filteredCore) With(fields []zapcore.Field) zapcore.Core {
	return filteredCore{Core: c.Core.With(fields), floor: c.floor}
}

func (c filteredCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) || strings.HasPrefix(entry.Message, noHTTPWarning) {
		return checked
	}
	return c.Core.Check(entry, checked)
}
