package sessions

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout = 30 * time.Second
	acceptPause = 50 * time.Millisecond
)

// tcpEnds is the payload of a direct-tcpip or forwarded-tcpip channel.
type tcpEnds struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

// tcpAddress is the payload of a request to start or stop listening.
type tcpAddress struct {
	Host string
	Port uint32
}

func (a tcpAddress) String() string {
	return net.JoinHostPort(a.Host, strconv.FormatUint(uint64(a.Port), 10))
}

func (v *visit) dialTCP(offer ssh.NewChannel) {
	if to, ok := parse[tcpEnds](offer.ExtraData()); ok {
		v.dial(offer, "tcp", tcpAddress{to.Host, to.Port}.String())
	} else {
		_ = offer.Reject(ssh.ConnectionFailed, "the request names no host and port")
	}
}

func (v *visit) dialUnix(offer ssh.NewChannel) {
	if to, ok := parse[struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}](offer.ExtraData()); ok {
		v.dial(offer, "unix", v.inHome(to.Path))
	} else {
		_ = offer.Reject(ssh.ConnectionFailed, "the request names no socket")
	}
}

func (v *visit) inHome(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.home.Dir, path)
}

func (v *visit) dial(offer ssh.NewChannel, network, address string) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(v.ctx, network, address)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	if ch, requests, err := offer.Accept(); err == nil {
		v.splice(conn, ch, requests)
	}
}

// splice copies both ways, passing on each side's end of input, until both are over or the channel is closed.
func (v *visit) splice(conn net.Conn, ch ssh.Channel, requests <-chan *ssh.Request) {
	defer context.AfterFunc(v.ctx, func() { conn.Close() })()
	received := make(chan struct{})
	go func() {
		defer close(received)
		if _, err := io.Copy(conn, ch); err != nil {
			_, _ = io.Copy(io.Discard, ch)
		}
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	go func() {
		_, err := io.Copy(ch, conn)
		if _ = ch.CloseWrite(); err == nil {
			<-received
		}
		ch.Close()
	}()
	ssh.DiscardRequests(requests) // returns when the channel has closed
	<-received
}

// serveListenRequests answers a connection's global requests. Any other, such as a keepalive, gets a refusal, which is an answer too.
func (v *visit) serveListenRequests(requests <-chan *ssh.Request) {
	listeners := map[string][]net.Listener{} // by what the client will cancel them with
	cancel := func(key string) bool {
		all := listeners[key]
		delete(listeners, key)
		for _, l := range all {
			l.Close()
		}
		return all != nil
	}
	for r := range requests {
		var reply []byte
		var ok bool
		var accept func() // after the reply, which tells the client what to expect
		switch r.Type {
		case "tcpip-forward":
			var at tcpAddress
			if at, ok = parse[tcpAddress](r.Payload); !ok {
				break
			}
			all, err := listenTCP(at)
			if ok = err == nil; !ok {
				break
			}
			if at.Port == 0 {
				at.Port = portOf(all[0])
				reply = ssh.Marshal(struct{ Port uint32 }{at.Port})
			}
			listeners[at.String()] = all
			accept = func() {
				for _, l := range all {
					go v.accept(l, "forwarded-tcpip", func(conn net.Conn) []byte {
						from := conn.RemoteAddr().(*net.TCPAddr)
						return ssh.Marshal(tcpEnds{at.Host, at.Port, from.IP.String(), uint32(from.Port)})
					})
				}
			}
		case "streamlocal-forward@openssh.com":
			var path text
			if path, ok = parse[text](r.Payload); !ok {
				break
			}
			l, err := listenUnix(v.inHome(path.Value))
			if ok = err == nil; !ok {
				break
			}
			listeners[v.inHome(path.Value)] = []net.Listener{l}
			accept = func() {
				v.accept(l, "forwarded-streamlocal@openssh.com", func(net.Conn) []byte {
					return ssh.Marshal(struct{ Path, Reserved string }{Path: path.Value})
				})
			}
		case "cancel-tcpip-forward":
			at, _ := parse[tcpAddress](r.Payload)
			ok = cancel(at.String())
		case "cancel-streamlocal-forward@openssh.com":
			path, _ := parse[text](r.Payload)
			ok = cancel(v.inHome(path.Value))
		}
		_ = r.Reply(ok, reply)
		if accept != nil {
			go accept()
		}
	}
}

// listenTCP binds loopback unless the client names another address, like OpenSSH's `GatewayPorts clientspecified`.
// The special names are those of RFC 4254, section 7.1.
func listenTCP(at tcpAddress) ([]net.Listener, error) {
	network, host := "tcp", at.Host
	switch at.Host {
	case "localhost":
		host = "127.0.0.1"
	case "*":
		host = ""
	case "0.0.0.0": // Go would take either wildcard for both families
		network = "tcp4"
	case "::":
		network = "tcp6"
	}
	l, err := net.Listen(network, tcpAddress{host, at.Port}.String())
	if err != nil {
		return nil, err
	}
	all := []net.Listener{l}
	if at.Host == "localhost" {
		if second, err := net.Listen("tcp6", tcpAddress{"::1", portOf(l)}.String()); err == nil { // a node may lack IPv6
			all = append(all, second)
		}
	}
	return all, nil
}

func portOf(l net.Listener) uint32 { return uint32(l.Addr().(*net.TCPAddr).Port) }

// listenUnix makes a socket that is closed to the node's other users.
func listenUnix(path string) (net.Listener, error) {
	const private = 0o600
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		// On Linux this sets the mode that the file is born with; elsewhere it fails.
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), private) })
	}}
	l, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, private); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// accept opens a channel to the client for each connection to l, until l is closed or the visit ends.
func (v *visit) accept(l net.Listener, channelType string, payload func(net.Conn) []byte) {
	defer context.AfterFunc(v.ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // out of descriptors, most likely
			continue
		}
		go func() {
			defer conn.Close()
			if ch, requests, err := v.conn.OpenChannel(channelType, payload(conn)); err == nil {
				v.splice(conn, ch, requests)
			}
		}()
	}
}

// forwardAgent returns the path of a socket that leads to the client's SSH agent.
func (v *visit) forwardAgent() (path string, err error) {
	// A job's $TMPDIR may be too long for a socket's name, or on a disk that holds no sockets.
	for _, parent := range []string{os.TempDir(), "/tmp"} {
		var dir string
		if dir, err = os.MkdirTemp(parent, "aloft-ssh-"); err != nil {
			continue
		}
		var l net.Listener
		if l, err = listenUnix(filepath.Join(dir, "agent")); err != nil {
			os.Remove(dir)
			continue
		}
		go func() {
			v.accept(l, "auth-agent@openssh.com", func(net.Conn) []byte { return nil })
			os.RemoveAll(dir)
		}()
		return l.Addr().String(), nil
	}
	return "", err
}
