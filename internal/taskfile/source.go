package taskfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// MaxBytes is the size of the largest task file or env file.
const MaxBytes = 1 << 20

// Read returns the bytes of a task file or an env file, reading no more than
// it takes to see that the file is too large. Its error is an [*Error].
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return nil, readError(path, err)
	}
	if len(data) > MaxBytes {
		return nil, tooLarge(path)
	}
	return data, nil
}

func readError(path string, err error) *Error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return oneProblem(path, 0, "no such file; check the path")
	case errors.Is(err, fs.ErrPermission):
		return oneProblem(path, 0, "permission denied; make the file readable")
	case errors.Is(err, syscall.EISDIR):
		return oneProblem(path, 0, "this is a folder; name a file in it")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return oneProblem(path, 0, "cannot read the file: %v", err)
}

// FromCommand returns the text of a task that runs cmd. Its name is sky-cmd, as with SkyPilot.
func FromCommand(cmd string) []byte {
	// Go's escapes are all YAML's too. They differ only in \x for a byte that is not UTF-8.
	return []byte("name: sky-cmd\nrun: " + strconv.Quote(strings.ToValidUTF8(cmd, "\ufffd")) + "\n")
}
