package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
)

// Auth holds the settings of signing in. The zero one takes tokens and passwords, and trusts no proxy.
type Auth struct {
	// For these two, nil is true.
	Basic           *bool `yaml:"basic"`
	ServiceAccounts *bool `yaml:"service_accounts"`

	Proxy AuthProxy `yaml:"proxy"`
	// AllowedHosts is the names by which the server may be called, besides those of its certificate.
	AllowedHosts []string `yaml:"allowed_hosts"`
}

// AuthProxy says whose word is taken for who calls.
type AuthProxy struct {
	Header           string   `yaml:"header"`
	TrustedAddresses []string `yaml:"trusted_addresses"`
}

// TakesPasswords reports whether basic auth is on.
func (a Auth) TakesPasswords() bool { return a.Basic == nil || *a.Basic }

// TakesServiceAccounts reports whether service accounts may be made and used.
func (a Auth) TakesServiceAccounts() bool { return a.ServiceAccounts == nil || *a.ServiceAccounts }

// UserHeader is the header that holds the caller's name.
func (p AuthProxy) UserHeader() string { return cmp.Or(p.Header, "X-Auth-Request-Email") }

// Networks parses the trusted addresses.
func (p AuthProxy) Networks() (networks []netip.Prefix, err error) {
	for _, text := range p.TrustedAddresses {
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("auth.proxy.trusted_addresses has %q; write an address like 10.0.0.5, or a network like 10.0.0.0/28", text)
		} else if network.Bits() == 0 {
			return nil, fmt.Errorf("auth.proxy.trusted_addresses has %q, which would let anyone claim any name; list only the proxy's addresses", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// WithEnvironment fills what the settings leave out from SkyPilot's variables.
func (a Auth) WithEnvironment() (Auth, error) {
	for name, setting := range map[string]**bool{"ENABLE_BASIC_AUTH": &a.Basic, "ENABLE_SERVICE_ACCOUNTS": &a.ServiceAccounts} {
		if text := os.Getenv(name); text != "" && *setting == nil {
			on, err := strconv.ParseBool(text)
			if err != nil {
				return a, fmt.Errorf("%s is %q; set it to true or false", name, text)
			}
			*setting = &on
		}
	}
	a.Proxy.Header = cmp.Or(a.Proxy.Header, os.Getenv("SKYPILOT_AUTH_USER_HEADER"))
	return a, a.check()
}

func (a Auth) check() error {
	for _, host := range a.AllowedHosts {
		if ok, _ := regexp.MatchString(`^(\*\.)?[-\w]+(\.[-\w]+)*$`, host); !ok {
			return fmt.Errorf("auth.allowed_hosts has %q; write a name like aloft.example.org or *.example.org, with no scheme or port", host)
		}
	}
	if ok, _ := regexp.MatchString(`^[-\w]+$`, a.Proxy.UserHeader()); !ok {
		return fmt.Errorf("auth.proxy.header is %q; write a header's name, like X-Auth-Request-Email", a.Proxy.Header)
	}
	_, err := a.Proxy.Networks()
	return err
}
