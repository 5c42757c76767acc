package site

import (
	"fmt"
	"net/netip"
	"sync/atomic"
)

// BlockNodes drops the login node's new connections to compute nodes, but for slurmd's port, until the test ends.
func (s *Site) BlockNodes() {
	s.t.Helper()
	s.t.Cleanup(func() { s.Exec("login", "nft", "delete table inet blocked") })
	s.Exec("login", "nft", fmt.Sprintf(`table inet blocked { chain out { type filter hook output priority 0;
		ip daddr { %s, %s, %s } tcp dport != 6818 tcp flags & (syn | ack) == syn drop; }; }`, s.Addr("c1"), s.Addr("c2"), s.Addr("c3")))
}

// Isolate drops a node's packets until the test ends. Its processes go on, and it keeps the shared disk.
func (s *Site) Isolate(node string) {
	s.t.Helper()
	s.t.Cleanup(func() {
		s.Exec(node, "nft", "delete table inet isolated")
		s.KillNode(node) // a reboot is the quickest way back into service
		s.StartNode(node)
	})
	s.Exec(node, "nft", `table inet isolated {
		chain in { type filter hook input priority 0; iifname "eth0" drop; }
		chain out { type filter hook output priority 0; oifname "eth0" drop; }; }`)
}

// Cable is an address of a host that one test has to itself.
type Cable struct {
	Addr string
	host string
	site *Site
}

// How many cables the login node and each pool host have had.
var (
	cables     atomic.Int32
	poolCables [8]atomic.Int32
)

// NewCable gives the login node one more address until the test ends.
func (s *Site) NewCable() Cable {
	s.t.Helper()
	return s.newCable("login", byte(100+cables.Add(1)%100))
}

// NewPoolCable gives one of h1 to h8 one more address until the test ends.
func (s *Site) NewPoolCable(host string) Cable {
	s.t.Helper()
	const each = 6 // no address moves between hosts, which would leave ARP caches wrong
	n := host[1] - '1'
	return s.newCable(host, 200+n*each+byte(poolCables[n].Add(1)%each))
}

func (s *Site) newCable(host string, octet byte) Cable {
	s.t.Helper()
	addr := netip.MustParseAddr(s.Login).As4()
	addr[3] = octet
	c := Cable{netip.AddrFrom4(addr).String(), host, s}
	c.Mend()
	s.t.Cleanup(func() { _, _ = s.Try(host, "ip", "addr", "del", c.Addr+"/32", "dev", "eth0") }) // it may be cut
	return c
}

// Cut takes the address away, so that its connections get silence and no reset.
func (c Cable) Cut() { c.site.Exec(c.host, "ip", "addr", "del", c.Addr+"/32", "dev", "eth0") }

// Mend gives the address back.
func (c Cable) Mend() { c.site.Exec(c.host, "ip", "addr", "replace", c.Addr+"/32", "dev", "eth0") }
