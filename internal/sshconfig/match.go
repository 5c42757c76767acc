package sshconfig

import (
	"cmp"
	"slices"
	"strings"
)

// criterion is one condition of a Match line.
type criterion struct {
	name     string
	negated  bool
	patterns []string
}

func (c *Config) parseMatch(l *line) error {
	args := slices.DeleteFunc(slices.Clone(l.args), func(arg string) bool { return arg == "=" })
	for ; len(args) > 0; args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		var m criterion
		m.name, m.negated = strings.CutPrefix(strings.ToLower(name), "!")
		switch m.name {
		case "all", "canonical":
		case "final":
			c.finalPass = true
		default:
			if value == "" {
				if args = args[1:]; len(args) == 0 {
					return l.errorf("Match %s needs a value", name)
				}
				value = strings.TrimPrefix(args[0], "=")
			}
			if m.name == "host" || m.name == "originalhost" {
				value = strings.ToLower(value)
			} else if m.name != "user" && m.name != "localuser" {
				c.warn(*l, "Match %s is not supported, so this block is skipped; use Host, or Match host", m.name)
			}
			m.patterns = strings.Split(value, ",")
		}
		l.criteria = append(l.criteria, m)
	}
	return nil
}

// matchList reports whether s matches one of the patterns and none of the negated ones.
func matchList(patterns []string, s string) bool {
	found := false
	for _, pattern := range patterns {
		if pattern, negated := strings.CutPrefix(pattern, "!"); matchPattern(pattern, s) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// matchPattern knows * and ?, and nothing else.
func matchPattern(pattern, s string) bool {
	p, i := 0, 0
	star, resume := -1, 0 // the last *, and how much of s it has taken
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, i
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == s[i]):
			p, i = p+1, i+1
		case star >= 0:
			resume++
			p, i = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// MatchHost reports whether a host is in a comma-separated list of patterns, as known_hosts has them.
func MatchHost(patterns, host string) bool {
	return matchList(strings.Split(strings.ToLower(patterns), ","), strings.ToLower(host))
}

// walk gathers the lines that apply to one host.
type walk struct {
	alias, localUser string
	settings         map[string][]line // by keyword, in the order met
	named            bool              // a block singles the host out, as `Host *` does not
	final            string            // the host's name, during the second pass that Match final asks for
}

func (w *walk) through(lines []line) {
	active := true
	for _, l := range lines {
		switch {
		case l.keyword == "host":
			active = matchList(l.args, cmp.Or(w.final, w.alias))
			w.named = w.named || active && w.final == "" && !slices.Contains(l.args, "*")
		case l.keyword == "match":
			active = !slices.ContainsFunc(l.criteria, func(m criterion) bool { return !w.meets(m) })
		case !active:
		case l.keyword == "include":
			for _, file := range l.included {
				w.through(file)
			}
		default:
			w.set(l)
		}
	}
}

func (w *walk) set(l line) {
	if honoured[l.keyword].want == interval.want && l.args[0] == "none" { // as if it were not given
		return
	}
	// "none" for one kind of proxy keeps a later default of the other kind away too.
	other := map[string]string{"proxyjump": "proxycommand", "proxycommand": "proxyjump"}[l.keyword]
	if !strings.EqualFold(w.first(other), "none") {
		w.settings[l.keyword] = append(w.settings[l.keyword], l)
	}
}

// first is the value that wins, or "" if the keyword was not given.
func (w *walk) first(keyword string) string {
	if lines := w.settings[keyword]; len(lines) > 0 {
		return lines[0].args[0]
	}
	return ""
}

func (w *walk) meets(m criterion) bool {
	var subject string
	switch m.name {
	case "all":
		return !m.negated
	case "canonical", "final":
		return (w.final != "") != m.negated
	case "host":
		subject = strings.ToLower(w.hostName())
	case "originalhost":
		subject = strings.ToLower(w.alias)
	case "user":
		subject = w.user()
	case "localuser":
		subject = w.localUser
	default:
		return false
	}
	return matchList(m.patterns, subject) != m.negated
}

func (w *walk) hostName() string {
	if w.final != "" {
		return w.final
	}
	if name := w.first("hostname"); name != "" {
		name = strings.NewReplacer("%%", "%", "%h", w.alias).Replace(name)
		if strings.Contains(name, ":") { // an IPv6 address, whose zone has case
			return name
		}
		return strings.ToLower(name)
	}
	return strings.ToLower(w.alias)
}

func (w *walk) user() string {
	if user := w.first("user"); user != "" {
		return user
	}
	return w.localUser
}
