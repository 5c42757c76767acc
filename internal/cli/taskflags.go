package cli

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

const (
	flagEnv    = "env" // a command that has this flag reads a task
	flagSecret = "secret"
)

// taskFlags are the flags that override a task file.
type taskFlags struct {
	typed                   task.Overrides // all but the variables and the config
	envFiles, envs, secrets []string
}

func (a *app) registerTaskFlags(cmd *cobra.Command, t *taskFlags) {
	flags, o := cmd.Flags(), &t.typed
	flags.StringVarP(&o.Name, "name", "n", "", "the task's `NAME`")
	flags.StringVar(&o.Workdir, "workdir", "", "the `FOLDER` to copy to ~/sky_workdir on each node")
	flags.StringVar(&o.GitURL, "git-url", "", "the `URL` of a git repository to use as the workdir")
	flags.StringVar(&o.GitRef, "git-ref", "", "the `REF` (branch, tag or commit) of the git workdir")
	flags.StringVar(&o.Infra, "infra", "", "where to run, as `KIND[/REGION[/ZONE]]`, such as local")
	flags.Var(count{&o.NumNodes, 1}, "num-nodes", "the number of nodes")
	flags.StringVar(&o.CPUs, "cpus", "", "`N` CPUs for each node, or N+ for at least that")
	flags.StringVar(&o.Memory, "memory", "", "`GB` of memory for each node, such as 16, 16+ or 4x")
	flags.StringVar(&o.GPUs, "gpus", "", "the GPUs of each node, as `MODEL[:N]`")
	flags.StringVarP(&o.InstanceType, "instance-type", "t", "", "a node's size as one `TYPE`, such as 4CPU--16GB")
	flags.StringVar(&o.DiskSize, "disk-size", "", "`GB` of disk for each node")
	flags.StringVar(&o.DiskTier, "disk-tier", "", "the disk's `TIER`: low, medium, high, ultra or best")
	flags.StringVar(&o.NetworkTier, "network-tier", "", "the network's `TIER`: standard or best")
	flags.StringSliceVar(&o.Ports, "ports", nil, "a `PORT` or range to open (repeatable)")
	toggleFlags(cmd, &o.UseSpot, "use-spot", "ask for spot instances", "do not ask for spot instances")
	flags.StringVar(&o.ImageID, "image-id", "", "the `IMAGE` to run in")
	flags.StringArrayVar(&t.envFiles, "env-file", nil, "a `FILE` of NAME=VALUE lines to set (repeatable)")
	flags.StringArrayVar(&t.envs, flagEnv, nil, "set `NAME[=VALUE]`; a bare NAME takes its value from here (repeatable)")
	flags.StringArrayVar(&t.secrets, flagSecret, nil, "like --env, for a `NAME[=VALUE]` that must appear in no log")

	completeFlagWith(cmd, "infra", func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.completeInfra(cmd, nil, prefix)
	})
	completeFlagWith(cmd, "workdir", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
	completeFlagWith(cmd, "env-file", completeFiles)
	completeFlag(cmd, "disk-tier", "low", "medium", "high", "ultra", "best")
	completeFlag(cmd, "network-tier", "standard", "best")
}

// overrides reads the env files and the environment.
func (t *taskFlags) overrides(config []string) (task.Overrides, error) {
	o := t.typed
	o.Config, o.Envs, o.Secrets = config, map[string]string{}, map[string]string{}
	for _, path := range t.envFiles {
		data, err := taskfile.Read(path)
		if err != nil {
			return o, err
		}
		values, err := taskfile.ParseEnvFile(path, data)
		if err != nil {
			return o, err
		}
		maps.Copy(o.Envs, values)
	}
	if err := assign(o.Envs, flagEnv, t.envs); err != nil {
		return o, err
	}
	return o, assign(o.Secrets, flagSecret, t.secrets)
}

// assign sets each NAME=VALUE in vars, and looks each bare NAME up in the environment.
func assign(vars map[string]string, flag string, words []string) error {
	for i, word := range words {
		name, value, found := strings.Cut(word, "=")
		if !found {
			value, found = os.LookupEnv(name)
		}
		shown := name
		if flag == flagSecret && name != strings.ToUpper(name) {
			shown = fmt.Sprintf("number %d", i+1) // most likely a value whose name was left out
		}
		if !found {
			return usagef("--%s %s has no value and is not set in the environment; export it, or write --%[1]s NAME=VALUE", flag, shown)
		}
		// JSON would change such a value in silence.
		if value != strings.ToValidUTF8(value, "") {
			return usagef("the value of --%s %s is not UTF-8 text; encode it, with base64 for example", flag, name)
		}
		vars[name] = value
	}
	return nil
}
