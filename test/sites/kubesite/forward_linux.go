package kubesite

import (
	"io"
	"net"
	"os"
	"runtime"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Offer lets pods, which have no route to this machine, reach one of its addresses until the test ends. It returns the one for them to use.
func (s *Site) Offer(address string) string {
	s.t.Helper()
	host, _, _ := net.SplitHostPort(API)
	listener, err := onHost("cp", func() (net.Listener, error) { return net.Listen("tcp", host+":0") })
	require.NoError(s.t, err)
	return s.forward(listener, func() (net.Conn, error) { return net.Dial("tcp", address) })
}

// Reach returns an address on loopback that leads to that of a Service, as node1 sees it, until the test ends.
func (s *Site) Reach(address string) string {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	return s.forward(listener, func() (net.Conn, error) {
		return onHost("node1", func() (net.Conn, error) { return net.Dial("tcp", address) })
	})
}

func (s *Site) forward(listener net.Listener, dial func() (net.Conn, error)) string {
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer near.Close()
				far, err := dial()
				if err != nil {
					return
				}
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				_, _ = io.Copy(near, far)
			}()
		}
	}()
	return listener.Addr().String()
}

// onHost opens a socket in the network of one of the site's hosts, where it then stays.
func onHost[T any](host string, open func() (T, error)) (socket T, err error) {
	network, err := os.Open("/run/netns/kube-" + host)
	if err != nil {
		return socket, err
	}
	defer network.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so that no other goroutine gets this thread
		if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
