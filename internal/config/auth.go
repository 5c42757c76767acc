package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/textfile"
)

// Auth holds the settings of signing in. The zero one takes tokens and passwords, and trusts no proxy.
type Auth struct {
	// For these two, nil is true.
	Basic           *bool `yaml:"basic"`
	ServiceAccounts *bool `yaml:"service_accounts"`

	Proxy AuthProxy `yaml:"proxy"`
	// AllowedHosts is the names by which the server may be called, besides those of its certificate.
	AllowedHosts []string `yaml:"allowed_hosts"`

	// These give an [InitialAdmin].
	InitialAdmin     string `yaml:"initial_admin"`
	InitialAdminFile string `yaml:"initial_admin_file"`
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

// InitialAdmin is the first admin's name and password, and where they were given. It is zero if they were not.
type InitialAdmin struct{ Source, Value string }

// TakeInitialAdmin looks in the environment, then the settings. It unsets the variables, so that no job inherits them.
func (h Home) TakeInitialAdmin(a Auth) (first InitialAdmin, err error) {
	for _, name := range []string{"ALOFT_INITIAL_ADMIN", "SKYPILOT_INITIAL_BASIC_AUTH"} {
		if value := os.Getenv(name); value != "" && first.Source == "" {
			first = InitialAdmin{name, value}
		}
		_ = os.Unsetenv(name) // it cannot fail on Unix
	}
	switch {
	case first.Source != "":
	case a.InitialAdmin != "":
		first = InitialAdmin{"auth.initial_admin", a.InitialAdmin}
	case a.InitialAdminFile != "":
		data, err := os.ReadFile(h.resolve(a.InitialAdminFile))
		text, notText := textfile.Decode(data)
		if err = cmp.Or(err, notText); err != nil {
			return first, fmt.Errorf("auth.initial_admin_file: %w; write NAME:PASSWORD there, or remove the setting", err)
		}
		first.Source = "auth.initial_admin_file"
		first.Value, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	}
	return first, nil
}

var hostPattern = regexp.MustCompile(`^(\*\.)?[-\w]+(\.[-\w]+)*$`)

func (a Auth) check() error {
	for _, host := range a.AllowedHosts {
		if !hostPattern.MatchString(host) {
			return fmt.Errorf("auth.allowed_hosts has %q; write a name like aloft.example.org or *.example.org, with no scheme or port", host)
		}
	}
	if ok, _ := regexp.MatchString(`^[-\w]+$`, a.Proxy.UserHeader()); !ok {
		return fmt.Errorf("auth.proxy.header is %q; write a header's name, like X-Auth-Request-Email", a.Proxy.Header)
	}
	_, err := a.Proxy.Networks()
	return err
}
