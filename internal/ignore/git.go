package ignore

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aloft-run/aloft/internal/domain"
)

const skyignoreHint = "list what to leave out in a .skyignore file"

// loadGit asks git itself, since only it knows what is tracked and where all
// its rules are.
func (r *Rules) loadGit(ctx context.Context) error {
	if !beneathRepository(r.root) {
		r.noRepository()
		return nil
	}
	err := r.listIgnored(ctx, ".")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		r.warn("git is not installed, so files that it would ignore in %s are uploaded too; install it, or %s", r.root, skyignoreHint)
	case strings.Contains(complaint(err), "not a git repository"), strings.Contains(complaint(err), "must be run in a work tree"):
		r.noRepository()
	case r.gitIgnored["."], err != nil && r.rootIsIgnored(ctx):
		clear(r.gitIgnored)
		clear(r.repositories)
		r.warn("git ignores all of %s, so its rules are disregarded and everything is uploaded; to upload less, %s", r.root, skyignoreHint)
	default:
		return r.explain(ctx, ".", err)
	}
	return nil
}

func beneathRepository(dir string) bool {
	for {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return false
		}
		dir = parent
	}
}

func (r *Rules) noRepository() {
	if _, err := os.Stat(filepath.Join(r.root, ".gitignore")); err == nil {
		r.warn("%s is not in a git repository, so its .gitignore is disregarded; %s", r.root, skyignoreHint)
	}
}

// rootIsIgnored is needed because ls-files fails deep inside an ignored folder.
func (r *Rules) rootIsIgnored(ctx context.Context) bool {
	_, err := r.git(ctx, ".", "check-ignore", "-q", ".")
	return err == nil
}

// EnterRepository adds the rules of the folder rel, which holds a .git, if it is
// a submodule. A walk calls it before it asks about what is in that folder.
func (r *Rules) EnterRepository(ctx context.Context, rel string) error {
	outer := path.Dir(rel)
	for outer != "." && !r.repositories[outer] {
		outer = path.Dir(outer)
	}
	if !r.repositories[outer] {
		return nil
	}
	inner := rel
	if outer != "." {
		inner = rel[len(outer)+1:]
	}
	staged, err := r.git(ctx, outer, "ls-files", "-z", "--stage", "--", ":(literal)"+inner)
	const submoduleMode = "160000 "
	if err == nil && strings.HasPrefix(staged, submoduleMode) {
		err = r.listIgnored(ctx, rel)
	}
	return r.explain(ctx, rel, err)
}

func (r *Rules) listIgnored(ctx context.Context, rel string) error {
	out, err := r.git(ctx, rel, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	if err != nil {
		return err
	}
	r.repositories[rel] = true
	r.checkEncoding(filepath.Join(r.root, rel, ".gitignore"))
	for name := range strings.SplitSeq(out, "\x00") {
		if name != "" {
			r.gitIgnored[path.Join(rel, name)] = true
		}
	}
	return nil
}

// checkEncoding warns of rules that git passes over in silence. Windows PowerShell's > and >> write UTF-16.
func (r *Rules) checkEncoding(file string) {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSkyignoreBytes {
		return
	}
	if data, err := os.ReadFile(file); err == nil && (slices.Contains(data, 0) || !utf8.Valid(data)) {
		r.warn("%s is not UTF-8, so git may miss its rules, and files that it lists may be uploaded; save it as UTF-8", file)
	}
}

func (r *Rules) git(ctx context.Context, rel string, args ...string) (string, error) {
	// A repository's own config could name a program to run as its monitor.
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=", "-C", filepath.Join(r.root, rel)}, args...)...)
	// Within a git hook these name the hook's repository.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	}), "LC_ALL=C")
	out, err := cmd.Output()
	return string(out), err
}

// complaint is what a failed git printed.
func complaint(err error) string {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return strings.TrimSpace(string(exit.Stderr))
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// explain makes git's failure an error and not a warning: ignored files are
// often secret or huge.
func (r *Rules) explain(ctx context.Context, rel string, err error) error {
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	cause, _, _ := strings.Cut(complaint(err), "\n")
	return domain.Errorf(domain.ErrInvalid, "git cannot say which files it ignores in %s: %s; mend the repository, or %s",
		filepath.Join(r.root, rel), cause, skyignoreHint)
}
