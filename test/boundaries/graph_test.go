package boundaries

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/aloft-run/aloft/"
	root   = "../.."
)

// graph maps each package to its direct imports. Ours are named "./path".
type graph map[string][]string

// loadGraph lists our packages, and all that they link, as built for goos.
func loadGraph(t *testing.T, goos string) graph {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json=ImportPath,Imports", "./...")
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())

	g := graph{}
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var pkg struct {
			ImportPath string
			Imports    []string
		}
		require.NoError(t, dec.Decode(&pkg))
		for i, imported := range pkg.Imports {
			pkg.Imports[i] = shorten(imported)
		}
		g[shorten(pkg.ImportPath)] = pkg.Imports
	}
	return g
}

func shorten(path string) string {
	if rest, ok := strings.CutPrefix(path, module); ok {
		return "./" + rest
	}
	return path
}

// watchSources reads the module's folders, so that Go's test cache, which does
// not see what `go list` reads, drops a result once a source file changes.
func watchSources(t *testing.T) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}))
}

// patterns select packages. As for the go command, "p/..." is p and all below it.
type patterns []string

func (ps patterns) match(pkg string) bool {
	return slices.ContainsFunc(ps, func(p string) bool {
		if tree, ok := strings.CutSuffix(p, "/..."); ok {
			return pkg == tree || strings.HasPrefix(pkg, tree+"/")
		}
		return pkg == p
	})
}

func (g graph) matching(ps patterns) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g)), func(pkg string) bool { return !ps.match(pkg) })
}

// chains returns the shortest chain of imports from start to each forbidden
// package. Unless indirect is set, it looks at direct imports only.
func (g graph) chains(start string, indirect bool, forbidden func(pkg string) bool) []string {
	var found []string
	chain := map[string]string{start: start}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if _, seen := chain[next]; seen {
				continue
			}
			chain[next] = chain[queue[0]] + " -> " + next
			if forbidden(next) {
				found = append(found, chain[next])
			} else if indirect {
				queue = append(queue, next)
			}
		}
	}
	return found
}
