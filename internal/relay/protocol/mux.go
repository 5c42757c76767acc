package protocol

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// window is how much of one stream may be unread. It bounds what a stalled
	// reader costs, and fills a link of 80 MB/s at 50 ms.
	window = 4 << 20
	// stallLimit ends a session whose carrier takes or answers nothing. The link
	// notices long before; this is for a relay whose client vanished.
	stallLimit = 10 * time.Minute
	backlog    = 1024
)

// Mux starts one end of a session on carrier, which it then owns.
func Mux(carrier io.ReadWriteCloser, end func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*yamux.Session, error) {
	return end(&wholeFrames{ReadWriteCloser: carrier}, &yamux.Config{
		AcceptBacklog:          backlog,
		EnableKeepAlive:        true,
		KeepAliveInterval:      stallLimit / 2,
		ConnectionWriteTimeout: stallLimit,
		MaxStreamWindowSize:    window,
		LogOutput:              io.Discard,
		// No StreamCloseTimeout: it would cut a stream that is only half closed.
	})
}

// wholeFrames joins a yamux frame's header to its body, which yamux writes
// apart and from one goroutine. A keystroke is then one SSH packet, not two.
type wholeFrames struct {
	io.ReadWriteCloser
	held bytes.Buffer
}

func (w *wholeFrames) Write(p []byte) (int, error) {
	const headerSize, typeData = 12, 0
	if w.held.Len() == 0 {
		if len(p) == headerSize && p[1] == typeData && binary.BigEndian.Uint32(p[8:]) > 0 {
			return w.held.Write(p)
		}
		return w.ReadWriteCloser.Write(p)
	}
	defer w.held.Reset()
	w.held.Write(p)
	if _, err := w.ReadWriteCloser.Write(w.held.Bytes()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Conn is a stream that closes as a net.Conn does. Yamux's own Close ends only the sending half.
type Conn struct {
	*yamux.Stream
	closed  atomic.Bool
	reading sync.Mutex // lets Close wait for the read that it interrupts
	writing sync.Mutex // keeps the pieces of a write together
}

func (c *Conn) Read(p []byte) (int, error) { return c.transfer(&c.reading, c.Stream.Read, p) }

// Write sends p in pieces, so that other streams get a turn between them.
func (c *Conn) Write(p []byte) (int, error) {
	return c.transfer(&c.writing, func(p []byte) (sent int, err error) {
		const piece = 64 << 10
		for n := 0; sent < len(p) && err == nil; sent += n {
			n, err = c.Stream.Write(p[sent:min(sent+piece, len(p))])
		}
		return sent, err
	}, p)
}

func (c *Conn) transfer(turn *sync.Mutex, move func([]byte) (int, error), p []byte) (int, error) {
	turn.Lock()
	defer turn.Unlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := move(p)
	if err != nil && c.closed.Load() {
		err = net.ErrClosed
	}
	return n, err
}

// CloseWrite tells the peer that no more is coming.
func (c *Conn) CloseWrite() error { return c.Stream.Close() }

// Close interrupts reads and writes, and discards what the peer still sends. It does not block.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	_ = c.SetDeadline(time.Unix(1, 0))
	go func() {
		c.Stream.Close()
		c.reading.Lock()
		_ = c.SetReadDeadline(time.Time{})
		c.reading.Unlock()
		_, _ = io.Copy(io.Discard, c.Stream)
	}()
	return nil
}
