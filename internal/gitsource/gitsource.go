// Package gitsource checks out a task's git workdir on the server, with the git
// program. Nodes get the result as an upload, so they need no git, no internet
// and no credentials.
package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/hostkeys"
)

// Repo says what to check out, and how to log in.
type Repo struct {
	URL string
	Ref string // a branch, a tag, a whole or short commit, or refs/…; "" is the default branch

	Token  string // for HTTP, offered to URL's host only
	SSHKey string // the text of a private key without a passphrase

	// AllowLocal admits paths on the server, and the git and SSH settings and
	// credentials of the server's account. It is for admins.
	AllowLocal bool
	// HostKeys records the keys of SSH hosts: a new one is added, a changed one refused.
	HostKeys hostkeys.Record
}

var (
	// validRef admits no option, refspec or revision expression.
	validRef = regexp.MustCompile(`^[^-+\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]{0,999}$`)
	commitID = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)
)

// Checkout makes dir, which must be missing or empty, a work tree of repo with
// its submodules, and returns the commit. It never prompts, and leaves no
// credentials in dir. After a failure there is no dir.
func Checkout(ctx context.Context, repo Repo, dir string) (commit string, err error) {
	from, err := parseRemote(repo)
	if err != nil {
		return "", err
	}
	if repo.Ref != "" && (!validRef.MatchString(repo.Ref) || strings.Contains(repo.Ref, "..") || strings.Contains(repo.Ref, "@{")) {
		return "", domain.Errorf(domain.ErrInvalid, "%.100q is not a valid git ref; give a branch, a tag or a commit", repo.Ref)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if names, _ := os.ReadDir(dir); len(names) > 0 {
		return "", fmt.Errorf("cannot check out into %s, which is not empty", dir)
	}
	private, err := os.MkdirTemp("", "aloft-git-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(private)
	known, err := hostkeys.Lend(ctx, repo.HostKeys, filepath.Join(private, knownHostsName))
	if err != nil {
		return "", err
	}
	g, err := newGit(repo, from, private)
	if err != nil {
		return "", err
	}

	c := checkout{git: g, url: from.url, ref: repo.Ref, dir: dir}
	commit, err = c.run(ctx, true)
	if failed, ok := errors.AsType[*failure](err); ok && failed.needsHistory(repo.Ref) {
		if err = filesync.RemoveAll(dir); err == nil {
			commit, err = c.run(ctx, false)
		}
	}
	if failed, ok := errors.AsType[*failure](err); ok {
		err = cmp.Or(known.Objection(failed.complaint), err)
	}
	if err = cmp.Or(known.Collect(ctx), err); err == nil {
		err = checkSkyignore(dir)
	}
	if err != nil {
		_ = filesync.RemoveAll(dir) // The first error is the one to report.
		return "", explain(err, from.url, repo)
	}
	return commit, nil
}

// checkSkyignore refuses a .skyignore that is a link out of dir. The upload that
// follows would read it, and so tell the repository's author of a server's file.
func checkSkyignore(dir string) error {
	f, err := os.OpenInRoot(dir, ".skyignore")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return domain.Errorf(domain.ErrInvalid, "the repository's .skyignore cannot be read (%v); make it a plain file", err)
	}
	return f.Close()
}

type checkout struct {
	git           *git
	url, ref, dir string
}

// run makes one attempt. Not every server or ref allows a shallow one.
func (c checkout) run(ctx context.Context, shallow bool) (string, error) {
	var depth []string
	if shallow {
		depth = []string{"--depth=1"}
	}
	if err := c.fetch(ctx, depth); err != nil {
		return "", err
	}
	if _, err := os.Lstat(filepath.Join(c.dir, ".gitmodules")); err == nil {
		if _, err := c.git.run(ctx, c.dir, append([]string{"submodule", "update", "--quiet", "--init", "--recursive"}, depth...)...); err != nil {
			return "", err
		}
	}
	return c.git.run(ctx, c.dir, "rev-parse", "--verify", "HEAD")
}

func (c checkout) fetch(ctx context.Context, depth []string) error {
	clone := func(options ...string) error {
		args := append([]string{"clone", "--quiet", "--no-local", "--template=", "--origin=origin"}, depth...)
		_, err := c.git.run(ctx, "", append(append(args, options...), "--", c.url, c.dir)...)
		return err
	}
	const wholeCommit = 40
	shallow, likeCommit := len(depth) > 0, commitID.MatchString(c.ref)
	switch {
	case c.ref == "" || c.ref == "HEAD":
		return clone()
	case strings.HasPrefix(c.ref, "refs/"), likeCommit && len(c.ref) >= wholeCommit:
		if err := clone("--no-checkout"); err != nil {
			return err
		}
		if likeCommit && !shallow && c.detach(ctx, c.ref) == nil {
			return nil
		}
		if _, err := c.git.run(ctx, c.dir, append(append([]string{"fetch", "--quiet"}, depth...), "--", "origin", c.ref)...); err != nil {
			return err
		}
		return c.detach(ctx, "FETCH_HEAD")
	case likeCommit && !shallow:
		// Only the history can say what a short commit stands for. It may
		// also be a branch's name, on a server that has no shallow clones.
		if err := clone("--no-checkout"); err != nil || c.detach(ctx, "origin/"+c.ref) == nil {
			return err
		}
		return c.detach(ctx, c.ref)
	}
	return clone("--branch=" + c.ref)
}

func (c checkout) detach(ctx context.Context, revision string) error {
	commit, err := c.git.run(ctx, c.dir, "rev-parse", "--verify", revision+"^{commit}")
	if err == nil {
		_, err = c.git.run(ctx, c.dir, "checkout", "--quiet", "--detach", commit, "--")
	}
	return err
}
