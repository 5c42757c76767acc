package pod

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/portpipe"
	"github.com/aloft-run/aloft/internal/agent/statedir"
)

// Call is the main function for [poddir.CallArg].
func Call() error {
	var call poddir.Call
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxCall)).Decode(&call); err != nil {
		return fmt.Errorf("read the server's call from standard input: %w", err)
	}
	if call.Digest != "" {
		if err := install(os.Args[0], call.Digest); err != nil {
			return err
		}
	}
	conn, err := wake()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := json.NewEncoder(conn).Encode(call); err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, conn)
	return err
}

// install makes the file the pod's agent, if it has arrived whole.
func install(path, digest string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != digest {
		return errors.Join(fmt.Errorf("the agent was damaged on its way: %d bytes came", size), os.Remove(path))
	}
	return os.Rename(path, poddir.Agent)
}

// wake has the waiting shell become the agent, and connects to that.
func wake() (net.Conn, error) {
	for start := time.Now(); ; time.Sleep(glanceEvery) {
		conn, err := net.Dial("unix", poddir.Control)
		if err == nil {
			return conn, nil
		}
		if time.Since(start) > startTimeout {
			return nil, fmt.Errorf("the pod's first process does not answer: %w", err)
		}
		text, _ := os.ReadFile(poddir.Waiter) // a shell that has yet to write it will look by itself
		if pid, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil && pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGWINCH)
		}
	}
}

// Pipe is the main function for [poddir.PipeArg].
func Pipe() error {
	contact, err := statedir.ReadContact(poddir.State)
	if err != nil {
		return err
	}
	_, port, err := net.SplitHostPort(contact.Addr)
	if err != nil {
		return err
	}
	return portpipe.Join(port, poddir.PipeReady, os.Stdin, os.Stdout)
}
