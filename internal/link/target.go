package link

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// Target is a host as ssh's command line would name it. What it leaves open comes from [Options.Config].
type Target struct {
	Host string
	Port int
	User string
	// IdentityFile is the only key file to offer. Key, if set, is its content, and it need not exist.
	IdentityFile string
	Key          []byte
	// Password answers the host's first question for one in each login.
	Password string
	// System is as in [Options].
	System bool
	// Account, if set, makes the login a personal one, and overrides all but Host. The file then says only where
	// the hosts are: none of its users, keys or certificates is used on any hop, nor ssh-agent, nor the system's ssh.
	Account *domain.SiteAccount
}

// route is where one login goes.
type route struct {
	Target
	host     sshconfig.Host
	config   string // the path of the file that was read
	warnings []string
}

// findRoute reads the options' files as they are now.
func findRoute(o Options) (r route, err error) {
	r.Target = Target{Host: o.Site, System: o.System}
	if o.Target != nil {
		if r.Target, err = o.Target(); err != nil {
			return r, err
		}
	}
	config, err := sshconfig.Load(o.Config)
	if o.Target != nil && domain.KindOf(err) == domain.ErrNotFound {
		config, err = sshconfig.Load(os.DevNull)
	}
	if err != nil {
		return r, err
	}
	r.config, r.warnings = config.Path(), config.Warnings
	if o.Target != nil {
		r.warnings = nil // the file is mostly about other hosts
	}
	if r.Account != nil {
		r.Target = Target{Host: r.Host, Account: r.Account}
		if r.host, err = config.Resolve(r.Host); err == nil {
			r.host, err = personalHost(r.host, r.Account, r.Account.User)
		}
		return r, err
	}
	if r.host, err = config.ResolveAs(r.Host, r.User, r.Port); err != nil {
		return r, err
	}
	if r.IdentityFile != "" {
		r.IdentityFile = config.ExpandHome(r.IdentityFile)
		r.host.IdentityFiles = []string{r.IdentityFile}
	}
	if r.System && r.Key != nil {
		return r, domain.Errorf(domain.ErrInvalid, "the system's ssh cannot use an uploaded key; name a key file on the server, or use the built-in client")
	}
	return r, nil
}

// flags are what ssh's command line says besides the host.
func (r route) flags() []string {
	flags := []string{"-F", r.config}
	if r.Port != 0 {
		flags = append(flags, "-p", strconv.Itoa(r.Port))
	}
	if r.User != "" {
		flags = append(flags, "-l", r.User)
	}
	if r.IdentityFile != "" {
		flags = append(flags, "-i", r.IdentityFile)
	}
	return flags
}

// readKey returns the content of a key file.
func (r route) readKey(path string) ([]byte, error) {
	if r.Key != nil && path == r.IdentityFile {
		return r.Key, nil
	}
	return os.ReadFile(path)
}

// filesStamp changes when the user edits a site's entry or renews its keys, which ends a pause.
func filesStamp(o Options) string {
	r, err := findRoute(o)
	if err != nil {
		return ""
	}
	if r.Account != nil {
		return fmt.Sprintln(r.Account.JumpUser, r.Account.PublicKey, r.host.Addr())
	}
	var stamp strings.Builder
	fmt.Fprintf(&stamp, "%x %v\n", sha256.Sum256(append([]byte(r.Password), r.Key...)), r.System)
	for next := &r.host; next != nil; next = next.Jump {
		h := *next
		h.Jump = nil // an address, which differs each time
		fmt.Fprintln(&stamp, h)
		for _, path := range credentialFiles(h) {
			if info, err := os.Stat(path); err == nil {
				fmt.Fprintln(&stamp, path, info.Size(), info.ModTime())
			}
		}
	}
	return stamp.String()
}
