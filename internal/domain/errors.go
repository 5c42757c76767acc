package domain

import (
	"errors"
	"fmt"
)

// ErrorKind classifies an [Error]. The values are the names of SkyPilot's
// exceptions, which its client raises again on its side.
type ErrorKind string

// The kinds of error that reach users.
const (
	ErrInvalid      ErrorKind = "ValueError"
	ErrNotSupported ErrorKind = "NotSupportedError"
	ErrNoCluster    ErrorKind = "ClusterDoesNotExist"
	ErrNotUp        ErrorKind = "ClusterNotUpError"
	ErrUnavailable  ErrorKind = "ResourcesUnavailableError"
	ErrMismatch     ErrorKind = "ResourcesMismatchError"
	ErrNotFound     ErrorKind = "LookupError"
	ErrForbidden    ErrorKind = "PermissionDeniedError"
	ErrTooLarge     ErrorKind = "OverflowError"
	ErrDiskFull     ErrorKind = "OSError"
	ErrNeedsLogin   ErrorKind = "NeedsLoginError" // ours; a workflow waits until the user has logged in
	ErrCancelled    ErrorKind = "RequestCancelled"
	ErrInternal     ErrorKind = "RuntimeError"
)

// Error is a failure that trying again will not mend. Its message is written
// for the user: the cause, then the next step. Any other error is taken to be
// a passing fault, and the step that met it is retried.
type Error struct {
	Kind    ErrorKind `json:"type"`
	Message string    `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an [Error] of the given kind.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of the [Error] in err's chain, or "" if there is none.
func KindOf(err error) ErrorKind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return ""
}
