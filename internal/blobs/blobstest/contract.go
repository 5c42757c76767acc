// Package blobstest has the tests that every [blobs.Store] must pass.
package blobstest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
)

// part is the size at which a bucket's Put changes its ways.
const part = 8 << 20

// Contract runs each test on an empty store from open.
func Contract(t *testing.T, open func(*testing.T) blobs.Store) {
	for name, test := range map[string]func(store){
		"life": life, "ranges": ranges, "keys": keys, "listing": listing, "sizes": sizes, "failed put": failedPut, "rivals": rivals,
	} {
		t.Run(name, func(t *testing.T) { test(store{open(t), t, t.Context()}) })
	}
}

type store struct {
	blobs.Store
	t   *testing.T
	ctx context.Context
}

func (s store) put(key, text string) {
	s.t.Helper()
	size, err := s.Put(s.ctx, key, strings.NewReader(text))
	require.NoError(s.t, err, key)
	require.EqualValues(s.t, len(text), size)
}

func (s store) get(key string, offset, length int64) string {
	s.t.Helper()
	r, err := s.Get(s.ctx, key, offset, length)
	require.NoError(s.t, err, key)
	defer r.Close()
	text, err := io.ReadAll(r)
	require.NoError(s.t, err, key)
	return string(text)
}

func (s store) list(folder string) (keys []string) {
	s.t.Helper()
	found, err := s.List(s.ctx, folder)
	require.NoError(s.t, err)
	for _, b := range found {
		keys = append(keys, b.Key)
	}
	return keys
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func life(s store) {
	s.put("a/b/c", "first")
	s.put("a/b/c", "0123456789")
	require.Equal(s.t, "0123456789", s.get("a/b/c", 0, -1))
	listed, err := s.List(s.ctx, "a")
	require.NoError(s.t, err)
	require.Len(s.t, listed, 1)
	require.Equal(s.t, blobs.Info{Key: "a/b/c", Size: 10, Modified: listed[0].Modified}, listed[0])
	require.WithinDuration(s.t, time.Now(), listed[0].Modified, time.Hour)
	for range 2 {
		require.NoError(s.t, s.Delete(s.ctx, "a/b/c"))
	}
	for _, length := range []int64{-1, 0, 1} {
		_, err = s.Get(s.ctx, "a/b/c", 0, length)
		require.Equal(s.t, domain.ErrNotFound, domain.KindOf(err), err)
	}
	require.Empty(s.t, s.list("a"))
}

func ranges(s store) {
	for _, text := range []string{"", "x", "0123"} {
		s.put("a/b", text)
		for offset := range int64(6) {
			for length := int64(-1); length < 6; length++ {
				want := text[min(int(offset), len(text)):]
				if length >= 0 {
					want = want[:min(int(length), len(want))]
				}
				r, err := s.Get(s.ctx, "a/b", offset, length)
				require.NoError(s.t, err, "%q from %d for %d", text, offset, length)
				require.NoError(s.t, iotest.TestReader(r, []byte(want)), "%q from %d for %d", text, offset, length)
				require.NoError(s.t, r.Close())
			}
		}
	}
}

func keys(s store) {
	odd := []string{"k/a b+c", "k/50%25?x=1#y", "k/é<&>", "k/job:1/a.b"}
	for _, key := range odd {
		s.put(key, key)
		require.Equal(s.t, key, s.get(key, 0, -1))
	}
	require.ElementsMatch(s.t, odd, s.list("k"))
	for _, key := range []string{"", "/a", "../a", "a/../../b", "a//b", ".tmp/x", "a/", "a\x00"} {
		_, putErr := s.Put(s.ctx, key, strings.NewReader("x"))
		_, getErr := s.Get(s.ctx, key, 0, -1)
		_, listErr := s.List(s.ctx, key)
		for _, err := range []error{putErr, getErr, listErr, s.Delete(s.ctx, key)} {
			require.Equal(s.t, domain.ErrInvalid, domain.KindOf(err), key)
		}
	}
}

func listing(s store) {
	for _, key := range []string{"a/1", "a/b/2", "a/bc/3", "ab/4"} {
		s.put(key, "")
	}
	require.ElementsMatch(s.t, []string{"a/1", "a/b/2", "a/bc/3"}, s.list("a"))
	require.Equal(s.t, []string{"a/b/2"}, s.list("a/b"))
	require.Empty(s.t, s.list("a/1"))
	require.Empty(s.t, s.list("none"))

	var writers errgroup.Group
	writers.SetLimit(16)
	many := make([]string, 1001) // more than a bucket's page
	for i := range many {
		many[i] = fmt.Sprintf("many/%d/%d", i%3, i)
		writers.Go(func() error {
			_, err := s.Put(s.ctx, many[i], strings.NewReader(""))
			return err
		})
	}
	require.NoError(s.t, writers.Wait())
	require.ElementsMatch(s.t, many, s.list("many"))
}

// sizes streams blobs whose length the store is not told.
func sizes(s store) {
	for _, size := range []int64{part - 1, part, part + 1, 6*part + 5} {
		var before, after runtime.MemStats
		sent, got := sha256.New(), sha256.New()
		runtime.ReadMemStats(&before)
		n, err := s.Put(s.ctx, "a/big", io.TeeReader(noise(size), sent))
		runtime.ReadMemStats(&after)
		require.NoError(s.t, err)
		require.Equal(s.t, size, n)
		require.Less(s.t, after.TotalAlloc-before.TotalAlloc, uint64(2*part), "memory for %d bytes", size)

		r, err := s.Get(s.ctx, "a/big", 0, -1)
		require.NoError(s.t, err)
		_, err = io.Copy(got, r)
		require.NoError(s.t, err)
		require.NoError(s.t, r.Close())
		require.Equal(s.t, sent.Sum(nil), got.Sum(nil))
	}
	start, err := io.ReadAll(noise(part + 5))
	require.NoError(s.t, err)
	require.Equal(s.t, string(start[part-5:]), s.get("a/big", part-5, 10))
}

func failedPut(s store) {
	s.put("a/b", "old")
	for _, size := range []int64{4, part + 4} {
		for _, cause := range []error{io.ErrUnexpectedEOF, domain.Errorf(domain.ErrInvalid, "the file changed")} {
			_, err := s.Put(s.ctx, "a/b", io.MultiReader(noise(size), iotest.ErrReader(cause)))
			require.ErrorIs(s.t, err, cause)
			require.NotErrorIs(s.t, err, blobs.ErrUnreachable)
		}
	}
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := s.Put(ctx, "a/c", strings.NewReader("x"))
	require.ErrorIs(s.t, err, context.Canceled)
	require.Equal(s.t, []string{"a/b"}, s.list("a"))
	require.Equal(s.t, "old", s.get("a/b", 0, -1))
}

// rivals write one key at once, as replicas do with a chunk that is sent twice.
func rivals(s store) {
	var writers errgroup.Group
	for i := range byte(8) {
		writers.Go(func() error {
			_, err := s.Put(s.ctx, "a/b", bytes.NewReader(bytes.Repeat([]byte{'a' + i}, 100_000)))
			return err
		})
	}
	require.NoError(s.t, writers.Wait())
	text := s.get("a/b", 0, -1)
	require.Equal(s.t, 100_000, strings.Count(text, text[:1]))
}

// Isolate keeps the machine's own AWS settings from a test, and gives it variables of the form NAME=VALUE.
func Isolate(t *testing.T, variables ...string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for _, pair := range append([]string{"AWS_CONFIG_FILE=" + none, "AWS_SHARED_CREDENTIALS_FILE=" + none, "AWS_EC2_METADATA_DISABLED=true"}, variables...) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}
