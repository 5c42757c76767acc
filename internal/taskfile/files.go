package taskfile

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
)

var (
	urlPattern = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://`)
	// Git takes a leading "-" for an option, and NAME:: for a program to run.
	unsafeGitURL = regexp.MustCompile(`^(-|[a-zA-Z0-9+.-]*::|[a-zA-Z0-9+.-]+://-)`)
	badGitRef    = regexp.MustCompile(`^[-+]|\.\.|[ :?*\[\\]`)
)

const remoteWorkdir = "~/sky_workdir"

func (p *parser) workdir(n *node, o flags, vars substitution) *task.Workdir {
	folder, url, ref := n, n.get("url"), n.get("ref")
	if n.is(mapKind) {
		p.section(n, "url", "ref")
		folder, url = nil, p.require(n, "url")
	}
	fromFlag := func(n *node) *node { return vars.apply(flagNode(n.flag, n.raw)) } // a copy: each task has its own variables
	switch {
	case o.workdir != nil && o.gitURL != nil:
		p.errorf(o.gitURL, "cannot be used with --workdir; pass one of them")
	case o.workdir != nil:
		folder, url, ref = fromFlag(o.workdir), nil, nil
	case o.gitURL != nil:
		folder, url = nil, fromFlag(o.gitURL)
	}
	if o.gitRef != nil {
		if ref = fromFlag(o.gitRef); url == nil {
			p.errorf(ref, "needs a repository; pass --git-url too")
		}
	}
	w := task.Workdir{Path: p.word(folder), URL: p.word(url), Ref: p.word(ref)}
	switch {
	case !folder.absent() && folder.scalar() && folder.raw == "":
		p.errorf(folder, "is empty; write . for the current folder, or remove it")
	case urlPattern.MatchString(w.Path):
		p.errorf(folder, "is a URL, not a folder; for a git repository write workdir: {url: URL}, or pass --git-url")
	case !url.absent() && (url.raw == "" || unsafeGitURL.MatchString(w.URL)):
		p.errorf(url, "is not a git URL; write https://HOST/PATH or USER@HOST:PATH")
	case badGitRef.MatchString(w.Ref) && !vars.pending(ref):
		p.errorf(ref, "is not a branch, a tag or a commit; check its spelling")
	}
	if w == (task.Workdir{}) {
		return nil
	}
	return &w
}

func (p *parser) mounts(t *task.Task, n *node, vars substitution) {
	lines := map[string]int{}
	for _, entry := range p.entries(n) {
		m := task.Mount{Dest: p.destination(entry, vars.expand(entry, entry.key))}
		clean := path.Clean(m.Dest)
		if line, again := lines[clean]; again {
			p.errorf(entry, "is the same destination as on line %d; remove one", line)
		}
		lines[clean] = entry.line
		if clean == remoteWorkdir && t.Workdir != nil {
			p.errorf(entry, "is where the workdir goes; choose another destination, or remove workdir")
		}
		switch {
		case entry.is(mapKind):
			m.Bucket = p.bucket(entry, vars)
		case entry.raw == "" || entry.absent():
			p.errorf(entry, "has no source; write DESTINATION: LOCAL_PATH, and check that its variables are not empty")
		case urlPattern.MatchString(entry.raw):
			m.Bucket = &task.Bucket{Sources: []string{p.word(entry)}, Persistent: true, Mode: "COPY"}
		case strings.HasSuffix(entry.raw, "/"):
			p.errorf(entry, "the source ends with /; remove the slash (a folder's contents are copied either way)")
		default:
			m.Source = p.word(entry)
		}
		put(&t.Lines, "file_mounts."+t.Redact(m.Dest), entry.line)
		t.Mounts = append(t.Mounts, m)
	}
	slices.SortFunc(t.Mounts, func(a, b task.Mount) int { return cmp.Compare(a.Dest, b.Dest) })
}

// destination checks a path on the nodes, after substitution, and returns it.
func (p *parser) destination(at *node, dest string) string {
	switch {
	case !p.checkWord(at, dest):
	case dest == "":
		p.errorf(at, "the destination is empty; give a path, and check that its variables are not empty")
	case slices.Contains(strings.Split(dest, "/"), ".."):
		p.errorf(at, "the destination climbs out with ..; write the path without it")
	case strings.HasSuffix(dest, "/"):
		p.errorf(at, "the destination ends with /; write the full path of the file or folder, without the slash")
	case urlPattern.MatchString(dest):
		p.errorf(at, "the destination is a URL; write DESTINATION: SOURCE, with the path on the nodes first")
	case dest[0] == '~' && dest != "~" && !strings.HasPrefix(dest, "~/"):
		p.errorf(at, "the destination is in another user's home; write ~/PATH or an absolute path")
	}
	return dest
}

func (p *parser) bucket(n *node, vars substitution) *task.Bucket {
	typed := []string{"name", "source", "store", "persistent", "mode"}
	p.section(n, append(typed, "type", "config", "_is_sky_managed", "_bucket_sub_path", "_force_delete")...)
	b := &task.Bucket{
		Name:       p.word(n.get("name")),
		Sources:    p.words(n.get("source").oneOrMany()),
		Store:      p.word(n.get("store")),
		Persistent: n.get("persistent").absent() || p.boolean(n.get("persistent")),
		Mode:       "MOUNT",
		Options:    n.without(typed...).json(),
	}
	b.ListOfOne = len(b.Sources) == 1 && n.get("source").is(listKind)
	if mode := n.get("mode"); !mode.absent() && !vars.pending(mode) {
		b.Mode = p.choice(mode, "MOUNT", "COPY", "MOUNT_CACHED")
	}
	return b
}
