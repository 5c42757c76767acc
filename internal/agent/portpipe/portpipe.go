// Package portpipe is the node's end of a connection that travels through a command, such as srun or kubectl exec.
package portpipe

import (
	"io"
	"net"
)

// Join connects to a port on loopback, writes ready, and then carries bytes both ways until the port closes.
func Join(port, ready string, in io.Reader, out io.Writer) error {
	conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(out, ready); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, in)
		_ = conn.(*net.TCPConn).CloseWrite() // the agent then closes its side
	}()
	_, err = io.Copy(out, conn)
	return err
}
