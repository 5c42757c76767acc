package filesync

import (
	"bytes"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A transfer that is accepted names nothing outside its root or through a link, and survives being sent on.
func FuzzTransfer(f *testing.F) {
	tree, err := NewTree([]Entry{
		{Kind: Dir, Mode: 0o755}, {Path: "ab", Kind: Dir, Mode: 0o755}, fileEntry("ab/cd", "text"), {Path: "l", Kind: Symlink, Link: "ab"},
	})
	require.NoError(f, err)
	var treeBody, wantBody bytes.Buffer
	require.NoError(f, tree.Encode(&treeBody))
	require.NoError(f, Want{Entries: []int{2}, Bytes: 4}.Encode(&wantBody))
	f.Add(treeBody.Bytes()[headerSize:], wantBody.Bytes()[headerSize:])
	f.Add([]byte{0}, []byte{0, 0})

	f.Fuzz(func(t *testing.T, treeBody, wantBody []byte) {
		tree, want, err := ReadTransfer(bytes.NewReader(append(frame(treeTag, treeBody), frame(wantTag, wantBody)...)))
		if err != nil {
			return
		}
		kinds := map[string]Kind{".": tree.Entries()[0].Kind}
		for _, e := range tree.Entries()[1:] {
			require.True(t, filepath.IsLocal(e.Path) && path.Clean(e.Path) == e.Path, e.Path)
			require.Equal(t, Dir, kinds[path.Dir(e.Path)], e.Path)
			require.NotContains(t, kinds, e.Path)
			kinds[e.Path] = e.Kind
		}
		require.True(t, want.Bytes >= 0 && want.Bytes <= tree.Size())
		var sent bytes.Buffer
		require.NoError(t, tree.Encode(&sent))
		require.NoError(t, want.Encode(&sent))
		sameTree, sameWant, err := ReadTransfer(&sent)
		require.NoError(t, err)
		require.Equal(t, tree, sameTree)
		require.Equal(t, want, sameWant)
	})
}
