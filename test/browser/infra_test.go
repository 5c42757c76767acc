package browser

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/chromium"
)

// hangingUp returns the address of a host that closes each connection at once.
func hangingUp(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close() // nothing was sent
		}
	}()
	return listener.Addr().String()
}

// Sites that answer are in test/sites: these need none.
func TestTheInfrastructurePageForEachRole(t *testing.T) {
	w, host := newWorld(t), hangingUp(t)
	w.Script("nvidia-smi", "printf '%s, NVIDIA H100 80GB HBM3\\n' 0 1 2 3")
	w.Write(filepath.Join(w.Home, ".sky", "ssh_node_pools.yaml"), "filed:\n  hosts: ['"+host+"']\n")
	w.Run("check", "local")
	w.Run("launch", "-y", "-d", "-c", "dev", "--infra", "local", "--gpus", "H100:1", "true")
	asked := func() int {
		return strings.Count(w.Run("api", "status", "--all-status").Stdout, string(domain.RequestCapacity))
	}

	b := chromium.Open(w)
	b.Until("the page's clock to stop", "const now = Date.now(); Date.now = () => now; true")
	b.Click("Infrastructure")
	b.See(`[data-key="local"] [data-node="localhost"]`, "3 of 4 free")
	b.See(`[data-key="ssh/filed"]`, "Not deployed")
	b.ClickIn("nav", "Launch")
	b.Click("Infrastructure")
	b.See(`[data-node="localhost"]`, "3 of 4 free")
	require.Equal(t, 1, asked(), "a second visit within the minute asks no site")

	b.Click("Add a pool")
	b.Fill("Name", "lab")
	b.Fill("Hosts", host+"\n"+host)
	b.ExpectRefusal(400, "/ssh_node_pools")
	b.Click("Save")
	b.See("dialog [role=alert]", host)
	b.Fill("Hosts", host)
	b.Click("Save")
	b.See("dialog .phases .bad", host)
	b.See("dialog [role=alert]", "host of lab can be used")
	b.Click("Close")
	b.See(`[data-key="ssh/lab"]`, "Not ready", host)

	for role, controls := range map[domain.Role][]string{
		domain.RoleViewer: {"List 1 node", "Hide the list"},
		domain.RoleUser:   {"Check all", "List 1 node", "Hide the list"},
	} {
		other := chromium.Open(w.Person(string(role), role))
		other.Click("Infrastructure")
		other.See(`[data-key="ssh/filed"]`, "Ask an admin")
		require.Equal(t, controls, other.Controls("main"), role)
		other.Visit("launch")
		other.See("main", map[domain.Role]string{domain.RoleViewer: "may only read", domain.RoleUser: "No errors"}[role])
	}
}
