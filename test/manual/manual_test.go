package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryBlockOfTheREADMEAndTheWalkthroughIsRun(t *testing.T) {
	var run []string
	for _, e := range []Excerpt{
		Make, Local, SlurmConfig, Slurm, Kubernetes, PoolFile, Pool, TeamServer, TeamMember,
		WalkLaunch, WalkScancel, WalkLook, WalkInclude, WalkEditor, WalkCertificate,
	} {
		run = append(run, e.Text(t))
	}
	for _, b := range append(Read(t, "README.md").Blocks, Read(t, "docs/walkthrough.md").Blocks...) {
		assert.Contains(t, run, b.Text, "name this block in excerpts.go, and run it in a test")
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^()\s:]+)\)`) // without a colon, so not a URL
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names the page's headings as GitHub does.
func (p Page) anchors() (names []string) {
	for _, m := range heading.FindAllStringSubmatch(p.Prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	linked := map[string]bool{"README.md": true}
	for _, p := range Pages(t) {
		for _, m := range link.FindAllStringSubmatch(p.Prose, -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			target := p.Path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.Path), file)
				linked[target] = true
			}
			_, err := os.Stat(filepath.Join(Root(), target))
			if assert.NoError(t, err, "%s links to %s", p.Path, m[1]) && anchor != "" {
				assert.Contains(t, Read(t, target).anchors(), anchor, "%s links to %s", p.Path, m[1])
			}
		}
	}
	for _, p := range Pages(t) {
		assert.True(t, linked[p.Path], "no page links to %s", p.Path)
	}
}

func TestMakeTargetsExist(t *testing.T) {
	makefile, err := os.ReadFile(filepath.Join(Root(), "Makefile"))
	require.NoError(t, err)
	var targets []string
	for _, m := range regexp.MustCompile(`(?m)^\.PHONY:(.*)$`).FindAllSubmatch(makefile, -1) {
		targets = append(targets, strings.Fields(string(m[1]))...)
	}
	for _, p := range Pages(t) {
		for _, words := range p.Calls("make") {
			if len(words) > 0 {
				assert.Contains(t, targets, words[0], p.Path)
			}
		}
	}
}

func TestCalls(t *testing.T) {
	const fence = "```"
	page := parse("", "Run `aloft jobs\nqueue -s`, not `aloftd api` or `sky status`.\n"+
		fence+"sh\n"+
		"A=1 bin/aloft exec dev 'a | b' \\\n  -d  # aloft never\n"+
		"export URL=$(aloft api info | jq .) && aloft down>out\n"+
		fence+"\n"+fence+"\n"+
		"$ aloft status\naloft as output\n"+
		fence+"\n")
	require.Equal(t, [][]string{{"jobs", "queue", "-s"}, {"exec", "dev", "'a | b'", "-d"}, {"api", "info"}, {"down"}, {"status"}}, page.Calls("aloft"))
}
