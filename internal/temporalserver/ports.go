package temporalserver

import (
	"fmt"
	"net"
	"strconv"

	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
)

const loopback = "127.0.0.1"

// ports gives each of Temporal's services its gRPC port.
type ports map[primitives.ServiceName]int

func reservePorts() (ports, error) {
	p := ports{}
	for _, name := range temporal.DefaultServices {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
		if err != nil {
			return nil, fmt.Errorf("find a free port on %s: %w", loopback, err)
		}
		defer l.Close() // only at the end, so that the ports differ
		if err := linger(l); err != nil {
			return nil, fmt.Errorf("reserve %s: %w", l.Addr(), err)
		}
		p[primitives.ServiceName(name)] = l.Addr().(*net.TCPAddr).Port
	}
	return p, nil
}

// linger leaves a connection in TIME_WAIT on the listener's port. Temporal takes
// port numbers, not listeners, and exits if it finds one taken. The kernel hands
// a lingering port to nobody who asks for any port, yet lets it be bound by number.
func linger(l net.Listener) error {
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return err
	}
	defer near.Close()
	far, err := l.Accept()
	if err != nil {
		return err
	}
	return far.Close() // the side that closes first is the one that lingers
}

func (p ports) address(service primitives.ServiceName) string {
	return net.JoinHostPort(loopback, strconv.Itoa(p[service]))
}

func (p ports) hosts() map[primitives.ServiceName]static.Hosts {
	hosts := map[primitives.ServiceName]static.Hosts{}
	for service := range p {
		hosts[service] = static.SingleLocalHost(p.address(service))
	}
	return hosts
}
