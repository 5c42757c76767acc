package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// Listen says where the server takes calls. The zero one is plain HTTP on 127.0.0.1.
type Listen struct {
	Host    string  `yaml:"host"`
	Port    *uint16 `yaml:"port"` // zero is any free one
	TLSCert string  `yaml:"tls_cert"`
	TLSKey  string  `yaml:"tls_key"`
}

// Listen lays the flags over $ALOFT_PORT, and that over the settings.
func (h Home) Listen(settings, flags Listen) (Listen, error) {
	if flags.Port == nil && (settings.Port == nil || os.Getenv("ALOFT_PORT") != "") {
		port, err := Port()
		if err != nil {
			return flags, err
		}
		flags.Port = new(uint16(port))
	}
	l := Listen{
		Host: cmp.Or(flags.Host, settings.Host), Port: cmp.Or(flags.Port, settings.Port),
		TLSCert: cmp.Or(flags.TLSCert, h.resolve(settings.TLSCert)), TLSKey: cmp.Or(flags.TLSKey, h.resolve(settings.TLSKey)),
	}
	if (l.TLSCert == "") != (l.TLSKey == "") {
		return l, errors.New("TLS needs both a certificate and its key; give --tls-cert and --tls-key, or api_server.tls_cert and api_server.tls_key")
	}
	_, err := l.Address()
	return l, err
}

// Address is what to bind. It looks up no name, which could stand for more than was meant.
func (l Listen) Address() (netip.AddrPort, error) {
	host := strings.Trim(l.Host, "[]")
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	address, err := netip.ParseAddr(host)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("the host to listen on is %.80q; give one of this machine's IP addresses with no port, or 0.0.0.0 for all", l.Host)
	}
	return netip.AddrPortFrom(address.Unmap(), *cmp.Or(l.Port, new(uint16(DefaultPort)))), nil
}

// resolve starts a setting's relative path at the home.
func (h Home) resolve(path string) string {
	if below, ok := strings.CutPrefix(path, "~/"); ok {
		if dir, err := os.UserHomeDir(); err == nil {
			return filepath.Join(dir, below)
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return h.Path(path)
}
