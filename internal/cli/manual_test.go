package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/manual"
)

var (
	commandWord = regexp.MustCompile(`^[a-z][a-z-]*$`)
	flagWord    = regexp.MustCompile(`^\[?(--?)([A-Za-z][\w-]*)`)
)

// unknownIn names the first subcommand or flag among the words that aloft lacks. A page may leave out values and arguments.
func unknownIn(words []string) error {
	if end := slices.Index(words, "--"); end >= 0 {
		words = words[:end]
	}
	cmd := (&app{}).rootCommand()
	cmd.InitDefaultVersionFlag()
	for ; len(words) > 0 && cmd.HasSubCommands() && commandWord.MatchString(words[0]); words = words[1:] {
		i := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == words[0] || c.HasAlias(words[0]) })
		if i < 0 && onlyGroups(cmd) {
			return fmt.Errorf("%s has no command %s", cmd.CommandPath(), words[0])
		} else if i < 0 {
			break
		}
		cmd = cmd.Commands()[i]
	}
	cmd.InitDefaultHelpFlag() // which also adds the parents' flags
	for _, word := range words {
		m := flagWord.FindStringSubmatch(word)
		if m != nil && (m[1] == "--" && cmd.Flags().Lookup(m[2]) == nil || m[1] == "-" && cmd.Flags().ShorthandLookup(m[2][:1]) == nil) {
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), word)
		}
	}
	return nil
}

func TestTheManualNamesRealCommandsAndFlags(t *testing.T) {
	for line, want := range map[string]string{
		"lunch":                 "aloft has no command lunch",
		"jobs pool list":        "aloft jobs pool has no command list",
		"jobs launch --nodes a": "aloft jobs launch has no flag --nodes",
		"ssh dev -Z":            "aloft ssh has no flag -Z",
	} {
		require.EqualError(t, unknownIn(strings.Fields(line)), want)
	}
	calls := 0
	for _, page := range manual.Pages(t) {
		for _, words := range page.Calls("aloft") {
			calls++
			assert.NoError(t, unknownIn(words), "%s: aloft %s", page.Path, strings.Join(words, " "))
		}
	}
	require.NotZero(t, calls)
}
