package temporalserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

const (
	queue = "test"
	// patience bounds waits that normally take a moment.
	patience = 2 * time.Minute
	// victimDirEnv makes the test binary a server, on that folder, for a test to kill.
	victimDirEnv = "TEMPORALSERVER_TEST_VICTIM"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDirEnv); dir != "" {
		if err := runVictim(dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func startServer(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Start(testContext(t), opts)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

// story passes through an activity, a timer and a signal, whose text it returns.
func story(ctx workflow.Context) (string, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: 3 * time.Second})
	timer := workflow.NewTimer(ctx, time.Second)
	if err := workflow.ExecuteActivity(ctx, "step").Get(ctx, nil); err != nil {
		return "", err
	}
	var text string
	workflow.GetSignalChannel(ctx, "finish").Receive(ctx, &text)
	return text, timer.Get(ctx, nil)
}

func newWorker(s *Server, step func()) worker.Worker {
	w := worker.New(s.Client(), queue, worker.Options{})
	w.RegisterWorkflow(story)
	w.RegisterActivityWithOptions(func(context.Context) error { step(); return nil }, activity.RegisterOptions{Name: "step"})
	return w
}

func beginStory(ctx context.Context, s *Server) error {
	_, err := s.Client().ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: "story", TaskQueue: queue,
		TypedSearchAttributes: temporal.NewSearchAttributes(
			temporalconfig.UserKey.ValueSet("u"), temporalconfig.ClusterKey.ValueSet("c"),
			temporalconfig.JobKey.ValueSet("j"), temporalconfig.InfraKey.ValueSet("i")),
	}, story)
	return err
}

func finishStory(t *testing.T, s *Server) {
	t.Helper()
	w := newWorker(s, func() {})
	require.NoError(t, w.Start())
	defer w.Stop()
	ctx := testContext(t)
	require.NoError(t, s.Client().SignalWorkflow(ctx, "story", "", "finish", "the end"))
	var text string
	require.NoError(t, s.Client().GetWorkflow(ctx, "story", "").Get(ctx, &text))
	require.Equal(t, "the end", text)
	requireListed(t, s, "AloftUser='u' AND AloftCluster='c' AND AloftJob='j' AND AloftInfra='i'")
}

func requireListed(t *testing.T, s *Server, query string) {
	t.Helper()
	require.Eventually(t, func() bool {
		reply, err := s.Client().CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		return err == nil && reply.GetCount() > 0
	}, patience, 50*time.Millisecond, query)
}

// runVictim starts the story, says "busy" from inside its activity, and lives
// until it is killed or its parent is gone.
func runVictim(dir string) error {
	s, err := Start(context.Background(), Options{Dir: dir})
	if err != nil {
		return err
	}
	if err := newWorker(s, func() { fmt.Println("busy"); select {} }).Start(); err != nil {
		return err
	}
	if err := beginStory(context.Background(), s); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

type victim struct {
	cmd *exec.Cmd
	out *bufio.Reader
}

func startVictim(t *testing.T, dir string) victim {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(testContext(t), self)
	cmd.Env = append(os.Environ(), victimDirEnv+"="+dir)
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	v := victim{cmd: cmd, out: bufio.NewReader(out)}
	t.Cleanup(v.kill)
	return v
}

func (v victim) awaitBusy(t *testing.T) {
	t.Helper()
	line, err := v.out.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "busy\n", line)
}

func (v victim) kill() {
	_ = v.cmd.Process.Kill()
	_ = v.cmd.Wait()
}

func TestRunsAWorkflowAtOnceInAnAwkwardFolder(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "console") // Temporal itself refuses this one
	parent := t.TempDir()
	dir := filepath.Join(parent, "a b?mode=ro#%41é")
	core, logged := observer.New(zap.InfoLevel)
	s := startServer(t, Options{Dir: dir, Log: zap.New(core)})
	require.NoError(t, beginStory(testContext(t), s))
	finishStory(t, s)
	require.Empty(t, logged.FilterLevelExact(zap.InfoLevel).All())
	require.Empty(t, logged.FilterMessageSnippet("HTTP API").All())

	beside, err := os.ReadDir(parent)
	require.NoError(t, err)
	require.Len(t, beside, 1)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	var names []string
	for _, f := range files {
		info, err := f.Info()
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode(), f.Name())
		names = append(names, f.Name())
	}
	require.Subset(t, names, []string{"temporal.db", "temporal.db-wal", "temporal-visibility.db-wal"})
}

func TestResumesAfterStop(t *testing.T) {
	dir := t.TempDir()
	first := startServer(t, Options{Dir: dir})
	require.NoError(t, beginStory(testContext(t), first))
	first.Stop()
	finishStory(t, startServer(t, Options{Dir: dir}))
}

func TestResumesAfterKillInAMovedFolder(t *testing.T) {
	old, moved := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "moved")
	v := startVictim(t, old)
	v.awaitBusy(t)
	v.kill()
	require.NoError(t, os.Rename(old, moved))
	finishStory(t, startServer(t, Options{Dir: moved}))
}

func TestSurvivesKillDuringFirstBoot(t *testing.T) {
	// Each file appears at another stage: creating the tables, and first use.
	for _, file := range []string{"temporal.db", "temporal-visibility.db", "temporal.db-wal"} {
		t.Run(file, func(t *testing.T) {
			dir := t.TempDir()
			v := startVictim(t, dir)
			require.Eventually(t, func() bool {
				_, err := os.Stat(filepath.Join(dir, file))
				return err == nil
			}, patience, time.Millisecond)
			v.kill()

			s := startServer(t, Options{Dir: dir})
			require.NoError(t, beginStory(testContext(t), s))
			finishStory(t, s)
		})
	}
}

func TestSchedulesFire(t *testing.T) {
	s := startServer(t, Options{Dir: t.TempDir()})
	_, err := s.Client().ScheduleClient().Create(testContext(t), client.ScheduleOptions{
		ID:                 "now",
		Action:             &client.ScheduleWorkflowAction{Workflow: story, TaskQueue: queue},
		TriggerImmediately: true,
	})
	require.NoError(t, err)
	requireListed(t, s, "WorkflowType='story'")
}
