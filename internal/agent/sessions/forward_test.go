package sessions

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARemoteForwardListensOnTheFamiliesThatItsNameMeans(t *testing.T) {
	want := map[string][]string{"localhost": {"127.0.0.1"}, "127.0.0.1": {"127.0.0.1"}, "0.0.0.0": {"0.0.0.0"}}
	if l, err := net.Listen("tcp6", "[::1]:0"); err == nil {
		l.Close()
		want["localhost"] = append(want["localhost"], "::1")
	}
	for name, addresses := range want {
		all, err := listenTCP(tcpAddress{Host: name})
		require.NoError(t, err)
		var bound []string
		for _, l := range all {
			require.NoError(t, l.Close())
			require.Equal(t, portOf(all[0]), portOf(l))
			bound = append(bound, l.Addr().(*net.TCPAddr).IP.String())
		}
		require.Equal(t, addresses, bound, name)
	}
}
