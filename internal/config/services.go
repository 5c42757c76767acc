package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// Database says where the store is. Without a URL it is SQLite, in the home.
type Database struct {
	URL string `yaml:"url"` // postgres://…
	// KeyFile holds the key to what the store keeps encrypted. Every process needs the same.
	KeyFile string `yaml:"key_file"`
}

// Blobs says where logs and uploads are. Without a URL they are in the home.
type Blobs struct {
	URL string `yaml:"url"` // a folder, or s3://BUCKET/PREFIX
	// The rest is for a bucket. No endpoint is Amazon's.
	Endpoint string `yaml:"endpoint"`
	Region   string `yaml:"region"`
	// InstanceRole lets the credentials come from the machine's metadata service.
	InstanceRole bool `yaml:"instance_role"`
}

// Temporal names an outside Temporal. Without an address the server embeds one.
type Temporal struct {
	Address   string `yaml:"address"`
	Namespace string `yaml:"namespace"`
	// TLS is implied by any of the fields below it.
	TLS        bool   `yaml:"tls"`
	CAFile     string `yaml:"ca_file"`
	CertFile   string `yaml:"cert_file"`
	KeyFile    string `yaml:"key_file"`
	ServerName string `yaml:"server_name"`
	APIKeyFile string `yaml:"api_key_file"`
}

// Worker says how the API reaches an `aloftd worker`.
type Worker struct {
	Listen string `yaml:"listen"` // HOST:PORT
	// Advertise is the host by which others know it, if not that of Listen.
	Advertise string `yaml:"advertise"`
}

// fromEnvironment takes the settings that hold a password or differ between processes from their variables.
func (s *Settings) fromEnvironment(h Home) {
	for name, setting := range map[string]*string{
		"ALOFT_DATABASE_URL":     &s.Database.URL,
		"ALOFT_KEY_FILE":         &s.Database.KeyFile,
		"ALOFT_BLOBS_URL":        &s.Blobs.URL,
		"ALOFT_TEMPORAL_ADDRESS": &s.Temporal.Address,
		"ALOFT_WORKER_LISTEN":    &s.Worker.Listen,
		"ALOFT_WORKER_ADVERTISE": &s.Worker.Advertise,
	} {
		*setting = cmp.Or(os.Getenv(name), *setting)
	}
	s.Database.KeyFile, s.Local.Dir = h.resolve(cmp.Or(s.Database.KeyFile, "secret.key")), h.resolve(s.Local.Dir)
	for _, file := range []*string{&s.Temporal.CAFile, &s.Temporal.CertFile, &s.Temporal.KeyFile, &s.Temporal.APIKeyFile} {
		*file = h.resolve(*file)
	}
}

func (t Temporal) check() error {
	switch {
	case t.Address == "" && t != Temporal{}:
		return errors.New("temporal.address is missing, and the other settings of temporal need it")
	case (t.CertFile == "") != (t.KeyFile == ""):
		return errors.New("temporal.cert_file and temporal.key_file go together; give both or neither")
	}
	return checkAddress("temporal.address", t.Address)
}

func (w Worker) check() error {
	if _, _, err := net.SplitHostPort(w.Advertise); err == nil || strings.ContainsAny(w.Advertise, "/[] ") {
		return fmt.Errorf("worker.advertise is %q; write only a host's name or address, since the port is that of worker.listen", w.Advertise)
	}
	return checkAddress("worker.listen", w.Listen)
}

func checkAddress(setting, address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
		return fmt.Errorf("%s is %q; write HOST:PORT", setting, address)
	}
	return nil
}
