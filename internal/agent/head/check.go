package head

import (
	"net"
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// maxVariable is Linux's limit on one NAME=value, with its final NUL. Past it no program would start.
const maxVariable = 128 << 10

var variableName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

func checkNodes(nodes []agentapi.Node) error {
	if len(nodes) == 0 {
		return domain.Errorf(domain.ErrInvalid, "a cluster needs at least one node")
	}
	for rank, n := range nodes {
		if _, _, err := net.SplitHostPort(n.Addr); err != nil && rank > 0 {
			return domain.Errorf(domain.ErrInvalid, "node %d has the address %q; give host:port", rank, n.Addr)
		}
	}
	return nil
}

func checkSubmission(s agentapi.Submission) error {
	if a := s.Autostop; a != nil && (a.Enabled && a.IdleMinutes < 0 || !a.WaitFor.Valid()) {
		return domain.Errorf(domain.ErrInvalid, "autostop needs 0 or more idle minutes, and a wait_for of jobs_and_ssh, jobs or none")
	}
	for _, hook := range s.Hooks {
		if strings.ContainsRune(hook.Run, 0) || hook.Timeout < 0 {
			return domain.Errorf(domain.ErrInvalid, "a hook needs a script with no NUL byte, and a timeout that is not negative")
		}
	}
	j := s.Job
	switch {
	case j == nil:
		return nil
	case j.ID < 1 || j.NumNodes < 1 || j.CPUs < 0 || j.GPUs < 0:
		return domain.Errorf(domain.ErrInvalid, "a job needs an id and a node count of 1 or more, and no negative CPUs or GPUs")
	case strings.ContainsRune(j.Setup, 0) || strings.ContainsRune(j.Run, 0):
		return domain.Errorf(domain.ErrInvalid, "the job's script holds a NUL byte, which a shell cannot read; remove it")
	}
	for _, variables := range []map[string]string{j.Envs, j.Secrets} {
		for name, value := range variables {
			switch {
			case !variableName.MatchString(name):
				return domain.Errorf(domain.ErrInvalid, "%q cannot name a variable; use letters, digits and _, with no digit first", name)
			case strings.ContainsRune(value, 0):
				return domain.Errorf(domain.ErrInvalid, "the value of %s holds a NUL byte, which no variable can; encode it, or mount it as a file", name)
			case len(name)+len("=")+len(value) >= maxVariable:
				return domain.Errorf(domain.ErrTooLarge, "%s is over the %d KB that one variable can hold; mount it as a file", name, maxVariable>>10)
			}
		}
	}
	return checkManaged(j.Managed)
}

func checkManaged(m *agentapi.Managed) error {
	switch {
	case m == nil:
		return nil
	case !isFileName(m.Key) || m.Attempt < 1 || m.TaskIndex < 0:
		return domain.Errorf(domain.ErrInvalid, "a managed job needs a key that can name a folder, an attempt of 1 or more, and a task index of 0 or more")
	case m.Warning().Number() == 0:
		return domain.Errorf(domain.ErrInvalid, "%.40q cannot warn a job; use TERM, INT, HUP, QUIT, USR1, USR2, ALRM, ABRT, URG, CONT, WINCH or XCPU", m.Signal)
	case m.Grace < 0 || m.MaxDuration < 0 || m.Hold < 0:
		return domain.Errorf(domain.ErrInvalid, "a managed job's grace, max_duration and hold must not be negative")
	case strings.ContainsRune(m.Callback, 0):
		return domain.Errorf(domain.ErrInvalid, "event_callback holds a NUL byte, which a shell cannot read; remove it")
	case m.Group == nil:
		return nil
	case m.TaskIndex >= len(m.Group.Tasks):
		return domain.Errorf(domain.ErrInvalid, "the job group has no task %d", m.TaskIndex)
	}
	for _, name := range m.Group.Tasks {
		if !isFileName(name) {
			return domain.Errorf(domain.ErrInvalid, "%.80q cannot name a task of a job group; give a name without a slash", name)
		}
	}
	return nil
}

func isFileName(s string) bool {
	return s != "" && s != "." && s != ".." && !strings.ContainsAny(s, "/\x00")
}
