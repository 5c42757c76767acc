package poolfile

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// The limits beside [MaxBytes]. docs/ssh-pools.md states them.
const (
	maxPools    = 1000
	maxHosts    = 1000 // of one pool
	maxText     = 1024 // bytes of a path or a password
	maxProblems = 20   // that are listed, and likewise warnings
)

var (
	loginKeys = []string{"user", "identity_file", "password", "port"}
	poolKeys  = slices.Concat([]string{"hosts"}, loginKeys, []string{"workdir", "checkpoint_dir", "container_runtime", "system_ssh"})
	hostKeys  = slices.Concat([]string{"ip"}, loginKeys, []string{"internal_ip"})
	runtimes  = []string{"docker", "podman", "apptainer", "singularity"}
	// synonyms are what ssh and other tools call a field.
	synonyms = map[string]string{
		"host": "ip", "hostname": "ip", "address": "ip", "username": "user", "ssh_user": "user", "nodes": "hosts",
		"key": "identity_file", "ssh_key": "identity_file", "private_key": "identity_file", "runtime": "container_runtime",
	}
	poolName  = regexp.MustCompile(`^[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$`)
	plainWord = regexp.MustCompile(`^[-\w.]{1,40}$`)
)

// skyAliasKey is in each host that `sky ssh up -f` sends. The server's own ssh config says what is an alias.
const skyAliasKey = "use_ssh_config"

const poolNameRule = "use at most 63 ASCII letters and digits, with . _ - between them"

// CheckName refuses what cannot be a pool's name, with [domain.ErrInvalid].
func CheckName(name string) error {
	if !poolName.MatchString(name) {
		return domain.Errorf(domain.ErrInvalid, "%.80q is not a pool's name; %s", name, poolNameRule)
	}
	return nil
}

type value = taskfile.Value

// parser carries on after a problem, so that one run finds them all. It quotes no value but an address that is valid.
type parser struct {
	failure  taskfile.Error
	warnings []string
}

func parse(filename string, docs []value) (File, error) {
	p := &parser{failure: taskfile.Error{Filename: filename}}
	var f File
	switch {
	case len(docs) == 0:
	case len(docs) > 1:
		p.errorf(docs[1], "", "a second document starts here; remove the --- line")
	case docs[0].Shape != taskfile.Map:
		p.errorf(docs[0], "", "expected pools by name, each with its hosts, as in {lab: {hosts: [10.0.0.1]}}")
	case len(docs[0].Items) > maxPools:
		p.errorf(docs[0].Items[maxPools], "", "there are over %d pools; use fewer", maxPools)
	default:
		for _, v := range docs[0].Items {
			f.Pools = append(f.Pools, p.pool(v))
		}
	}
	if len(p.failure.Problems) > 0 {
		slices.SortStableFunc(p.failure.Problems, func(a, b taskfile.Problem) int { return cmp.Compare(a.Line, b.Line) })
		return File{}, &p.failure
	}
	f.Warnings = p.warnings
	return f, nil
}

func (p *parser) errorf(at value, place, format string, args ...any) {
	if p.failure.More = len(p.failure.Problems) == maxProblems; !p.failure.More {
		p.failure.Problems = append(p.failure.Problems, taskfile.Problem{Line: at.Line, Field: place, Message: fmt.Sprintf(format, args...)})
	}
}

func (p *parser) warn(at value, place, message string) {
	if len(p.warnings) < maxProblems {
		p.warnings = append(p.warnings, located(p.failure.Filename, at.Line, place, message).Error())
	}
}

func located(filename string, line int, place, message string) error {
	return &taskfile.Error{Filename: filename, Problems: []taskfile.Problem{{Line: line, Field: place, Message: message}}}
}

func alsoOn(line int) string {
	if line == 0 {
		return ""
	}
	return fmt.Sprintf(", also on line %d", line)
}

func (p *parser) pool(v value) Pool {
	pool, place := Pool{Name: v.Key}, "pool "+v.Key
	if v.Shape != taskfile.Map && !plainWord.MatchString(v.Key) {
		place = "" // it may be any line that has lost its indentation
	} else if !poolName.MatchString(v.Key) {
		place = fmt.Sprintf("pool %.80q", v.Key)
		p.errorf(v, place, "the name is not valid; %s", poolNameRule)
	}
	switch {
	case v.Replaces != nil:
		p.errorf(v, place, "is a duplicate: it is defined twice%s; rename or remove one", alsoOn(*v.Replaces))
	case v.Shape != taskfile.Map && slices.Contains(poolKeys, v.Key):
		p.errorf(v, v.Key, "belongs under a pool's name; indent it there")
		return pool
	case v.Shape != taskfile.Map && v.Shape != taskfile.Null:
		p.errorf(v, place, `expected a pool's fields; write "hosts:" and its list, indented below the name`)
		return pool
	}
	fields := p.fields(v, place, poolKeys)
	pool.Login = p.login(fields, place)
	pool.PoolOptions = domain.PoolOptions{
		Workdir: p.folder(fields["workdir"], place), CheckpointDir: p.folder(fields["checkpoint_dir"], place),
		ContainerRuntime: p.runtime(fields["container_runtime"], place), SystemSSH: p.boolean(fields["system_ssh"], place),
	}
	switch hosts, given := fields["hosts"]; {
	case !given:
		p.errorf(v, place, "has no hosts; list its machines under hosts")
	case hosts.Shape == taskfile.Null, hosts.Shape == taskfile.List && len(hosts.Items) == 0:
		p.errorf(hosts, place, "hosts is empty; list at least one machine")
	case hosts.Shape != taskfile.List:
		p.errorf(hosts, place, `hosts is not a list; write [a, b], or a "- " line for each machine`)
	case len(hosts.Items) > maxHosts:
		p.errorf(hosts, place, "has over %d hosts; split it into several pools", maxHosts)
	default:
		p.hosts(&pool, hosts, place)
	}
	return pool
}

func (p *parser) hosts(pool *Pool, list value, poolPlace string) {
	skipped, lines := 0, map[string]int{}
	for i, v := range list.Items {
		address := v
		if v.Shape == taskfile.Map {
			address = value{}
			if at := slices.IndexFunc(v.Items, func(field value) bool { return field.Key == "ip" }); at >= 0 {
				address = v.Items[at]
			}
		}
		place := fmt.Sprintf("%s, entry %d of hosts", poolPlace, i+1)
		h := Host{IP: strings.TrimSpace(address.Text)}
		own, err := splitAddress(h.IP)
		missing := address.Shape == taskfile.Null || address.Shape == taskfile.Text && h.IP == ""
		if err == nil && !missing {
			place = poolPlace + ", host " + own.Name()
		}
		if v.Shape == taskfile.Map {
			p.overrides(&h, own, v, place)
		}
		switch {
		case missing:
			skipped++
			p.warn(v, place, "has no ip, so it is skipped; add its address, or remove it")
		case err != nil && address.Pasted != "":
			p.errorf(address, place, "the address has curly quotes, or a no-break or invisible space; type it again")
		case err != nil:
			p.errorf(address, place, "%v", err)
		default:
			id := identity(pool.resolve(h, nil))
			if line, again := lines[id]; again {
				p.errorf(v, place, "is a duplicate: it is listed twice%s; remove one", alsoOn(line))
			}
			pool.Hosts, lines[id] = append(pool.Hosts, h), v.Line
		}
	}
	if skipped == len(list.Items) {
		p.errorf(list, poolPlace, "no entry of hosts has an ip; give each machine's address")
	}
}

// overrides reads the fields of a host that is written as a map. own is what its address says.
func (p *parser) overrides(h *Host, own domain.HostLogin, v value, place string) {
	v.Items = slices.DeleteFunc(slices.Clone(v.Items), func(field value) bool { return field.Key == skyAliasKey })
	fields := p.fields(v, place, hostKeys)
	h.Login = p.login(fields, place)
	if own.Port != 0 && h.Port != 0 && own.Port != h.Port {
		p.errorf(fields["port"], place, "ip and port name different ports; remove one")
	}
	if h.InternalIP = p.text(fields["internal_ip"], place); h.InternalIP != "" && checkAddress(h.InternalIP) != nil {
		p.errorf(fields["internal_ip"], place, "internal_ip is not an IP address or a host name; write it without user or port")
	}
}

// fields returns a map's values by key, and makes a problem of each key that is unknown or repeated.
func (p *parser) fields(v value, place string, known []string) map[string]value {
	fields := map[string]value{}
	var last value // of the known ones
	for _, field := range v.Items {
		if !slices.Contains(known, field.Key) {
			// In YAML's {password: a,b} what follows the comma is a key, and so is all of {password a}. JSON has no lines.
			spilt := last.Key == "password" && last.Line == field.Line || field.Shape == taskfile.Null && closest(field.Key, known) == ""
			p.errorf(field, place, "%s", unknownField(field.Key, known, spilt && field.Line > 0))
			continue
		}
		last = field
		if field.Replaces != nil {
			p.errorf(field, place, "%s is given twice%s; remove one", field.Key, alsoOn(*field.Replaces))
		}
		if field.Pasted != "" {
			p.warn(field, place, field.Key+" "+field.Pasted)
		}
		fields[field.Key] = field
	}
	return fields
}

func closest(key string, known []string) string {
	if guess := synonyms[strings.ToLower(key)]; slices.Contains(known, guess) {
		return guess
	}
	return taskfile.Closest(key, known)
}

func unknownField(key string, known []string, hidden bool) string {
	if before, _, found := strings.Cut(key, ":"); found && slices.Contains(known, before) {
		return "put a space after the colon of " + before
	}
	what := "unknown field " + key
	if hidden || !plainWord.MatchString(key) {
		what = "unknown field (not shown, as it may be part of a password that needs quotes)"
	}
	if slices.Contains(poolKeys, key) {
		return key + " is for a whole pool; write it beside hosts"
	} else if guess := closest(key, known); guess != "" {
		return what + "; did you mean " + guess + "?"
	}
	return what + "; the fields are " + strings.Join(known, ", ")
}

func (p *parser) login(fields map[string]value, place string) Login {
	l := Login{User: strings.TrimSpace(p.text(fields["user"], place)), Password: p.text(fields["password"], place)}
	if l.User != "" && checkUser(l.User) != nil {
		p.errorf(fields["user"], place, "%v", errUser)
	}
	if v := fields["password"]; v.Shape == taskfile.Null && v.Line > 0 {
		p.warn(v, place, "password is empty; if it starts with # or &, or is null or ~, put it in quotes")
	}
	if text := p.text(fields["port"], place); text != "" {
		var err error
		if l.Port, err = parsePort(text); err != nil {
			p.errorf(fields["port"], place, "%v", err)
		}
	}
	if key := fields["identity_file"]; strings.Contains(key.Text, "-----BEGIN") || strings.Contains(key.Text, "PRIVATE KEY") {
		p.errorf(key, place, "identity_file holds a key; give the path of the key's file")
	} else if l.IdentityFile = p.text(key, place); l.IdentityFile != "" {
		l.keyLine = key.Line
	}
	return l
}

// text returns a scalar as it is written, so that the password 0123 keeps its zero.
func (p *parser) text(v value, place string) string {
	switch {
	case v.Shape == taskfile.Null:
	case v.Shape == taskfile.List, v.Shape == taskfile.Map:
		p.errorf(v, place, "%s is a list or a map, not text; put it in quotes", v.Key)
	case len(v.Text) > maxText:
		p.errorf(v, place, "%s is over %d bytes long; shorten it", v.Key, maxText)
	case strings.ContainsFunc(v.Text, unicode.IsControl):
		p.errorf(v, place, "%s holds a line break or a control character; remove it", v.Key)
	default:
		return v.Text
	}
	return ""
}

func (p *parser) folder(v value, place string) string {
	dir := p.text(v, place)
	if dir == "" {
		return ""
	}
	if !path.IsAbs(dir) && !strings.HasPrefix(dir, "~/") || slices.Contains(strings.Split(dir, "/"), "..") {
		p.errorf(v, place, "%s must start with / or ~/, and hold no ..; write the folder's whole path on the hosts", v.Key)
	}
	return dir
}

func (p *parser) runtime(v value, place string) string {
	name := strings.ToLower(p.text(v, place))
	if name == "" || slices.Contains(runtimes, name) {
		return name
	}
	if guess := taskfile.Closest(name, runtimes); guess != "" {
		p.errorf(v, place, "unknown container_runtime; did you mean %s?", guess)
	} else {
		p.errorf(v, place, "unknown container_runtime; use one of %s", strings.Join(runtimes, ", "))
	}
	return ""
}

func (p *parser) boolean(v value, place string) bool {
	if v.Shape != taskfile.Null && v.Shape != taskfile.Bool {
		p.errorf(v, place, "%s is true or false, without quotes", v.Key)
	}
	return v.True
}
