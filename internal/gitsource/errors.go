package gitsource

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// failure is a git command that failed. Its words are all that tell why.
type failure struct {
	command   string
	complaint string // with the secrets masked
}

// Error gives the last lines of the complaint, on one line.
func (f *failure) Error() string {
	const most = 6
	lines := strings.FieldsFunc(f.complaint, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(lines[max(0, len(lines)-most):], " ")
}

func (f *failure) says(phrases ...string) bool {
	complaint := strings.ToLower(f.complaint)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(complaint, phrase) })
}

func (f *failure) denied() bool {
	return f.says("authentication failed", "could not read username", "could not read password",
		"permission denied (", "error: 401", "error: 403")
}

var busyServer = regexp.MustCompile(`(error:|HTTP) (408|429|5\d\d)`)

// passing reports whether the same command may well work later.
func (f *failure) passing() bool {
	return busyServer.MatchString(f.complaint) || f.says("timed out", "connection refused", "connection reset", "connection closed",
		"failed to connect", "couldn't connect", "network is unreachable", "no route to host", "temporary failure", "early eof",
		"unexpected disconnect", "too slow", "empty reply", "recv failure", "non-properly terminated")
}

func (f *failure) noSuchRef() bool {
	return f.says("not found in upstream", "couldn't find remote ref", "needed a single revision", "not our ref", "unadvertised object")
}

// needsHistory reports whether a full clone may work where a shallow one failed.
func (f *failure) needsHistory(ref string) bool {
	if f.denied() || f.passing() {
		return false
	}
	return f.command == "submodule" || f.says("shallow") || commitID.MatchString(ref) && (f.command == "fetch" || f.noSuchRef())
}

func explain(err error, url string, repo Repo) error {
	if errors.Is(err, exec.ErrNotFound) {
		return domain.Errorf(domain.ErrNotSupported, "a git workdir needs the git program on the server; install it there, or use a folder as the workdir")
	}
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return err
	}
	cause := fmt.Sprintf("cannot check out %s (%v)", url, f)
	switch {
	case f.says("no space left", "quota exceeded"):
		return domain.Errorf(domain.ErrDiskFull, "%s; free some space on the server", cause)
	case f.says("host key verification failed"):
		return domain.Errorf(domain.ErrInvalid, "%s; if the host's key has really changed, have an admin correct the file that ssh names, on the server", cause)
	case f.denied():
		return domain.Errorf(domain.ErrInvalid, "%s; check the URL and, for a private repository, set GIT_TOKEN (https URLs) "+
			"or GIT_SSH_KEY_PATH (ssh URLs, a key without a passphrase)", cause)
	case f.passing():
		return errors.New(cause)
	case f.command != "submodule" && f.noSuchRef():
		return domain.Errorf(domain.ErrNotFound, "%s has no branch, tag or commit %q; check the workdir's ref, and that it is pushed",
			url, cmp.Or(repo.Ref, "HEAD"))
	}
	return domain.Errorf(domain.ErrInvalid, "%s; check the URL, and that the server can reach it", cause)
}
