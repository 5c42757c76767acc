package harness

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// RequireInNoFile looks in the homes and the temporary folder for the text as it is, and in base64 at each alignment.
func (w *World) RequireInNoFile(text string) {
	w.T.Helper()
	forms := []string{text}
	for skip := range 3 {
		part := text[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3])))
	}
	for _, form := range forms {
		for _, dir := range []string{w.AloftHome, w.Home, w.Path("tmp")} {
			require.Empty(w.T, w.FilesHolding(dir, form))
		}
	}
}

// FilesHolding lists the files beneath dir that contain the text.
func (w *World) FilesHolding(dir, text string) (found []string) {
	w.T.Helper()
	require.NoError(w.T, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			if data, err = os.ReadFile(path); err == nil && bytes.Contains(data, []byte(text)) {
				found = append(found, path)
			}
		}
		if os.IsNotExist(err) { // the server is at work
			return nil
		}
		return err
	}))
	return found
}
