package poolhost

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
)

// printControllers is a script that prints the controllers of the cgroup that it runs in.
const printControllers = `cat "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/cgroup.controllers" 2>/dev/null; exit 0`

// underLogind reports whether this login is a session of systemd-logind.
func underLogind() bool { return os.Getenv("XDG_SESSION_ID") != "" }

// lingers reports whether the account's systemd outlives its logins. If not, it would take its scopes with it.
func lingers(ctx context.Context) bool {
	if !underLogind() {
		return false
	}
	said, _ := ask(ctx, "loginctl", "show-user", strconv.Itoa(os.Getuid()), "--property=Linger")
	return strings.TrimSpace(said) == "Linger=yes"
}

// scope is a unit of the account's systemd, which goes with its last process.
type scope string

func newScope() scope { return scope("aloft-" + strings.ToLower(rand.Text()) + ".scope") }

// around returns a command that becomes argv, inside the scope. Without Delegate, systemd would answer an OOM kill by stopping all of it.
func (s scope) around(argv ...string) []string {
	return append([]string{"systemd-run", "--user", "--scope", "--quiet", "--unit=" + string(s), "--property=Delegate=yes", "--"}, argv...)
}

// limit sets the limits for which the account's systemd has controllers. It ignores the others.
func (s scope) limit(ctx context.Context, limits cgroup.Limits) error {
	var properties []string
	if limits.CPUs > 0 {
		properties = append(properties, fmt.Sprintf("CPUQuota=%.0f%%", math.Ceil(limits.CPUs*100)))
	}
	if limits.Memory > 0 {
		properties = append(properties, fmt.Sprintf("MemoryMax=%d", limits.Memory), "MemorySwapMax=0")
	}
	if len(properties) == 0 {
		return nil
	}
	_, err := ask(ctx, append([]string{"systemctl", "--user", "--runtime", "set-property", string(s)}, properties...)...)
	return err
}

// kill ends all that is in the scope.
func (s scope) kill() {
	_, _ = ask(context.Background(), "systemctl", "--user", "kill", "--signal=SIGKILL", string(s)) // an empty one is gone
}

// scopeControllers tries a scope, and returns its controllers.
func scopeControllers(ctx context.Context) ([]string, error) {
	said, err := tell(ctx, printControllers, newScope().around("/bin/sh")...)
	return strings.Fields(said), err
}

// killedAtLogout reports whether logind ends all that a login of the user has started.
func killedAtLogout(ctx context.Context, user string) bool {
	if !underLogind() {
		return false
	}
	said, _ := ask(ctx, "busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager",
		"KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers")
	return logindKills(said, user)
}

// logindKills reads busctl's three lines, such as `b true`, `as 0` and `as 1 "root"`.
func logindKills(said, user string) bool {
	lines := strings.Split(strings.TrimSpace(said), "\n")
	if len(lines) != 3 {
		return false
	}
	lists := func(line string) bool { return slices.Contains(strings.Fields(line), strconv.Quote(user)) }
	switch all, only, except := lines[0], lines[1], lines[2]; {
	case lists(except), except == "as 0" && user == "root":
		return false
	case only != "as 0":
		return lists(only)
	default:
		return all == "b true"
	}
}
