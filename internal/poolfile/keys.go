package poolfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
)

// KeyDir goes before an uploaded key's name, to make the identity_file that stands for that key.
const KeyDir = "~/.sky/ssh_keys/"

// MaxKeyBytes is the size of the largest key file.
const MaxKeyBytes = 64 << 10

var keyName = regexp.MustCompile(`^\w[-\w.@+]{0,127}$`)

// CheckKeyName refuses what cannot be an uploaded key's name, with [domain.ErrInvalid].
func CheckKeyName(name string) error {
	switch {
	case keyName.MatchString(name):
		return nil
	case strings.ContainsAny(name, `/\`) && len(name) < 128 && !strings.ContainsAny(name, " \n"): // what is longer may be the key itself
		return domain.Errorf(domain.ErrInvalid, "key_name %q has a path in it; give a plain name, such as lab-key", name)
	}
	return domain.Errorf(domain.ErrInvalid, "key_name is not valid; use 1 to 128 ASCII letters, digits and . _ - @ +, and start with a letter or a digit")
}

// CheckKey accepts a private key, with or without a passphrase, or the public half of one that ssh-agent may hold.
// Its error goes after the key's name.
func CheckKey(data []byte) error {
	if len(data) > MaxKeyBytes {
		return fmt.Errorf("is over %d KiB, so it is not an SSH key; name the private key's file", MaxKeyBytes>>10)
	}
	_, err := ssh.ParseRawPrivateKey(data)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); err == nil || locked {
		return nil
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(data); err == nil {
		return nil
	}
	if bytes.HasPrefix(data, []byte("PuTTY-User-Key-File")) {
		return errors.New("is a PuTTY key; convert it with `puttygen KEY.ppk -O private-openssh -o KEY`")
	}
	return errors.New("is not an SSH key, or is damaged; name a private key, or the .pub of one that ssh-agent holds")
}

// ReadKey returns the key in a file, whose path may start with ~/. Its error goes after the path.
func ReadKey(path, home string) ([]byte, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(home, rest)
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("does not exist; check the path")
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("is not a file; name the private key's file")
	}
	data, err := readAtMost(path, MaxKeyBytes+1)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return data, CheckKey(data)
}

// MapKeys returns the pool with each identity_file replaced by what f makes of it. f's error, which goes
// after the path, becomes a [domain.ErrInvalid] that names the place in the given file.
func (p Pool) MapKeys(filename string, f func(identityFile string) (string, error)) (Pool, error) {
	replace := func(l *Login, place string) error {
		if l.IdentityFile == "" {
			return nil
		}
		mapped, err := f(l.IdentityFile)
		if err != nil {
			return located(filename, l.keyLine, place, fmt.Sprintf("identity_file %s %v", showPath(l.IdentityFile), err))
		}
		l.IdentityFile = mapped
		return nil
	}
	p.Hosts = slices.Clone(p.Hosts)
	err := replace(&p.Login, "pool "+p.Name)
	for i := 0; err == nil && i < len(p.Hosts); i++ {
		err = replace(&p.Hosts[i].Login, "pool "+p.Name+", host "+p.resolve(p.Hosts[i], nil).Name())
	}
	return p, err
}

// keyText is a run of base64 that is too long to be part of a path.
var keyText = regexp.MustCompile(`[a-zA-Z0-9+=]{48,}|b3BlbnNzaC1rZXk|^MI[A-Za-z0-9+/]{62}`)

func showPath(path string) string {
	if keyText.MatchString(path) {
		return "(not shown, as it may be a key and not its path)"
	}
	return path
}
