package relay

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

// pipeBuffer holds a whole last frame.
const pipeBuffer = 32 << 10

// Stream starts a command as [Client.Run] does, and returns its standard input and
// output. Reading ends with io.EOF if it exits with 0, and otherwise with an error
// that holds the end of its standard error. Close, or the loss of the link, sends
// it SIGTERM and later SIGKILL. The connection has CloseWrite. The context governs
// only the start.
func (c *Client) Stream(ctx context.Context, cmd Command) (net.Conn, error) {
	return c.openPipe(ctx, protocol.PathStream, protocol.Pipe{Command: cmd})
}

// Dial connects by TCP from the relay's machine. The connection has CloseWrite.
// The context governs only the dialling.
func (c *Client) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return c.openPipe(ctx, protocol.PathDial, protocol.Pipe{Addr: addr})
}

func (c *Client) openPipe(ctx context.Context, path string, spec protocol.Pipe) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type outcome struct {
		conn net.Conn
		err  error
	}
	opened := make(chan outcome)
	// Seen through even if the caller leaves: only a pipe that is open can be hung up.
	go func() {
		conn, err := c.askForPipe(path, spec)
		select {
		case opened <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case o := <-opened:
		return o.conn, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) askForPipe(path string, spec protocol.Pipe) (_ net.Conn, err error) {
	ctx := context.Background()
	stream, err := c.session.OpenStream()
	if err != nil {
		return nil, c.interrupted(ctx, err)
	}
	p := &pipe{Conn: &protocol.Conn{Stream: stream}, client: c}
	p.frames = bufio.NewReaderSize(p.Conn, pipeBuffer)
	defer func() {
		if err != nil {
			p.Conn.Close()
		}
	}()
	spec.ID = stream.StreamID()
	req, err := request(ctx, path, spec)
	if err != nil {
		return nil, err
	}
	if err := req.Write(p.Conn); err != nil {
		return nil, c.interrupted(ctx, err)
	}
	resp, err := http.ReadResponse(p.frames, req)
	if err != nil {
		return nil, c.interrupted(ctx, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, wire.ReadError(resp)
	}
	return p, nil
}

// pipe is the near end of a command's or a socket's bytes.
type pipe struct {
	*protocol.Conn
	client *Client
	hangUp sync.Once
	end    atomic.Pointer[error] // what the last frame said

	reading sync.Mutex // guards frames and left
	frames  *bufio.Reader
	left    int // of the current frame
}

func (p *pipe) Read(b []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for p.left == 0 {
		if end := p.end.Load(); end != nil {
			return 0, *end
		}
		if err := p.nextFrame(); err != nil {
			return 0, p.explain(err)
		}
	}
	n, err := p.frames.Read(b[:min(len(b), p.left)])
	p.left -= n
	return n, p.explain(err)
}

// nextFrame consumes nothing unless it succeeds, so that a read may go on after a deadline.
func (p *pipe) nextFrame() error {
	header, err := p.frames.Peek(protocol.FrameHeader)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if size&protocol.FrameLast == 0 {
		p.left = int(size)
		_, err := p.frames.Discard(protocol.FrameHeader)
		return err
	}
	frame, err := p.frames.Peek(protocol.FrameHeader + int(size&^protocol.FrameLast))
	if err != nil {
		return err
	}
	end := io.EOF
	if reason := frame[protocol.FrameHeader:]; len(reason) > 0 {
		end = errors.New(string(reason))
	}
	p.end.Store(&end)
	return nil
}

func (p *pipe) Write(b []byte) (int, error) {
	if end := p.end.Load(); end != nil && !errors.Is(*end, io.EOF) {
		return 0, *end
	}
	n, err := p.Conn.Write(b)
	return n, p.explain(err)
}

// explain gives yamux's errors the meanings that users of a net.Conn expect.
func (p *pipe) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, net.ErrClosed):
		return err
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	case errors.Is(err, io.EOF), p.client.session.IsClosed(): // a sound end is a last frame
		return p.client.dropped()
	default:
		return err
	}
}

func (p *pipe) Close() error {
	p.hangUp.Do(func() {
		go func() { _, _ = call[struct{}](context.Background(), p.client, protocol.PathHangUp, p.StreamID()) }() // fails only with the link, whose loss ends the pipe too
	})
	return p.Conn.Close()
}
