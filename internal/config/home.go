// Package config finds Aloft's home folder and reads the settings in it.
package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// DefaultPort is the local server's port unless $ALOFT_PORT says otherwise.
const DefaultPort = 46600

// Home is the absolute path of the folder that holds all of Aloft's state.
type Home string

// FindHome returns $ALOFT_HOME, or ~/.aloft. It creates nothing.
func FindHome() (Home, error) {
	dir := os.Getenv("ALOFT_HOME")
	if dir == "" {
		dir = "~/.aloft"
	}
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot find a place for Aloft's files: %w; set ALOFT_HOME", err)
		}
		dir = filepath.Join(home, rest)
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Create makes the folder, closed to other users, if it is missing.
func (h Home) Create() error {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return fmt.Errorf("cannot create Aloft's home: %w; set ALOFT_HOME to a folder that you can write", err)
	}
	return nil
}

// Path joins elem to the home.
func (h Home) Path(elem ...string) string {
	return filepath.Join(append([]string{string(h)}, elem...)...)
}

// TokenFile holds the local server's bearer token. The server makes it before it listens.
func (h Home) TokenFile() string { return h.Path("token") }

// LockFile is held with flock for as long as a server runs on this home. A starting
// server waits a moment for it, so it is safe to probe.
func (h Home) LockFile() string { return h.Path("server.lock") }

// LogFile receives the output of a server that the CLI started.
func (h Home) LogFile() string { return h.Path("server.log") }

// ServerFile holds a [Server] as JSON. It is written once the port is bound, and
// outlives a server that was killed: believe it only while [Home.LockFile] is held.
func (h Home) ServerFile() string { return h.Path("server.json") }

// Server says where the local server is.
type Server struct {
	Endpoint string `json:"endpoint"`
	PID      int    `json:"pid"`
	// Shared is where other machines call, if the server has TLS or a host of its own.
	Shared string `json:"shared,omitempty"`
}

// ReadServer reads [Home.ServerFile].
func (h Home) ReadServer() (Server, error) {
	var s Server
	data, err := os.ReadFile(h.ServerFile())
	if err != nil {
		return s, err
	}
	return s, json.Unmarshal(data, &s)
}

// Port returns $ALOFT_PORT or [DefaultPort]. Zero means any free port.
func Port() (int, error) {
	text := os.Getenv("ALOFT_PORT")
	if text == "" {
		return DefaultPort, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("ALOFT_PORT is %q; set it to a port from 1 to 65535, or to 0 for any free one", text)
	}
	return int(port), nil
}

// TempDir holds the server's scratch files. The server empties it when it starts.
func (h Home) TempDir() string { return h.Path("tmp") }
