package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the golden help and docs/cli.md")

func golden(t *testing.T, path, got string) {
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "%s is stale; run `go test ./internal/cli -update` and read the diff", path)
}

// allCommands lists cmd and everything beneath it.
func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, allCommands(child)...)
	}
	return all
}

// onlyGroups reports whether cmd has subcommands and, unlike `aloft ssh`, no argument of its own.
func onlyGroups(cmd *cobra.Command) bool { return cmd.HasSubCommands() && cmd.Use == cmd.Name() }

func TestHelp(t *testing.T) {
	var all strings.Builder
	for _, cmd := range allCommands((&app{}).rootCommand()) {
		got := run(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		require.Equal(t, outcome{stdout: got.stdout}, got)
		fmt.Fprintf(&all, "$ %s --help\n%s\n", cmd.CommandPath(), got.stdout)
	}
	golden(t, "testdata/help.golden", all.String())
}

func TestReference(t *testing.T) {
	intro, err := os.ReadFile("testdata/intro.md")
	require.NoError(t, err)
	var page strings.Builder
	page.Write(intro)

	cell := strings.NewReplacer("|", `\|`, "~", `\~`, "*", `\*`).Replace
	flagRows := func(cmd *cobra.Command) (rows map[string]bool, order []string) {
		rows = map[string]bool{}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				return
			}
			value, usage := pflag.UnquoteUsage(f)
			name := strings.TrimSpace("--" + f.Name + " " + value)
			if f.Shorthand != "" {
				name = "-" + f.Shorthand + ", " + name
			}
			if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "[]" {
				usage += " (default " + f.DefValue + ")"
			}
			row := fmt.Sprintf("| `%s` | %s |\n", name, cell(usage))
			rows[row], order = true, append(order, row)
		})
		return rows, order
	}
	const flagHeader = "\n| Flag | Meaning |\n|---|---|\n"
	onlyTaskFlags := &cobra.Command{}
	(&app{}).registerTaskFlags(onlyTaskFlags, &taskFlags{})
	isTaskFlag, taskRows := flagRows(onlyTaskFlags)
	page.WriteString("\n## Task flags\n\nThese override the task file. `--env` wins over `--env-file`.\n" + flagHeader + strings.Join(taskRows, ""))

	page.WriteString("\n## Commands\n")
	for _, cmd := range allCommands((&app{}).rootCommand()) {
		if onlyGroups(cmd) || cmd.Hidden {
			continue
		}
		fmt.Fprintf(&page, "\n### %s\n\n```\n%s\n```\n\n%s\n", cmd.CommandPath(), cmd.UseLine(), cmd.Long)
		if cmd.Flags().Lookup(flagEnv) != nil {
			page.WriteString("It takes the [task flags](#task-flags).\n")
		}
		header := flagHeader
		_, rows := flagRows(cmd)
		for _, row := range rows {
			if !isTaskFlag[row] {
				page.WriteString(header + row)
				header = ""
			}
		}
		if cmd.Example != "" {
			fmt.Fprintf(&page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		}
	}
	golden(t, "../../docs/cli.md", page.String())
}
