package sshconfig

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

const (
	maxJumps   = 10
	notInNames = "'`\"$\\;&<>|(){}, " + textfile.CurlyQuotes + textfile.OddSpaces
)

// The ways to authenticate, by their names in the protocol.
const (
	MethodKey         = "publickey"
	MethodInteractive = "keyboard-interactive"
	MethodPassword    = "password"
)

// Host is how to reach one host and log in to it. Tokens and ~ are expanded.
type Host struct {
	Alias    string
	HostName string
	User     string
	Port     int

	// At most one of these is set. Jump is the last hop before this host, and may have its own.
	Jump         *Host
	ProxyCommand string

	Methods          []string // in the order to try them
	IdentityFiles    []string // none means [Host.DefaultIdentityFiles]
	CertificateFiles []string
	IdentitiesOnly   bool
	IdentityAgent    string // the agent's socket; empty means no agent
	PasswordPrompts  int    // 0 in BatchMode

	KnownHostsFiles []string // the user's, then the system's
	HostKeyAlias    string
	StrictHostKeys  bool // refuse a host that is not on record

	// Zero means not set.
	ConnectTimeout      time.Duration
	ServerAliveInterval time.Duration
	ServerAliveCountMax int

	// SystemOnly lists the host's settings that only OpenSSH honours, as "Keyword (file:line)".
	SystemOnly []string

	home string
}

// Addr is the host's name and port.
func (h Host) Addr() string { return net.JoinHostPort(h.HostName, strconv.Itoa(h.Port)) }

// DefaultIdentityFiles are the keys to look for when none is named.
func (h Host) DefaultIdentityFiles() []string {
	var paths []string
	for _, name := range []string{"id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"} {
		paths = append(paths, filepath.Join(h.home, ".ssh", name))
	}
	return paths
}

// Resolve works out the settings for a name, which need not be among [Config.Hosts].
// A jump host that this file does not name is looked up in ~/.ssh/config.
func (c *Config) Resolve(alias string) (Host, error) { return c.resolve(hop{alias: alias}, nil, 0) }

// ResolveAs is like [Config.Resolve], with a user and a port that, unless zero, override the file's.
func (c *Config) ResolveAs(alias, user string, port int) (Host, error) {
	to := hop{alias: alias, user: user}
	if port != 0 {
		to.port = strconv.Itoa(port)
	}
	return c.resolve(to, nil, 0)
}

// hop is one element of a ProxyJump. Its user and port, if given, override the file's.
type hop struct{ alias, user, port string }

func (c *Config) walk(to hop) *walk {
	w := &walk{alias: to.alias, localUser: os.Getenv("USER"), settings: map[string][]line{}}
	if me, err := user.Current(); err == nil {
		w.localUser = me.Username
	}
	for keyword, value := range map[string]string{"user": to.user, "port": to.port} {
		if value != "" {
			w.settings[keyword] = []line{{args: []string{value}}}
		}
	}
	w.through(c.lines)
	if c.finalPass {
		w.final = w.hostName()
		w.through(c.lines)
	}
	return w
}

// resolve returns a host that is reached through via or, if that is nil, as its own settings say.
func (c *Config) resolve(to hop, via *Host, depth int) (Host, error) {
	w := c.walk(to)
	h := w.plainSettings()
	h.home = c.home
	// These go into a ProxyCommand, which a shell reads, and onto ssh's command line.
	for _, name := range []string{h.Alias, h.HostName, strings.ReplaceAll(h.User, `\`, "")} {
		if name == "" || name[0] == '-' || strings.ContainsAny(name, notInNames) || strings.ContainsFunc(name, unicode.IsControl) {
			return Host{}, domain.Errorf(domain.ErrInvalid, "%s: %q cannot be the name of a host or user; correct the entry for %q", c.path, name, to.alias)
		}
	}
	if strings.Contains(h.HostName, "@") || strings.Count(h.HostName, ":") == 1 {
		return Host{}, domain.Errorf(domain.ErrInvalid, "%s: %q is not a host's name; give User and Port lines of their own in the entry for %q", c.path, h.HostName, to.alias)
	}
	x := &expander{config: c, tokens: tokens(h, w.localUser)}
	x.paths(&h, w)
	switch command, jump := w.first("proxycommand"), w.first("proxyjump"); {
	case via != nil:
		h.Jump = via
	case command != "" && !strings.EqualFold(command, "none"):
		l := w.settings["proxycommand"][0]
		h.ProxyCommand = x.expand(l, l.rest)
	case jump != "" && !strings.EqualFold(jump, "none"):
		l := w.settings["proxyjump"][0]
		for spec := range strings.SplitSeq(x.expand(l, jump), ",") {
			next, err := c.resolveJump(l, spec, h.Jump, depth+1)
			if err != nil {
				return Host{}, err
			}
			h.Jump = &next
		}
	}
	return h, x.err
}

var jumpSpec = regexp.MustCompile(`^(?:ssh://)?(?:(.+)@)?(?:\[([^\]]+)\]|([^:@/\[\]]+))(?::(\d+))?/?$`)

func (c *Config) resolveJump(l line, spec string, via *Host, depth int) (Host, error) {
	if depth > maxJumps {
		return Host{}, l.errorf("ProxyJump leads in a circle, or over %d hosts; give the first jump host `ProxyJump none`", maxJumps)
	}
	part := jumpSpec.FindStringSubmatch(spec)
	if part == nil {
		return Host{}, l.errorf("%q is not a jump host; write [USER@]HOST[:PORT]", spec)
	}
	if _, ok := parsePort(cmp.Or(part[4], "22")); !ok {
		return Host{}, l.errorf("the port in %q must be from 1 to 65535", spec)
	}
	to := hop{user: part[1], alias: part[2] + part[3], port: part[4]}
	if personal := filepath.Join(c.home, ".ssh", "config"); c.path != personal && !c.walk(to).named {
		switch other, err := Load(personal); {
		case err == nil && other.walk(to).named:
			return other.resolve(to, via, depth)
		case err != nil && domain.KindOf(err) != domain.ErrNotFound:
			return Host{}, err
		}
	}
	return c.resolve(to, via, depth)
}

// plainSettings reads the settings that have no tokens. Load has checked their values.
func (w *walk) plainSettings() Host {
	on, off := oneOf("yes", "true"), oneOf("no", "false")
	h := Host{
		Alias: w.alias, HostName: w.hostName(), User: w.user(),
		HostKeyAlias:   strings.ToLower(w.first("hostkeyalias")),
		IdentitiesOnly: on(w.first("identitiesonly")),
		StrictHostKeys: on(w.first("stricthostkeychecking")),
	}
	h.Port, _ = parsePort(cmp.Or(w.first("port"), "22"))
	h.ConnectTimeout, _ = parseInterval(w.first("connecttimeout"))
	h.ServerAliveInterval, _ = parseInterval(w.first("serveraliveinterval"))
	h.ServerAliveCountMax, _ = strconv.Atoi(w.first("serveralivecountmax"))
	if !on(w.first("batchmode")) {
		h.PasswordPrompts, _ = strconv.Atoi(cmp.Or(w.first("numberofpasswordprompts"), "3"))
	}
	switches := map[string]string{
		MethodKey: "pubkeyauthentication", MethodInteractive: "kbdinteractiveauthentication", MethodPassword: "passwordauthentication",
	}
	for method := range strings.SplitSeq(cmp.Or(w.first("preferredauthentications"), MethodKey+","+MethodInteractive+","+MethodPassword), ",") {
		if keyword, known := switches[method]; known && !off(w.first(keyword)) {
			h.Methods = append(h.Methods, method)
		}
	}
	for _, keyword := range systemOnly {
		if lines := w.settings[keyword]; len(lines) > 0 && !oneOf("no", "false", "none")(lines[0].args[0]) {
			h.SystemOnly = append(h.SystemOnly, lines[0].spelling+" ("+lines[0].at+")")
		}
	}
	return h
}

func tokens(h Host, localUser string) map[string]string {
	local, _ := os.Hostname() // empty at worst
	short, _, _ := strings.Cut(local, ".")
	port := strconv.Itoa(h.Port)
	hash := sha1.Sum([]byte(local + h.HostName + port + h.User))
	return map[string]string{
		"%%": "%", "%C": hex.EncodeToString(hash[:]), "%d": h.home, "%h": h.HostName, "%i": strconv.Itoa(os.Getuid()),
		"%k": cmp.Or(h.HostKeyAlias, h.Alias), "%L": short, "%l": local, "%n": h.Alias, "%p": port, "%r": h.User, "%u": localUser,
	}
}

// expander fills in tokens, and keeps the first failure.
type expander struct {
	config *Config
	tokens map[string]string
	err    error
}

var (
	token           = regexp.MustCompile(`%.?`)
	tokenOrVariable = regexp.MustCompile(`%.?|\$\{[^}]*\}`)
)

func (x *expander) expand(l line, s string) string {
	return token.ReplaceAllStringFunc(s, func(t string) string {
		value, ok := x.tokens[t]
		if !ok && x.err == nil {
			x.err = l.errorf("%s has the unknown token %q; write %%%% for a percent sign", l.spelling, t)
		}
		return value
	})
}

func (x *expander) path(l line, s string) string {
	return x.config.ExpandHome(tokenOrVariable.ReplaceAllStringFunc(s, func(t string) string {
		if t[0] == '%' {
			return x.expand(l, t)
		}
		value, ok := os.LookupEnv(t[2 : len(t)-1])
		if !ok && x.err == nil {
			x.err = l.errorf("%s uses %s, which is not set in the Aloft server's environment", l.spelling, t)
		}
		return value
	}))
}

// list expands the arguments of lines, without repeats and without "none".
func (x *expander) list(lines ...line) []string {
	var paths []string
	for _, l := range lines {
		for _, arg := range l.args {
			if path := x.path(l, arg); !strings.EqualFold(arg, "none") && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (x *expander) paths(h *Host, w *walk) {
	firstOr := func(keyword string, defaults ...string) line {
		if lines := w.settings[keyword]; len(lines) > 0 {
			return lines[0]
		}
		return line{args: defaults}
	}
	h.IdentityFiles = x.list(w.settings["identityfile"]...)
	h.CertificateFiles = x.list(w.settings["certificatefile"]...)
	h.KnownHostsFiles = x.list(
		firstOr("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		firstOr("globalknownhostsfile", "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"))
	switch l := firstOr("identityagent", "SSH_AUTH_SOCK"); {
	case strings.EqualFold(l.args[0], "none"):
	case l.args[0] == "SSH_AUTH_SOCK", strings.HasPrefix(l.args[0], "$") && !strings.HasPrefix(l.args[0], "${"):
		h.IdentityAgent = os.Getenv(strings.TrimPrefix(l.args[0], "$"))
	default:
		h.IdentityAgent = x.path(l, l.args[0])
	}
}
