package api

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	// tunnelBufferSize is the most that moves at once in each direction. A message may be of any size.
	tunnelBufferSize = 128 << 10
	// keepaliveEvery is well inside the 60 s after which proxies commonly drop an idle connection.
	keepaliveEvery = 15 * time.Second
	// stallLimit is how long a client may take none of what we send.
	stallLimit = 5 * time.Minute
	// logoutWait is how long after the node the client may hang up, for that to count as its own doing.
	// At a logout both do so at once.
	logoutWait = 500 * time.Millisecond
	// farewellWait is how long a client gets to take our close frame and answer it.
	farewellWait = time.Second
	// maxCloseReason is what a close frame can hold, in bytes.
	maxCloseReason = 123
)

// tunnel moves one SSH connection's bytes between a WebSocket and a node. It knows nothing of the store.
type tunnel struct {
	ws      *websocket.Conn
	framed  bool
	metrics *metrics.Metrics

	sending sync.Mutex     // held to send a message; control frames need no lock
	reading sync.WaitGroup // the goroutine that reads ws
}

// run returns when the session is over, with the node's connection closed. lost is the ending if the node hangs up.
func (t *tunnel) run(ctx context.Context, node net.Conn, lost ending) ending {
	defer node.Close()
	endings := make(chan ending, 3) // one for each goroutine
	t.reading.Go(func() { endings <- t.toNode(node) })
	go func() {
		if err := t.toClient(node); err != nil {
			endings <- clientClosed
			return
		}
		time.Sleep(logoutWait)
		endings <- lost
	}()
	over := make(chan struct{})
	defer close(over)
	go func() {
		t.keepAlive(over)
		endings <- clientClosed
	}()
	select {
	case end := <-endings:
		return end
	case <-ctx.Done():
		return shuttingDown
	}
}

// keepAlive pings until that fails or the session is over. A client that has vanished is the agent's to notice: it pings too.
func (t *tunnel) keepAlive(over <-chan struct{}) {
	tick := time.NewTicker(keepaliveEvery)
	defer tick.Stop()
	for {
		select {
		case <-over:
			return
		case <-tick.C:
		}
		if err := t.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(stallLimit)); err != nil {
			return
		}
	}
}

// toClient copies until the node's end, and fails only if the client has gone.
func (t *tunnel) toClient(node io.Reader) error {
	buf, header := make([]byte, tunnelBufferSize), 0
	if t.framed {
		buf[0], header = rest.FrameData, 1
	}
	for {
		n, readErr := node.Read(buf[header:])
		if n > 0 {
			if err := t.send(buf[:header+n]); err != nil {
				return err
			}
		}
		if readErr != nil {
			return nil
		}
	}
}

func (t *tunnel) send(message []byte) error {
	t.sending.Lock()
	defer t.sending.Unlock()
	return t.ws.WriteMessage(websocket.BinaryMessage, message)
}

// malformedFrame is a message that breaks the protocol.
type malformedFrame string

func (m malformedFrame) Error() string { return "malformed frame: " + string(m) }

// toNode reads the client's messages until it closes or sends a malformed one.
func (t *tunnel) toNode(node io.Writer) ending {
	buf := make([]byte, tunnelBufferSize)
	for {
		kind, message, err := t.ws.NextReader()
		if err == nil && kind != websocket.BinaryMessage {
			err = malformedFrame("it is text; send binary messages")
		}
		if err == nil {
			err = t.receive(message, buf, node)
		}
		if bad, ok := errors.AsType[malformedFrame](err); ok {
			return ending{websocket.CloseInternalServerErr, bad.Error(), "MalformedFrame"}
		} else if err != nil {
			return clientClosed
		}
	}
}

func (t *tunnel) receive(message io.Reader, buf []byte, node io.Writer) error {
	data, err := fill(message, buf)
	if t.framed && (err == nil || errors.Is(err, io.EOF)) {
		if len(data) == 0 || data[0] != rest.FrameData {
			return t.control(data)
		}
		data = data[1:]
	}
	for {
		if len(data) > 0 {
			_, _ = node.Write(data) // if the node has gone, toClient finds out
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, err = fill(message, buf)
	}
}

// fill reads as much of a message as buf holds. Its error is io.EOF if that is all of it.
func fill(message io.Reader, buf []byte) ([]byte, error) {
	n, err := io.ReadFull(message, buf)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return buf[:n], err
}

// control handles a framed message that is not data.
func (t *tunnel) control(frame []byte) error {
	switch {
	case len(frame) == 0:
		return malformedFrame("it is empty; start each message with its type")
	case frame[0] == rest.FramePing && len(frame) == rest.PingSize:
		return t.send(frame)
	case frame[0] == rest.FramePing:
		return malformedFrame(fmt.Sprintf("a ping must have %d bytes", rest.PingSize))
	case frame[0] == rest.FrameLatency && len(frame) == rest.LatencySize:
		t.metrics.SessionLatency(binary.BigEndian.Uint64(frame[1:]))
		return nil
	case frame[0] == rest.FrameLatency:
		return malformedFrame(fmt.Sprintf("a latency report must have %d bytes", rest.LatencySize))
	}
	return malformedFrame(fmt.Sprintf("unknown type %d; to send bare bytes, leave client_version out", frame[0]))
}

// close tells the client why, and hangs up.
func (t *tunnel) close(end ending) {
	defer t.ws.Close()
	deadline := time.Now().Add(farewellWait)
	if t.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(end.code, closeReason(end.reason)), deadline) != nil {
		return
	}
	// To hang up on unread bytes sends a reset, which may overtake the reason.
	_ = t.ws.NetConn().SetReadDeadline(deadline)
	t.reading.Wait()
	for {
		if _, _, err := t.ws.NextReader(); err != nil {
			return
		}
	}
}

// closeReason makes text fit a close frame, which must hold valid UTF-8.
func closeReason(text string) string {
	const cut = "..."
	if text = strings.ToValidUTF8(text, "?"); len(text) > maxCloseReason {
		return strings.ToValidUTF8(text[:maxCloseReason-len(cut)], "") + cut
	}
	return text
}
