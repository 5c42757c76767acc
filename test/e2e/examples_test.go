package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/manual"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){
		"checkpoint.yaml":  checkpointExample,
		"distributed.yaml": distributedExample,
		"group.yaml":       groupExample,
		"hello.yaml":       helloExample,
		"pipeline.yaml":    pipelineExample,
		"plugins":          pluginExamples,
		"sweep.yaml":       sweepExample,
		"worker-pool.yaml": workerPoolExample,
	}
	for _, name := range examplesIn(t, "examples") {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, tests, name, "every example needs a test that runs it")
			tests[name](t)
		})
	}
}

// examplesIn lists a folder of the repository, without hidden files.
func examplesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(filepath.Join(manual.Root(), dir))
	require.NoError(t, err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// inRepository is a world whose commands start where the examples' own comments have them.
func inRepository(t *testing.T) *harness.World {
	w := newWorld(t)
	w.Dir = manual.Root()
	return w
}

var suggestedCommand = regexp.MustCompile(`(?m)^#(?: +|.*: )(aloft .*)$`)

// suggested is the commands that an example's comments give.
func suggested(t *testing.T, example string) (commands []string) {
	text, err := os.ReadFile(filepath.Join(manual.Root(), "examples", example))
	require.NoError(t, err)
	for _, m := range suggestedCommand.FindAllStringSubmatch(string(text), -1) {
		commands = append(commands, m[1])
	}
	require.NotEmpty(t, commands, example)
	return commands
}

// runSuggested runs those commands, and returns the lines that the jobs printed.
func runSuggested(t *testing.T, w *harness.World, example string) []string {
	return printed(w.RunLines(suggested(t, example)...))
}

func helloExample(t *testing.T) {
	require.Subset(t, runSuggested(t, inRepository(t), "hello.yaml"), greetings)
}

var greetings = []string{"Hello from Aloft, on node 0 of 2", "Hello from Aloft, on node 1 of 2"}

func distributedExample(t *testing.T) {
	w := inRepository(t)
	cli := w.Start("jobs", "launch", "-y", "examples/distributed.yaml", "--env", "STEPS=100000")
	cli.Expect("Saved step 10")
	preempt(w, "distributed-1")
	cli.Expect("Attempt 2: node")
	cli.Expect("Saved step") // so both nodes have started
	w.Run("jobs", "cancel", "-y", "1")
	shown := cli.Exits(domain.ExitCancelled).Stdout
	resumed := regexp.MustCompile(`Attempt 2: node 0 starts after step ([1-9]\d*0),`).FindStringSubmatch(shown)
	require.NotNil(t, resumed, shown)
	step, err := strconv.Atoi(resumed[1])
	require.NoError(t, err)
	require.Contains(t, printed(shown), fmt.Sprintf("Attempt 2: node 1 starts after step %d, with the total %d", step, 2*step))

	require.Subset(t, runSuggested(t, w, "distributed.yaml"),
		[]string{"Node 0 finished 20 steps with the total 20", "Node 1 finished 20 steps with the total 40"})
}

func sweepExample(t *testing.T) {
	require.Subset(t, runSuggested(t, inRepository(t), "sweep.yaml"),
		[]string{"Job 0 of 6: lr=0.1 seed=1 loss=0.0001", "Job 5 of 6: lr=0.01 seed=3 loss=4.0113"})
}

func checkpointExample(t *testing.T) {
	w := inRepository(t)
	cli := w.Start("jobs", "launch", "-y", "examples/checkpoint.yaml", "--env", "STEPS=100000")
	cli.Expect("Saved step 10")
	preempt(w, "checkpoint-1")
	cli.Expect("Attempt 2 starts")
	w.Run("jobs", "cancel", "-y", "1")
	first := printed(w.Try("jobs", "logs", "1", "--attempt", "1").Stdout)
	saved := regexp.MustCompile(`^Saved (step \d+)$`).FindStringSubmatch(first[len(first)-1])
	require.NotNil(t, saved, first)
	require.Contains(t, printed(cli.Exits(domain.ExitCancelled).Stdout), "Attempt 2 starts after "+saved[1])

	require.Contains(t, runSuggested(t, w, "checkpoint.yaml"), "Finished 20 steps")
}

func pipelineExample(t *testing.T) {
	shown := runSuggested(t, inRepository(t), "pipeline.yaml")
	require.ElementsMatch(t, []string{"Wrote 100 numbers", "Node 0 has the sum 2550", "Node 1 has the sum 2500"}, shown)
}

func groupExample(t *testing.T) {
	shown := runSuggested(t, inRepository(t), "group.yaml")
	require.Subset(t, shown, []string{"The simulator began at 127.0.0.1", "Round 3 with the simulator at 127.0.0.1"})
}

func workerPoolExample(t *testing.T) {
	w, commands := inRepository(t), suggested(t, "worker-pool.yaml")
	require.Contains(t, printed(w.RunLines(commands[:2]...)), "144")
	require.Contains(t, w.Run("down", "-a", "-y").Stderr, "Skipping squares-worker-1")
	w.RunLines(commands[2:]...)
}
