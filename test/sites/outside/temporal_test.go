//go:build sites

package outside

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/temporalclient"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func echo(_ workflow.Context, text string) (string, error) { return text, nil }

// working is a client with a worker.
type working struct {
	client.Client
	t     *testing.T
	queue string
}

func dial(t *testing.T, settings config.Temporal, log *zap.Logger) working {
	c, err := temporalclient.Dial(bounded(t), settings, temporalclient.Options{Log: log})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return working{c, t, rand.Text()}
}

func (c working) work() working {
	w := worker.New(c.Client, c.queue, worker.Options{})
	w.RegisterWorkflow(echo)
	require.NoError(c.t, w.Start())
	c.t.Cleanup(w.Stop)
	return c
}

func (c working) runWorkflow() {
	c.t.Helper()
	run, err := c.ExecuteWorkflow(bounded(c.t), client.StartWorkflowOptions{
		TaskQueue: c.queue, WorkflowTaskTimeout: 2 * time.Second, TypedSearchAttributes: temporal.NewSearchAttributes(temporalconfig.UserKey.ValueSet("ada")),
	}, echo, "hello")
	require.NoError(c.t, err)
	var said string
	require.NoError(c.t, run.Get(bounded(c.t), &said))
	require.Equal(c.t, "hello", said)
}

func requireStopsTheStart(t *testing.T, settings config.Temporal, message string) {
	t.Helper()
	_, err := temporalclient.Dial(bounded(t), settings, temporalclient.Options{})
	require.ErrorContains(t, err, message)
}

func apply(t *testing.T, settings config.Temporal) (string, error) {
	var out strings.Builder
	err := temporalclient.Apply(bounded(t), settings, &out)
	return out.String(), err
}

func TestOutsideTemporal(t *testing.T) {
	server := services.StartTemporal(t)
	plain := config.Temporal{Address: server.Address}
	named := func(namespace string) config.Temporal {
		return config.Temporal{Address: server.Address, Namespace: namespace}
	}
	ca := newAuthority(t)

	t.Run("setup makes what the start asks for, and can be run again", func(t *testing.T) {
		requireStopsTheStart(t, plain, "has no namespace \"aloft\" (temporal.namespace); run `aloftd setup`")
		said, err := apply(t, plain)
		require.NoError(t, err)
		require.Contains(t, said, "created the namespace aloft, which keeps histories for 168h")
		require.Contains(t, said, "added the search attributes AloftUser, AloftCluster, AloftJob, AloftInfra")
		dial(t, plain, nil).work().runWorkflow()

		said, err = apply(t, plain)
		require.NoError(t, err)
		require.Equal(t, "Temporal: the namespace aloft is there, and keeps histories for 168h\nTemporal: the search attributes are there\n", said)
	})

	t.Run("setup completes a namespace that is there", func(t *testing.T) {
		server.CLI("operator", "search-attribute", "create", "--name", "AloftJob", "--type", "Keyword")
		requireStopsTheStart(t, named("default"), "lacks the search attributes AloftUser, AloftCluster, AloftInfra; run `aloftd setup`")
		said, err := apply(t, named("default"))
		require.NoError(t, err)
		require.Contains(t, said, "now keeps histories for 168h")
		dial(t, named("default"), nil).work().runWorkflow()
	})

	t.Run("setup neither shortens a retention nor replaces an attribute", func(t *testing.T) {
		server.CLI("operator", "namespace", "create", "--namespace", "theirs", "--retention", "720h")
		server.CLI("operator", "search-attribute", "create", "--namespace", "theirs", "--name", "AloftJob", "--type", "Text")
		said, err := apply(t, named("theirs"))
		require.Contains(t, said, "keeps histories for 720h")
		require.ErrorContains(t, err, "AloftJob of Temporal's namespace \"theirs\" is of type Text")
	})

	t.Run("without an operator's rights, setup gives commands that work", func(t *testing.T) {
		f := startFront(t, server.Address, ca, tls.NoClientCert)
		f.only(func(r *http.Request) bool {
			return !strings.Contains(r.URL.Path, "OperatorService") && !strings.HasSuffix(r.URL.Path, "RegisterNamespace") && !strings.HasSuffix(r.URL.Path, "UpdateNamespace")
		})
		settings := config.Temporal{Address: f.address, Namespace: "tenant", CAFile: ca.file, ServerName: frontName}
		_, err := apply(t, settings)
		require.ErrorContains(t, err, "does not let us create the namespace")
		commands := strings.Split(err.Error(), "\n  temporal ")[1:]
		require.Len(t, commands, 2)
		server.CLI(strings.Fields(strings.Replace(commands[0], "168h", "24h", 1))...)

		said, err := apply(t, settings)
		require.Contains(t, said, "for only 24h, which works")
		require.ErrorContains(t, err, commands[1])
		server.CLI(strings.Fields(commands[1])...)
		require.Eventually(t, func() bool { _, err := apply(t, settings); return err == nil }, harness.Patience, 100*time.Millisecond)
		dial(t, settings, nil).work().runWorkflow()
	})

	t.Run("mutual TLS, with a certificate that is renewed", func(t *testing.T) {
		f, dir := startFront(t, server.Address, ca, tls.RequireAndVerifyClientCert), t.TempDir()
		good := config.Temporal{Address: f.address, CAFile: ca.file, ServerName: frontName}
		good.CertFile, good.KeyFile = save(t, dir, ca.client("first"))
		for _, c := range []struct {
			message string
			spoil   func(*config.Temporal)
		}{
			{"check temporal.cert_file", func(s *config.Temporal) { s.CertFile, s.KeyFile = "", "" }},
			{"check temporal.cert_file", func(s *config.Temporal) {
				s.CertFile, s.KeyFile = save(t, t.TempDir(), newAuthority(t).client("first"))
			}},
			{"check temporal.ca_file", func(s *config.Temporal) { s.CAFile = newAuthority(t).file }},
			{"temporal.server_name", func(s *config.Temporal) { s.ServerName = "" }},
			{"wants TLS", func(s *config.Temporal) { *s = config.Temporal{Address: s.Address} }},
			{"does not speak TLS", func(s *config.Temporal) { s.Address = server.Address }},
		} {
			bad := good
			c.spoil(&bad)
			requireStopsTheStart(t, bad, c.message)
		}

		c := dial(t, good, nil).work()
		c.runWorkflow()
		save(t, dir, ca.client("second"))
		f.CloseClientConnections()
		f.only(func(r *http.Request) bool { return r.TLS.PeerCertificates[0].Subject.CommonName == "second" })
		c.runWorkflow()

		write(t, good.KeyFile, "half written")
		f.CloseClientConnections()
		c.runWorkflow()
	})

	t.Run("an API key that is replaced", func(t *testing.T) {
		f := startFront(t, server.Address, ca, tls.NoClientCert)
		want := func(key string) {
			f.only(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+key })
		}
		settings := config.Temporal{Address: f.address, CAFile: ca.file, ServerName: frontName}
		want("first")
		requireStopsTheStart(t, settings, "set temporal.api_key_file")
		settings.APIKeyFile = write(t, filepath.Join(t.TempDir(), "key"), "mistyped\n")
		requireStopsTheStart(t, settings, "check temporal.api_key_file")

		write(t, settings.APIKeyFile, "first\n")
		c := dial(t, settings, nil).work()
		c.runWorkflow()
		write(t, settings.APIKeyFile, "second\n")
		want("second")
		c.runWorkflow()
	})

	t.Run("the address of a web server is named", func(t *testing.T) {
		web := httptest.NewServer(http.NotFoundHandler())
		defer web.Close()
		requireStopsTheStart(t, config.Temporal{Address: web.Listener.Addr().String()}, "temporal.address")
	})

	t.Run("an outage stops neither a start nor a worker", func(t *testing.T) {
		core, logged := observer.New(zap.InfoLevel)
		early := dial(t, plain, zap.New(core)).work()
		early.runWorkflow()
		server.Kill()
		late := dial(t, plain, nil)
		brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, temporalclient.Await(brief, plain), temporalclient.ErrDown)
		_, err := early.CheckHealth(bounded(t), nil)
		require.Error(t, err)
		require.Eventually(t, func() bool { return logged.FilterMessageSnippet("cannot connect").Len() == 1 }, harness.Patience, 10*time.Millisecond)

		server.Start()
		back := time.Now()
		early.runWorkflow()
		t.Log("a workflow had run this long after Temporal's return:", time.Since(back))
		late.work().runWorkflow()
		require.Equal(t, 1, logged.FilterMessage("connected to Temporal").Len())
	})
}
