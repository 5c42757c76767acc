package filesync

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func fileEntry(path, content string) Entry {
	return Entry{Path: path, Kind: File, Mode: 0o644, ModTime: 1e18, Size: int64(len(content)), Hash: sha256.Sum256([]byte(content))}
}

// memorySender has contents by hash.
type memorySender struct {
	tree     *Tree
	contents map[Hash]string
}

func (m memorySender) WriteContents(w io.Writer, want Want, _ func(int64)) error {
	for _, i := range want.Entries {
		if _, err := io.WriteString(w, m.contents[m.tree.entries[i].Hash]); err != nil {
			return err
		}
	}
	return nil
}

// drawTree uses few names, so that two trees often disagree about one.
func drawTree(t *rapid.T) memorySender {
	m := memorySender{contents: map[Hash]string{}}
	entries := []Entry{{Kind: Dir, Mode: 0o755}}
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, name := range []string{"a", "a-b", "a.é", "b\n"} {
			e := Entry{Path: path.Join(dir, name)}
			switch kind := Kind(rapid.IntRange(0, 3).Draw(t, "kind")); {
			case kind == Dir && depth < 3:
				e.Kind, e.Mode = Dir, rapid.SampledFrom([]fs.FileMode{0o755, 0o555, 0o700}).Draw(t, "mode")
				fill(e.Path, depth+1)
			case kind == File:
				content := rapid.StringMatching(`[xy]{0,2}`).Draw(t, "content")
				e = fileEntry(e.Path, content)
				e.Mode, m.contents[e.Hash] = rapid.SampledFrom([]fs.FileMode{0o644, 0o444, 0o755}).Draw(t, "mode"), content
			case kind == Symlink:
				e.Kind, e.Link = Symlink, rapid.SampledFrom([]string{"a", "../outside", "."}).Draw(t, "link")
			default:
				continue
			}
			e.ModTime = rapid.Int64Range(1, 3).Draw(t, "time") * 1e17
			entries = append(entries, e)
		}
	}
	fill("", 0)
	var err error
	m.tree, err = NewTree(entries)
	require.NoError(t, err)
	return m
}

func TestTransferRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawTree(t)
		var want Want
		var contents string
		for i, e := range m.tree.entries {
			if e.Kind == File && rapid.Bool().Draw(t, "wanted") {
				want.Add(m.tree, i)
				contents += m.contents[e.Hash]
			}
		}
		var stream bytes.Buffer
		require.NoError(t, WriteTransfer(&stream, m.tree, want, m, nil))
		tree, got, err := ReadTransfer(&stream)
		require.NoError(t, err)
		require.Equal(t, m.tree, tree)
		require.Equal(t, want, got)
		require.Equal(t, contents, stream.String())
	})
}

func TestDamagedTreeIsRefusedOrStillATree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := drawTree(t).tree.marshal()
		_, err := DecodeTree(bytes.NewReader(b[:rapid.IntRange(0, len(b)-1).Draw(t, "cut")]))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)

		b[rapid.IntRange(0, len(b)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if tree, err := DecodeTree(bytes.NewReader(b)); err == nil {
			for _, e := range tree.entries[1:] {
				require.Equal(t, "/"+e.Path, path.Clean("/"+e.Path))
			}
		}
	})
}

func TestStoredFormatDoesNotChange(t *testing.T) {
	file := fileEntry("a\xff", "")
	file.ModTime = -1
	tree, err := NewTree([]Entry{file, {Path: "a", Kind: Symlink, Mode: 0o7, ModTime: 2, Link: "x"}, {Kind: Dir, Mode: 0o755, ModTime: 1}})
	require.NoError(t, err)
	stored, err := hex.DecodeString("414c54520100000037" + "03" + "000001ed0302" + "0001610307040178" + "0101ff02a4030100" + emptyHash.String())
	require.NoError(t, err)
	require.Equal(t, stored, tree.marshal())
	decoded, err := DecodeTree(bytes.NewReader(stored))
	require.NoError(t, err)
	require.Equal(t, tree, decoded)
}

func TestInvalidTrees(t *testing.T) {
	root, dir := Entry{Kind: Dir}, Entry{Path: "d", Kind: Dir}
	for name, entries := range map[string][]Entry{
		"empty":          {},
		"no root":        {dir},
		"root link":      {{Kind: Symlink, Link: "x"}},
		"absolute":       {root, fileEntry("/etc", "")},
		"dot dot":        {root, {Path: "..", Kind: Dir}, fileEntry("../x", "")},
		"inner dot dot":  {root, dir, fileEntry("d/../x", "")},
		"double slash":   {root, dir, fileEntry("d//x", "")},
		"nul":            {root, fileEntry("a\x00", "")},
		"duplicate":      {root, dir, dir},
		"unsorted":       {root, dir, fileEntry("a", "")},
		"no parent":      {root, fileEntry("d/x", "")},
		"beneath a link": {root, {Path: "d", Kind: Symlink, Link: "/"}, fileEntry("d/x", "")},
		"beneath a file": {fileEntry("", ""), fileEntry("x", "")},
		"setuid":         {{Kind: Dir, Mode: fs.ModeSetuid}},
		"long":           {root, fileEntry(strings.Repeat("x", MaxPath+1), "")},
		"overflow":       {root, {Path: "a", Kind: File, Size: math.MaxInt64}, fileEntry("b", "x")},
	} {
		_, err := DecodeTree(bytes.NewReader((&Tree{entries: entries}).marshal()))
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err), name)
	}
	_, err := DecodeTree(strings.NewReader("ALTR\x01\xff\xff\xff\xff"))
	require.Equal(t, domain.ErrTooLarge, domain.KindOf(err))
	_, err = DecodeTree(strings.NewReader("ALTR\x02\x00\x00\x00\x00"))
	require.ErrorContains(t, err, "same version")
}

func TestWantMustFitItsTree(t *testing.T) {
	tree, err := NewTree([]Entry{{Kind: Dir}, fileEntry("a", "x")})
	require.NoError(t, err)
	require.NoError(t, Want{[]int{1}, 1}.Check(tree))
	for _, want := range []Want{{[]int{0}, 0}, {[]int{-1}, 0}, {[]int{2}, 0}, {[]int{1, 1}, 2}, {[]int{1}, 5}} {
		require.Error(t, want.Check(tree), "%v", want)
	}
}
