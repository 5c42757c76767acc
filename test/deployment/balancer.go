package deployment

import (
	"io"
	"net"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// balance returns the address of a TCP balancer that gives each connection to the next API that takes it.
// So a launch, its log and its prompt seldom meet the same replica.
func balance(t harness.T, apis []*Member) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var turn atomic.Int64
	forward := func(client net.Conn) {
		defer client.Close()
		first := int(turn.Add(1))
		for i := range apis {
			address := apis[(first+i)%len(apis)].address.Load()
			if address == nil {
				continue
			}
			if api, err := net.Dial("tcp", *address); err == nil {
				go func() {
					_, _ = io.Copy(api, client)
					_ = api.Close()
				}()
				_, _ = io.Copy(client, api)
				return
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client)
		}
	}()
	return listener.Addr().String()
}
