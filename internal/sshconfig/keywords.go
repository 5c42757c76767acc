package sshconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A form says what a keyword takes.
type form struct {
	want  string
	valid func(string) bool // of its one argument; nil allows any number of any
}

func oneOf(words ...string) func(string) bool {
	return func(s string) bool { return slices.Contains(words, strings.ToLower(s)) }
}

var (
	word     = form{"one value; quote it if it has spaces", func(string) bool { return true }}
	yesNo    = form{"yes or no", oneOf("yes", "no", "true", "false")}
	count    = form{"a number", func(s string) bool { _, err := strconv.ParseUint(s, 10, 31); return err == nil }}
	interval = form{"a time such as 30 or 2m", func(s string) bool { _, ok := parseInterval(s); return ok }}
)

// honoured are the keywords that shape a [Host].
var honoured = map[string]form{
	"hostname": word, "user": word, "hostkeyalias": word, "identityfile": word, "certificatefile": word,
	"identityagent": word, "proxyjump": word, "preferredauthentications": word,
	"proxycommand": {}, "userknownhostsfile": {}, "globalknownhostsfile": {},
	"identitiesonly": yesNo, "batchmode": yesNo, "passwordauthentication": yesNo, "kbdinteractiveauthentication": yesNo,
	"connecttimeout": interval, "serveraliveinterval": interval,
	"serveralivecountmax": count, "numberofpasswordprompts": count,
	"port":                  {"a number from 1 to 65535", func(s string) bool { _, ok := parsePort(s); return ok }},
	"pubkeyauthentication":  {"yes or no", oneOf("yes", "no", "true", "false", "unbound", "host-bound")},
	"stricthostkeychecking": {"yes, accept-new, ask or no", oneOf("yes", "true", "no", "false", "off", "ask", "accept-new")},
}

// systemOnly are the keywords that bear on logging in, and that only OpenSSH itself honours.
var systemOnly = strings.Fields(`bindaddress bindinterface canonicalizehostname casignaturealgorithms ciphers controlpath
	gssapiauthentication gssapikeyexchange hostbasedauthentication hostkeyalgorithms kexalgorithms knownhostscommand macs
	pkcs11provider proxyusefdpass pubkeyacceptedalgorithms pubkeyacceptedkeytypes requiredrsasize revokedhostkeys
	securitykeyprovider verifyhostkeydns`)

// irrelevant are OpenSSH's other keywords: for interactive sessions, forwarding and tuning.
var irrelevant = strings.Fields(`addkeystoagent addressfamily canonicaldomains canonicalizefallbacklocal canonicalizemaxdots
	canonicalizepermittedcnames channeltimeout checkhostip cipher clearallforwardings compression compressionlevel
	connectionattempts controlmaster controlpersist dynamicforward enableescapecommandline enablesshkeysign escapechar
	exitonforwardfailure fingerprinthash forkafterauthentication forwardagent forwardx11 forwardx11timeout forwardx11trusted
	gatewayports gssapiclientidentity gssapidelegatecredentials gssapikexalgorithms gssapirenewalforcesrekey
	gssapiserveridentity gssapitrustdns hashknownhosts hostbasedacceptedalgorithms hostbasedkeytypes ipqos
	kbdinteractivedevices localcommand localforward logfacility loglevel logverbose nohostauthenticationforlocalhost
	obscurekeystroketiming permitlocalcommand permitremoteopen protocol rekeylimit remotecommand remoteforward requesttty
	sendenv sessiontype setenv stdinnull streamlocalbindmask streamlocalbindunlink syslogfacility tag tcpkeepalive tunnel
	tunneldevice updatehostkeys usekeychain useroaming versionaddendum visualhostkey warnweakcrypto xauthlocation`)

// obsolete are the keywords that OpenSSH still accepts, and that do nothing.
var obsolete = strings.Fields(`fallbacktorsh globalknownhostsfile2 keepalive rhostsauthentication rhostsrsaauthentication
	rsaauthentication useblacklistedkeys useprivilegedport userknownhostsfile2 usersh`)

var unused = slices.Concat(systemOnly, irrelevant, obsolete)

// synonyms are the older names of keywords, and Debian's.
var synonyms = map[string]string{
	"challengeresponseauthentication": "kbdinteractiveauthentication", "skeyauthentication": "kbdinteractiveauthentication",
	"dsaauthentication": "pubkeyauthentication", "identityfile2": "identityfile", "smartcarddevice": "pkcs11provider",
	"protocolkeepalives": "serveraliveinterval", "setuptimeout": "serveraliveinterval",
}

func (c *Config) checkSetting(l *line) error {
	l.keyword = cmp.Or(synonyms[l.keyword], l.keyword)
	switch form, ok := honoured[l.keyword]; {
	case ok && form.valid != nil && (len(l.args) != 1 || !form.valid(l.args[0])):
		return l.errorf("%s takes %s, not %q", l.spelling, form.want, l.rest)
	case !ok && !slices.Contains(unused, l.keyword) && !matchList(c.unknown, l.keyword):
		c.warn(*l, "%s is not a keyword of ssh_config and is ignored; check its spelling", l.spelling)
	}
	return nil
}

func parsePort(s string) (int, bool) {
	port, err := strconv.ParseUint(s, 10, 16)
	return int(port), err == nil && port > 0
}

var (
	intervalPart  = regexp.MustCompile(`^(\d{1,9})([smhdw]?)`)
	intervalUnits = map[string]int64{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
)

// parseInterval reads sshd_config(5)'s time format.
func parseInterval(s string) (time.Duration, bool) {
	if s == "none" {
		return 0, true
	}
	var seconds int64
	for s = strings.ToLower(s); s != ""; {
		part := intervalPart.FindStringSubmatch(s)
		if part == nil {
			return 0, false
		}
		n, _ := strconv.ParseInt(part[1], 10, 64) // nine digits at most
		if seconds += n * intervalUnits[part[2]]; seconds >= 1<<31 {
			return 0, false
		}
		s = s[len(part[0]):]
	}
	return time.Duration(seconds) * time.Second, true
}
