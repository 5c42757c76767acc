package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/aloft-run/aloft/internal/rest"
)

const (
	pingEvery = 10 * time.Second
	// closeWait is how long a close frame may wait behind other messages.
	closeWait = time.Second
)

// SSHAccess returns a cluster's keys and ports.
func (c *Client) SSHAccess(ctx context.Context, cluster string) (rest.SSHAccess, error) {
	return do[rest.SSHAccess](ctx, c, get(rest.PathSSHAccess, url.Values{"cluster_name": {cluster}}))
}

// Tunnel is a connection to the SSH port of a node, through the server. If the
// server refuses or ends it, Read fails with the reason.
type Tunnel struct {
	net.Conn // the WebSocket's own, for its addresses and deadlines

	ws      *websocket.Conn
	message io.Reader // the data being read; nil between messages
	control [rest.PingSize]byte
	ended   atomic.Pointer[error]

	// Pings carry the milliseconds since opened, so an echo says how long it took.
	opened     time.Time
	roundTrips chan uint32
	done       chan struct{}
	closeOnce  sync.Once

	sending sync.Mutex // guards frame, and is held to send a message
	frame   []byte
}

// Tunnel connects to a node of a cluster; worker 0 is the head. If the reference has a
// hash, a later cluster of that name is refused. The context governs only the handshake.
func (c *Client) Tunnel(ctx context.Context, cluster rest.ClusterRef, worker int) (*Tunnel, error) {
	ws, err := c.WebSocket(ctx, rest.PathSSHProxy, url.Values{
		"cluster_name": {cluster.ClusterName}, "cluster_hash": {cluster.ClusterHash},
		"worker": {strconv.Itoa(worker)}, "client_version": {strconv.Itoa(rest.APIVersion)},
	})
	if err != nil {
		return nil, err
	}
	t := &Tunnel{Conn: ws.NetConn(), ws: ws, opened: time.Now(), roundTrips: make(chan uint32, 1), done: make(chan struct{})}
	go t.measure()
	return t, nil
}

func (t *Tunnel) clock() uint32 { return uint32(time.Since(t.opened).Milliseconds()) }

// measure pings the server and reports the round trips to it. A failure to send is Read's to explain.
func (t *Tunnel) measure() {
	tick := time.NewTicker(pingEvery)
	defer tick.Stop()
	for {
		select {
		case <-t.done:
			return
		case <-tick.C:
			_ = t.send(rest.FramePing, binary.BigEndian.AppendUint32(nil, t.clock()))
		case took := <-t.roundTrips:
			_ = t.send(rest.FrameLatency, binary.BigEndian.AppendUint64(nil, uint64(took)))
		}
	}
}

func (t *Tunnel) send(kind byte, payload []byte) error {
	t.sending.Lock()
	defer t.sending.Unlock()
	t.frame = append(append(t.frame[:0], kind), payload...)
	return t.ws.WriteMessage(websocket.BinaryMessage, t.frame)
}

func (t *Tunnel) Write(p []byte) (int, error) {
	if err := t.send(rest.FrameData, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (t *Tunnel) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if t.message == nil {
			err = t.nextMessage()
		} else if n, err = t.message.Read(p); errors.Is(err, io.EOF) {
			t.message, err = nil, nil
		}
	}
	if err != nil {
		err = t.end(err)
	}
	return n, err
}

func (t *Tunnel) nextMessage() error {
	_, message, err := t.ws.NextReader()
	if err != nil {
		return err
	}
	if _, err := io.ReadFull(message, t.control[:1]); err != nil {
		return err
	}
	switch t.control[0] {
	case rest.FrameData:
		t.message = message
	case rest.FramePing:
		if _, err := io.ReadFull(message, t.control[1:]); err != nil {
			return err
		}
		select {
		case t.roundTrips <- t.clock() - binary.BigEndian.Uint32(t.control[1:]):
		default: // the last is still unsent
		}
	default:
		return fmt.Errorf("it sent a message of unknown type %d", t.control[0])
	}
	return nil
}

// end turns a failure to read into the reason for the tunnel's end.
func (t *Tunnel) end(err error) error {
	select {
	case <-t.done:
		return io.EOF
	default:
	}
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Code != websocket.CloseAbnormalClosure && closed.Text != "" {
		err = errors.New(closed.Text)
	} else {
		err = fmt.Errorf("lost the connection to the server (%w); `aloft api info` shows whether it is running", err)
	}
	t.ended.CompareAndSwap(nil, &err)
	return err
}

// Err returns why the server or the network ended the tunnel, or nil if Read has met no such end.
func (t *Tunnel) Err() error {
	if err := t.ended.Load(); err != nil {
		return *err
	}
	return nil
}

// Close tells the server that we are done, and interrupts Read and Write.
func (t *Tunnel) Close() (err error) {
	t.closeOnce.Do(func() {
		close(t.done)
		_ = t.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(closeWait))
		err = t.ws.Close()
	})
	return err
}
