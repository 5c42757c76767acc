// Package poolfile reads the definitions of SSH node pools, from ssh_node_pools.yaml
// or from the JSON that the API takes, by one set of rules. No message quotes a
// password or a key. docs/ssh-pools.md describes the format.
package poolfile

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// Pool is a definition as it was written. As JSON it is what [ParseJSON] reads under the pool's name.
type Pool struct {
	Name  string `json:"-"`
	Login        // for the hosts that give none of their own
	Hosts []Host `json:"hosts"`
	domain.PoolOptions
}

// Login is what may be given for a pool or for one host.
type Login struct {
	User         string `json:"user,omitempty"`
	IdentityFile string `json:"identity_file,omitempty"`
	Password     string `json:"password,omitempty"`
	Port         int    `json:"port,omitempty"`

	keyLine int // of identity_file
}

// Host is an entry of a pool's hosts.
type Host struct {
	IP string `json:"ip"` // [USER@]ADDRESS[:PORT]
	Login
	InternalIP string `json:"internal_ip,omitempty"`
}

// hostFields is a [Host] without its methods.
type hostFields Host

// MarshalJSON writes a host that has only an address as that address.
func (h Host) MarshalJSON() ([]byte, error) {
	if h == (Host{IP: h.IP}) {
		return json.Marshal(h.IP)
	}
	return json.Marshal(hostFields(h))
}

// UnmarshalJSON undoes [Host.MarshalJSON]. It checks nothing.
func (h *Host) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &h.IP) == nil {
		return nil
	}
	return json.Unmarshal(data, (*hostFields)(h))
}

// Aliases is an ssh config. Gives reports whether it has an entry for the name that sets the lower-case keyword.
type Aliases interface {
	Gives(alias, keyword string) bool
}

// Resolve gives each host what it leaves to the pool, unless it is an alias whose entry says otherwise. aliases may be nil.
func (p Pool) Resolve(aliases Aliases) domain.Pool {
	pool := domain.Pool{Name: p.Name, PoolOptions: p.PoolOptions}
	for _, h := range p.Hosts {
		pool.Hosts = append(pool.Hosts, p.resolve(h, aliases))
	}
	return pool
}

func (p Pool) resolve(h Host, aliases Aliases) domain.HostLogin {
	l, _ := splitAddress(h.IP) // the parser has checked it
	shared := p.Login
	if aliases != nil {
		if aliases.Gives(l.Address, "user") {
			shared.User = ""
		}
		if aliases.Gives(l.Address, "identityfile") {
			shared.IdentityFile = ""
		}
		if aliases.Gives(l.Address, "port") {
			shared.Port = 0
		}
	}
	l.User, l.Port = cmp.Or(l.User, h.User, shared.User), cmp.Or(l.Port, h.Port, shared.Port)
	l.IdentityFile, l.Password, l.InternalIP = cmp.Or(h.IdentityFile, shared.IdentityFile), cmp.Or(h.Password, shared.Password), h.InternalIP
	return l
}

// WithoutPasswords returns a copy that may be shown.
func (p Pool) WithoutPasswords() Pool {
	p.Password, p.Hosts = "", slices.Clone(p.Hosts)
	for i := range p.Hosts {
		p.Hosts[i].Password = ""
	}
	return p
}

// ByName returns pools as the API takes and gives them.
func ByName(pools []Pool) map[string]Pool {
	named := make(map[string]Pool, len(pools))
	for _, p := range pools {
		named[p.Name] = p
	}
	return named
}
