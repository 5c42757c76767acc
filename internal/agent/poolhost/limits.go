package poolhost

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
)

const (
	gigabyte = 1 << 30
	// minMemory leaves room for the agent, which is held to the limit with its tasks.
	minMemory = 64 << 20
)

func limitsOf(s hostapi.Start) cgroup.Limits {
	limits := cgroup.Limits{CPUs: s.CPUs}
	if s.MemoryGB > 0 {
		limits.Memory = max(int64(s.MemoryGB*gigabyte), minMemory)
	}
	return limits
}

// bounds is what holds a node to its share, unless Docker or Podman does.
type bounds struct {
	limits cgroup.Limits
	groups cgroup.Place
	scope  scope // empty if the keeper is in none
}

func (b bounds) memoryEvents() string {
	if own := cgroup.Own().MemoryEvents(); b.scope != "" && strings.Contains(own, string(b.scope)) {
		return cmp.Or(b.groups.MemoryEvents(), own)
	}
	return b.groups.MemoryEvents()
}

// impose comes when the agent listens: before any task, and after an image has been unpacked, which may take more.
func (b bounds) impose(ctx context.Context, agent int) error {
	if b.scope == "" {
		return b.groups.Add(agent)
	}
	return errors.Join(b.groups.Add(agent), b.scope.limit(ctx, b.limits))
}

// enforcement is how limits stand on the host. See [domain.Stock].
type enforcement struct {
	enforced   []string
	unenforced string
	warning    string
}

// probeLimits tries the ways in which a node would be limited.
func probeLimits(ctx context.Context) enforcement {
	plan := cgroup.Own().Plan("aloft-" + strings.ToLower(rand.Text()))
	made, trouble := plan.Make(cgroup.Limits{CPUs: 0.01, Memory: minMemory})
	for _, dir := range plan.Dirs() {
		_ = cgroup.Remove(dir) // it has had no process
	}
	var (
		e       enforcement
		inScope []string
		scoped  bool
		user    = cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), strconv.Itoa(os.Getuid()))
		linger  = "`loginctl enable-linger " + user + "` on the host"
	)
	if lingers(ctx) {
		inScope, trouble = scopeControllers(ctx)
		scoped = trouble == nil
	}
	var lacking []string
	for _, controller := range cgroup.Controllers {
		if _, ok := made[controller]; ok || scoped && slices.Contains(inScope, controller) {
			e.enforced = append(e.enforced, controller)
		} else {
			lacking = append(lacking, controller)
		}
	}
	switch {
	case len(lacking) == 0:
	case trouble != nil:
		e.unenforced = lastWords(trouble.Error())
	case scoped:
		e.unenforced = fmt.Sprintf("the systemd of %s has no %s controller; with cgroup v2, `Delegate=cpu memory pids` for user@.service gives it both",
			user, strings.Join(lacking, " or "))
	case underLogind():
		e.unenforced = fmt.Sprintf("%s may make no cgroup that outlives a login; with cgroup v2, %s changes that", user, linger)
	default:
		e.unenforced = fmt.Sprintf("%s may make no cgroup, and the login has no systemd; an admin can start logins in a cgroup that %[1]s owns", user)
	}
	if !scoped && killedAtLogout(ctx, user) {
		e.warning = fmt.Sprintf("systemd-logind kills the processes of %s at logout (KillUserProcesses), so jobs end when the link drops; run %s", user, linger)
	}
	return e
}
