package lasting

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// For a task whose checkpoints are saved to a bucket, the fence also holds:
//
//	saver-A   some node on this disk saves attempt A's checkpoints
//	holder    the attempt and the node whose checkpoints the folder holds, once it has been restored in full

func (a Attempt) holder() string { return filepath.Join(a.fence(), "holder") }

// ClaimSaving reports whether this is the first of the attempt's nodes on this disk to ask.
func (a Attempt) ClaimSaving() (bool, error) {
	if err := os.MkdirAll(a.fence(), 0o700); err != nil {
		return false, err
	}
	err := os.Mkdir(filepath.Join(a.fence(), "saver-"+strconv.Itoa(a.number)), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

// Holder returns what [Attempt.Hold] last recorded on this disk, or zeros.
func (a Attempt) Holder() (attempt, node int) {
	text, _ := os.ReadFile(a.holder())
	if _, err := fmt.Sscan(string(text), &attempt, &node); err != nil {
		return 0, 0
	}
	return attempt, node
}

// Hold records that the folder holds this attempt's checkpoints, as the node saves them.
func (a Attempt) Hold(node int) error {
	return os.WriteFile(a.holder(), fmt.Appendln(nil, a.number, node), 0o600)
}

// Unhold records that the folder is about to hold a mixture.
func (a Attempt) Unhold() error { return os.RemoveAll(a.holder()) }
