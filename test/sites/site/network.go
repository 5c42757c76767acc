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

// Cable is an address of the login node that one test has to itself.
type Cable struct {
	Addr string
	site *Site
}

var cables atomic.Int32

// NewCable gives the login node one more address until the test ends.
func (s *Site) NewCable() Cable {
	s.t.Helper()
	addr := netip.MustParseAddr(s.Login).As4()
	addr[3] = byte(100 + cables.Add(1)%100)
	c := Cable{netip.AddrFrom4(addr).String(), s}
	c.Mend()
	s.t.Cleanup(func() { _, _ = s.Try("login", "ip", "addr", "del", c.Addr+"/32", "dev", "eth0") }) // it may be cut
	return c
}

// Cut takes the address away, so that its connections get silence and no reset.
func (c Cable) Cut() { c.site.Exec("login", "ip", "addr", "del", c.Addr+"/32", "dev", "eth0") }

// Mend gives the address back.
func (c Cable) Mend() { c.site.Exec("login", "ip", "addr", "replace", c.Addr+"/32", "dev", "eth0") }
