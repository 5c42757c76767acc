package poolfile

import (
	"errors"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// Addresses and users go onto ssh's command line and into a ProxyCommand, so none starts with "-" or means anything to a shell.
var (
	hostName = regexp.MustCompile(`^\w[-\w.+]{0,252}$`)
	userName = regexp.MustCompile(`^([-\w.]{1,64}\\)?\w[-\w.+@]{0,127}$`) // perhaps DOMAIN\user
	zoneName = regexp.MustCompile(`^[-\w.]{0,32}$`)
	dotted   = regexp.MustCompile(`^[\d.]*\.[\d.]*$`)
	withPort = regexp.MustCompile(`^(?:\[([^\]]*)\]|([^:\[\]]*))(?::([^:]*))?$`)
)

// None of these quotes the text, which may be user:password@host.
var (
	errUser    = errors.New("the user is not a login name; use letters, digits and . _ - + @, and do not start with -")
	errPort    = errors.New("the port is not a number from 1 to 65535; correct it")
	errIP      = errors.New("the IP address is not valid; correct it")
	errAddress = errors.New("this is not an address; write an IP address, a host name or an alias, as ADDRESS, USER@ADDRESS, ADDRESS:PORT or [IPV6]:PORT")
)

// splitAddress reads [USER@]ADDRESS[:PORT].
func splitAddress(text string) (l domain.HostLogin, err error) {
	if i := strings.LastIndex(text, "@"); i >= 0 {
		if l.User, text = text[:i], text[i+1:]; checkUser(l.User) != nil {
			return l, errUser
		}
	}
	l.Address = text
	if m := withPort.FindStringSubmatch(text); m != nil { // or else it is a bare IPv6 address
		if l.Address = m[1] + m[2]; m[3] != "" || strings.HasSuffix(text, ":") {
			l.Port, err = parsePort(m[3])
		}
	}
	if bad := checkAddress(l.Address); bad != nil {
		return l, bad
	}
	return l, err
}

func checkUser(user string) error {
	if !userName.MatchString(user) || user[0] == '-' {
		return errUser
	}
	return nil
}

func checkAddress(address string) error {
	switch ip, err := netip.ParseAddr(address); {
	case err == nil && zoneName.MatchString(ip.Zone()):
	case dotted.MatchString(address):
		return errIP
	case !hostName.MatchString(address):
		return errAddress
	}
	return nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errPort
	}
	return int(port), nil
}

// identity is the same for two spellings of one address and port.
func identity(l domain.HostLogin) string {
	if ip, err := netip.ParseAddr(l.Address); err == nil {
		l.Address = ip.Unmap().String()
	}
	if l.Port == 22 {
		l.Port = 0
	}
	return strings.ToLower(l.Name())
}
