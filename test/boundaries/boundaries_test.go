package boundaries

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A rule forbids the packages in from, less except, to import those in to, less allow.
type rule struct {
	name, why    string
	from, except patterns
	to, allow    patterns
	// indirect also forbids reaching them through other packages.
	indirect bool
	// withinKind lets the packages of one kind of infrastructure import each other.
	withinKind bool
	// breach is a chain of imports that the rule must catch.
	breach []string
}

var (
	ours           = patterns{"./..."}
	echo           = patterns{"github.com/labstack/echo/..."}
	temporalServer = patterns{"go.temporal.io/server/...", "github.com/temporalio/ui-server/..."}
	topLevel       = patterns{"./api/...", "./worker/...", "./workflows/...", "./activities/..."}
	serverOnly     = slices.Concat(echo, patterns{
		"go.temporal.io/...", "github.com/temporalio/...",
		"k8s.io/client-go/...",
		// Not database/sql/driver: that is only interfaces, which uuid implements.
		"database/sql", "modernc.org/sqlite/...", "github.com/jackc/...", "github.com/pressly/goose/...",
	})
)

var rules = []rule{
	{
		name: "domain imports nothing of ours",
		why:  "every other package may import the domain types, so they can depend on none",
		from: patterns{"./internal/domain/..."}, to: ours, allow: patterns{"./internal/domain/..."},
		breach: []string{"./internal/domain", "./internal/store"},
	},
	{
		name: "the plugin package imports only the standard library",
		why:  "what it exposes must work for ever, and a plugin's tests should compile at once",
		from: patterns{"./plugin/..."}, to: slices.Concat(ours, serverOnly, patterns{"github.com/...", "go.uber.org/..."}),
		breach: []string{"./plugin", "./internal/domain"},
	},
	{
		name: "the CLI links no server library",
		why:  "it speaks only REST, and every command would pay for their start-up",
		from: patterns{"./cmd/aloft"}, to: serverOnly, indirect: true,
		breach: []string{"./cmd/aloft", "./internal/client", "go.temporal.io/sdk/client"},
	},
	{
		name: "the agent links no server library",
		why:  "it is copied to every node, and must stay within 12 MB",
		from: patterns{"./cmd/aloft-agent"}, to: serverOnly, indirect: true,
		breach: []string{"./cmd/aloft-agent", "./internal/agent", "database/sql"},
	},
	{
		name: "one package imports Temporal's server and UI",
		why:  "their Go API is unstable, so an upgrade should touch one place",
		from: ours, except: patterns{"./internal/temporalserver"}, to: temporalServer,
		breach: []string{"./worker", "go.temporal.io/server/common/log"},
	},
	{
		name: "only the wiring reaches the embedded Temporal",
		why:  "it takes minutes to compile, and adds 84 MB to each process that links it",
		from: ours, except: patterns{"./internal/temporalserver", "./internal/server", "./aloftd", "./cmd/aloftd", "./examples/plugins/guardrails"},
		to: slices.Concat(patterns{"./internal/temporalserver"}, temporalServer), indirect: true,
		breach: []string{"./test/bench", "./internal/server", "./internal/temporalserver"},
	},
	{
		name: "workflows do no I/O",
		why:  "they are replayed, so whatever touches the world belongs in an activity",
		from: patterns{"./workflows/..."},
		to: patterns{
			"./internal/store/...", "./internal/infra/...",
			"os/...", "net/...", "database/...", "syscall", "golang.org/x/sys/...",
			"modernc.org/sqlite/...", "github.com/jackc/...",
		},
		breach: []string{"./workflows", "os/exec"},
	},
	{
		name: "only the wiring names a kind of infrastructure",
		why:  "a new kind is one package and one line; all else goes through the interface",
		from: ours, except: patterns{"./internal/server"},
		to: patterns{"./internal/infra/..."}, allow: patterns{"./internal/infra"}, withinKind: true,
		breach: []string{"./internal/infra/slurm", "./internal/infra/local"},
	},
	{
		name: "Echo stays in the API",
		why:  "nothing below it should know of HTTP routes; Temporal's UI comes as Echo handlers",
		from: ours, except: patterns{"./api/...", "./internal/temporalserver"}, to: echo,
		breach: []string{"./internal/store", "github.com/labstack/echo/v4"},
	},
	{
		name: "the API runs no activity",
		why:  "it records a request and starts a workflow, so that a crash loses nothing",
		from: patterns{"./api/..."}, to: patterns{"./activities/..."},
		breach: []string{"./api", "./activities"},
	},
	{
		name: "nothing below imports the top-level packages",
		why:  "imports point one way, toward the domain types",
		from: ours, except: slices.Concat(topLevel, patterns{"./internal/server", "./cmd/...", "./test/..."}), to: topLevel,
		breach: []string{"./internal/store", "./workflows"},
	},
}

func (r rule) violations(g graph) []string {
	var found []string
	for _, pkg := range g.matching(r.from) {
		if r.except.match(pkg) {
			continue
		}
		found = append(found, g.chains(pkg, r.indirect, func(imported string) bool {
			if r.withinKind && kind(pkg) == kind(imported) {
				return false
			}
			return r.to.match(imported) && !r.allow.match(imported)
		})...)
	}
	return found
}

// missing returns the patterns of ours that match no package: after a rename,
// a rule that still named the old path would guard nothing.
func (r rule) missing(g graph) []string {
	return slices.DeleteFunc(slices.Concat(r.from, r.except, r.to, r.allow), func(p string) bool {
		return !strings.HasPrefix(p, "./") || len(g.matching(patterns{p})) > 0
	})
}

// kind returns KIND for a package at or below internal/infra/KIND, and "" for others.
func kind(pkg string) string {
	rest, ok := strings.CutPrefix(pkg, "./internal/infra/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func TestImportBoundaries(t *testing.T) {
	watchSources(t)
	for _, goos := range []string{"linux", "darwin"} {
		g := loadGraph(t, goos)
		for _, r := range rules {
			t.Run(goos+"/"+r.name, func(t *testing.T) {
				require.Empty(t, strings.Join(r.violations(g), "\n"), "forbidden because %s", r.why)
				require.Empty(t, r.missing(g), "the rule names packages that do not exist")
			})
		}
	}
}

func TestEveryRuleCanFail(t *testing.T) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			g := graph{}
			require.NotEmpty(t, r.missing(g))
			for i, imported := range r.breach[1:] {
				g[r.breach[i]] = []string{imported}
			}
			require.Contains(t, r.violations(g), strings.Join(r.breach, " -> "))
		})
	}
}
