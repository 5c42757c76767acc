package filesync

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// stamp is what changes about a file when its content does.
type stamp struct {
	size, mtime, ctime, inode int64
}

// status is what lstat says of a name.
type status struct {
	stamp
	kind Kind // 0 for a socket, FIFO or device
	mode fs.FileMode
}

func statusOf(st *unix.Stat_t) status {
	s := status{
		stamp: stamp{size: st.Size, mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(), inode: int64(st.Ino)},
		mode:  fs.FileMode(st.Mode) & fs.ModePerm,
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		s.kind = Dir
	case unix.S_IFREG:
		s.kind = File
	case unix.S_IFLNK:
		s.kind = Symlink
	}
	return s
}

// statusIn describes name in the open folder dir, without following a link.
func statusIn(dir *os.File, name string) (status, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return statusOf(&st), err
}

func statusOfOpen(f *os.File) (status, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstat(int(f.Fd()), &st) })
	return statusOf(&st), err
}

// uninterrupted repeats a system call that a signal cut short, as happens on
// network file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// File times move in ticks, so two writes may leave the same time. These are
// above the kernel's tick, and that of file systems that keep whole seconds.
const (
	fineTick   = 50 * time.Millisecond
	coarseTick = 3 * time.Second
)

// settled reports whether a write at now is sure to leave a time other than t.
func settled(t int64, now time.Time) bool {
	tick := fineTick
	if t%int64(time.Second) == 0 {
		tick = coarseTick
	}
	return now.Sub(time.Unix(0, t)).Abs() > tick
}

type cached struct {
	stamp stamp
	hash  Hash
}

// hashCache remembers the hashes of the files under one root, so that unchanged
// ones need not be read. Losing it costs only time, so its faults are ignored.
// Its file is a frame of records, and their CRC.
type hashCache struct {
	file  string // "" keeps nothing
	old   map[string]cached
	next  map[string]cached // what save keeps
	dirty bool
}

const cacheTag = "ALHC"

// loadCache reads the cache that dir keeps for root.
func loadCache(dir, root string) *hashCache {
	c := &hashCache{}
	if dir != "" {
		c.file = filepath.Join(dir, Hash(sha256.Sum256([]byte(root))).String()[:32]+".hashes")
		c.old = readCache(c.file)
	}
	c.next = make(map[string]cached, len(c.old))
	return c
}

func readCache(file string) map[string]cached {
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer f.Close()
	d, err := readFrame(f, cacheTag, 2*maxTreeBody)
	if err != nil {
		return nil
	}
	var sum uint32
	if binary.Read(f, binary.BigEndian, &sum) != nil || sum != crc32.ChecksumIEEE(d.rest) {
		return nil
	}
	count := d.number(MaxEntries)
	records := make(map[string]cached, count)
	for range count {
		path := d.text()
		records[path] = cached{stamp{d.signed(), d.signed(), d.signed(), d.signed()}, d.hash()}
	}
	if !d.done() {
		return nil
	}
	return records
}

// lookup returns the hash of the file at path, if it is known for that stamp.
func (c *hashCache) lookup(path string, s stamp) (Hash, bool) {
	record, ok := c.old[path]
	if !ok || record.stamp != s {
		return Hash{}, false
	}
	c.next[path] = record
	return record.hash, true
}

func (c *hashCache) store(path string, s stamp, h Hash) {
	c.next[path], c.dirty = cached{s, h}, true
}

// save keeps the records that were looked up or stored, and drops the others.
func (c *hashCache) save() {
	if c.file == "" || !c.dirty && len(c.next) == len(c.old) {
		return
	}
	b := appendNumber(nil, len(c.next))
	for path, r := range c.next {
		b = appendText(b, path)
		for _, n := range [...]int64{r.stamp.size, r.stamp.mtime, r.stamp.ctime, r.stamp.inode} {
			b = binary.AppendVarint(b, n)
		}
		b = append(b, r.hash[:]...)
	}
	dir := filepath.Dir(c.file)
	if os.MkdirAll(dir, 0o700) != nil {
		return
	}
	f, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return
	}
	_, err = f.Write(binary.BigEndian.AppendUint32(frame(cacheTag, b), crc32.ChecksumIEEE(b)))
	if errors.Join(err, f.Close()) != nil || os.Rename(f.Name(), c.file) != nil {
		_ = os.Remove(f.Name())
	}
}
