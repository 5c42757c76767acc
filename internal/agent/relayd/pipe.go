package relayd

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

const (
	dialTimeout = 30 * time.Second
	frameSize   = 32 << 10
	// flushGrace is how long what was written before a hang-up has to be taken.
	flushGrace = 2 * time.Second
)

// farEnd is the command or socket that a pipe leads to.
type farEnd struct {
	out        io.Reader
	in         io.Writer
	closeWrite func() error
	outcome    func() error // once out has ended; nil for a socket
}

// pipeTo serves a call that opens a pipe. open ends what it opened when its context ends.
func (s *server) pipeTo(open func(context.Context, protocol.Pipe) (farEnd, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := wire.Read[protocol.Pipe](r)
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		// Not the request's context, which ends when the client closes only its half.
		ctx, end := context.WithCancel(s.life)
		defer end()
		far, err := open(ctx, p)
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		// The client writes nothing before our reply, so none of its bytes can be buffered.
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		defer conn.Close()
		hungUp, forget := s.register(ctx, p.ID)
		defer forget()
		if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n"); err != nil {
			return
		}
		flushed := make(chan struct{})
		go func() {
			defer close(flushed)
			_, _ = io.Copy(far.in, io.MultiReader(bytes.NewReader(p.Command.Stdin), conn)) // the far end's output tells of its failure
			_ = far.closeWrite()
			_, _ = io.Copy(io.Discard, conn)
		}()
		go sendFrames(conn, far)

		<-hungUp
		select {
		case <-flushed:
		case <-ctx.Done():
		case <-time.After(flushGrace):
		}
	}
}

// register returns a channel that is closed when the client hangs a pipe up, or ctx ends.
func (s *server) register(ctx context.Context, id uint32) (hungUp <-chan struct{}, forget func()) {
	ctx, hangUp := context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipes[id] = hangUp
	return ctx.Done(), func() {
		hangUp()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pipes, id)
	}
}

func (s *server) hangUp(_ context.Context, id uint32) (struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hangUp := s.pipes[id]; hangUp != nil {
		hangUp()
	}
	return struct{}{}, nil
}

// sendFrames reads the far end to its end, whether or not the client still listens.
func sendFrames(client io.Writer, far farEnd) {
	frame := make([]byte, protocol.FrameHeader+frameSize)
	var err error
	for err == nil {
		var n int
		if n, err = far.out.Read(frame[protocol.FrameHeader:]); n > 0 {
			binary.BigEndian.PutUint32(frame, uint32(n))
			_, _ = client.Write(frame[:protocol.FrameHeader+n])
		}
	}
	if errors.Is(err, io.EOF) {
		if err = nil; far.outcome != nil {
			err = far.outcome()
		}
	}
	var reason string
	if err != nil {
		reason = err.Error()
	}
	_, _ = client.Write(append(binary.BigEndian.AppendUint32(nil, protocol.FrameLast|uint32(len(reason))), reason...))
}

func (s *server) dial(ctx context.Context, p protocol.Pipe) (farEnd, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", p.Addr)
	if err != nil {
		return farEnd{}, fmt.Errorf("from %s: %w", s.info.Hostname, err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return farEnd{out: conn, in: conn, closeWrite: conn.(*net.TCPConn).CloseWrite}, nil
}
