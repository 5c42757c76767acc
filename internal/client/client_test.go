package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"ALOFT_ENDPOINT", "SKYPILOT_API_SERVER_ENDPOINT", "ALOFT_TOKEN", "SKYPILOT_SERVICE_ACCOUNT_TOKEN"} {
		_ = os.Unsetenv(name)
	}
	m.Run()
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// remote makes a client that has already reached the endpoint in its settings, so no clock runs.
func remote(t *testing.T, endpoint string) *Client {
	home := config.Home(t.TempDir())
	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte("api_server: {endpoint: '"+endpoint+"', service_account_token: sesame}"), 0o600))
	c, err := New(home, Options{})
	require.NoError(t, err)
	c.attached = true
	return c
}

// occupy makes the home look as it does while a server runs at the endpoint.
func occupy(t *testing.T, home config.Home, endpoint string) (release func()) {
	data, err := json.Marshal(config.Server{Endpoint: endpoint, PID: os.Getpid()})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(home.ServerFile(), data, 0o600))
	require.NoError(t, os.WriteFile(home.TokenFile(), []byte("local-token\n"), 0o600))
	lock := flock.New(home.LockFile())
	require.NoError(t, lock.Lock())
	release = func() { _ = lock.Unlock() }
	t.Cleanup(release)
	return release
}

// cut sends data and then drops the connection, as a killed server does.
func cut(w http.ResponseWriter, data []byte) {
	_, _ = w.Write(data)
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

// flaky breaks the first replies in seeded ways.
type flaky struct {
	mu     sync.Mutex
	random *rand.Rand
	breaks int
}

func (f *flaky) reply(w http.ResponseWriter, data []byte) {
	f.mu.Lock()
	f.breaks--
	broken, how, at := f.breaks >= 0, f.random.IntN(6), f.random.IntN(len(data)+1)
	f.mu.Unlock()
	switch {
	case !broken:
		_, _ = w.Write(data)
	case how == 0:
		panic(http.ErrAbortHandler)
	case how == 1:
		w.WriteHeader(http.StatusBadGateway + at%3)
	case how == 2:
		cut(w, data) // every byte, but no clean end
	default:
		cut(w, data[:at])
	}
}

func TestLogsResumeWithNoByteLostOrRepeated(t *testing.T) {
	const tailStart = 1234
	for seed := range uint64(32) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			log := make([]byte, 300_000)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(log)
			f := &flaky{random: rand.New(rand.NewPCG(seed, 1)), breaks: 5}
			c := remote(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
				var body rest.LogsBody
				_ = json.NewDecoder(r.Body).Decode(&body)
				if offset, err := strconv.ParseInt(r.FormValue("offset"), 10, 64); err == nil {
					body.Offset = &offset
				}
				var start int64
				switch {
				case r.URL.Path == "/file": // knows no offsets
					f.reply(w, log)
					return
				case body.Offset != nil && r.URL.Path == "/logs" && (body.ClusterHash != "hash" || body.JobID == nil):
					http.Error(w, "resumed without saying whose log", http.StatusBadRequest)
					return
				case body.Offset != nil:
					start = *body.Offset
				case body.Tail > 0 || r.FormValue("tail") != "":
					start = tailStart
				}
				w.Header().Set(rest.HeaderOffset, fmt.Sprint(start))
				w.Header().Set(rest.HeaderJobID, "7")
				w.Header().Set(rest.HeaderClusterHash, "hash")
				w.Header().Set(rest.HeaderStreamRequestID, "request")
				f.reply(w, log[start:])
			}).URL)

			window, want := Window{Follow: true}, log
			if seed/4%2 == 1 && seed%4 != 3 {
				window.Tail, want = 10, log[tailStart:]
			}
			var got bytes.Buffer
			switch seed % 4 {
			case 0:
				job := Job{Cluster: rest.ClusterRef{ClusterName: "dev"}}
				require.NoError(t, c.JobLog(t.Context(), &job, window, &got))
				require.Equal(t, 7, *job.ID)
			case 1:
				require.NoError(t, c.RequestLog(t.Context(), "request", window, &got))
			case 2:
				require.NoError(t, c.ProvisionLog(t.Context(), rest.ClusterRef{ClusterName: "dev"}, window, &got))
			case 3:
				require.NoError(t, c.Download(t.Context(), "/file", &got))
			}
			require.True(t, bytes.Equal(want, got.Bytes()), "got %d bytes, want %d", got.Len(), len(want))
			require.Equal(t, -1, f.breaks, "only a clean end completes a log")
		})
	}
}

func TestSubmitRepeatsOneKey(t *testing.T) {
	f := &flaky{random: rand.New(rand.NewPCG(1, 2)), breaks: 6}
	seen := make(chan http.Header, 100)
	c := remote(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header
		f.reply(w, []byte("null"))
	}).URL)
	id, err := c.Submit(t.Context(), Launch, rest.LaunchBody{})
	require.NoError(t, err)
	require.Len(t, seen, 7)
	for range 7 {
		header := <-seen
		require.Equal(t, id, header.Get(rest.HeaderIdempotencyKey))
		require.Equal(t, "Bearer sesame", header.Get("Authorization"))
		require.Equal(t, strconv.Itoa(rest.APIVersion), header.Get(rest.HeaderAPIVersion))
		require.NotEmpty(t, header.Get(rest.HeaderVersion))
		require.Empty(t, header.Get(rest.HeaderPrefer))
	}
}

func TestFollowsTheLocalServerToAnotherPort(t *testing.T) {
	t.Setenv("PATH", t.TempDir()) // an attempt to start a server would fail the call
	home := config.Home(t.TempDir())
	var (
		release    atomic.Pointer[func()]
		staleCalls atomic.Int32
	)
	first := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		staleCalls.Add(1)
		(*release.Load())()
		cut(w, []byte("one "))
	})
	second := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(rest.HeaderOffset, r.FormValue("offset"))
		fmt.Fprintf(w, "two from %s with %s", r.FormValue("offset"), r.Header.Get("Authorization"))
	})
	release.Store(new(occupy(t, home, first.URL)))
	var notes []string
	c, err := New(home, Options{Start: true, Notify: func(note string) {
		if notes = append(notes, note); len(notes) == 1 {
			occupy(t, home, second.URL)
		}
	}})
	require.NoError(t, err)
	var got strings.Builder
	require.NoError(t, c.RequestLog(t.Context(), "id", Window{Follow: true}, &got))
	require.Equal(t, "one two from 4 with Bearer local-token", got.String())
	require.EqualValues(t, 1, staleCalls.Load(), "the address of a server whose lock is free got the token")
	require.Len(t, notes, 2)
	require.Contains(t, notes[0], "aloft api start")
}

func TestDiscovery(t *testing.T) {
	home := config.Home(t.TempDir())
	locate := func() Target {
		c, err := New(home, Options{})
		require.NoError(t, err)
		target, err := c.Locate(t.Context())
		require.NoError(t, err)
		return target
	}
	release := occupy(t, home, "http://127.0.0.1:1")
	local := Target{Endpoint: "http://127.0.0.1:1", Token: "local-token", PID: os.Getpid()}
	require.Equal(t, local, locate())

	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte("api_server: {endpoint: 'http://127.0.0.1:2/'}"), 0o600))
	require.Equal(t, Target{Endpoint: "http://127.0.0.1:2"}, locate(), "the home's token is for its own server")
	t.Setenv("SKYPILOT_API_SERVER_ENDPOINT", "http://localhost:1")
	require.Equal(t, local, locate())
	release()
	require.Equal(t, Target{Endpoint: "http://localhost:1"}, locate())

	t.Setenv("ALOFT_ENDPOINT", "http://127.0.0.1:3")
	t.Setenv("SKYPILOT_SERVICE_ACCOUNT_TOKEN", "sky")
	require.Equal(t, Target{Endpoint: "http://127.0.0.1:3", Token: "sky"}, locate())
	t.Setenv("ALOFT_TOKEN", "ours")
	require.Equal(t, "ours", locate().Token)

	t.Setenv("ALOFT_ENDPOINT", "http://me:hunter2@127.0.0.1:3")
	_, err := New(home, Options{})
	require.ErrorContains(t, err, "not a plain URL")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestFirstContactWithADeadEndpointFails(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"closed":      nil,
		"bad gateway": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"hangs up":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"silent": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, handler)
			if handler == nil {
				server.Close() // not in parallel, or another test's server could take the port
			} else {
				t.Parallel()
			}
			c := remote(t, server.URL)
			c.attached = false
			_, err := c.Status(t.Context(), rest.StatusBody{})
			require.ErrorContains(t, err, "cannot reach the server at "+server.URL)
		})
	}
}

func TestErrorsAreExplainedAndNotRetried(t *testing.T) {
	for _, tc := range []struct {
		status     int
		body, want string
		kind       domain.ErrorKind
	}{
		{404, `{"detail": "no such cluster", "type": "ClusterDoesNotExist"}`, "no such cluster", domain.ErrNoCluster},
		{400, `{"error": "version_mismatch", "message": "too old"}`, "too old", ""},
		{401, `{"detail": "x"}`, "refused the token", domain.ErrForbidden},
		{500, `<html>`, "500 Internal Server Error", ""},
		{200, `<html>`, "is an Aloft server", ""},
	} {
		var calls atomic.Int32
		c := remote(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		}).URL)
		_, err := c.Status(t.Context(), rest.StatusBody{})
		require.ErrorContains(t, err, tc.want)
		require.Equal(t, tc.kind, domain.KindOf(err))
		require.EqualValues(t, 1, calls.Load())
	}
}

func TestAMistakenEndpointOfATLSServerIsNamed(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	plain := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Client sent an HTTP request to an HTTPS server.", http.StatusBadRequest)
	})
	for endpoint, want := range map[string]string{
		server.URL: "--ca-file",
		strings.Replace(server.URL, "127.0.0.1", "localhost", 1): "use a name that the certificate has",
		plain.URL: "use https://" + plain.Listener.Addr().String(),
	} {
		_, err := remote(t, endpoint).Status(t.Context(), rest.StatusBody{})
		require.ErrorContains(t, err, want)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestABrokenDestinationEndsTheLog(t *testing.T) {
	c := remote(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "text") }).URL)
	require.EqualError(t, c.RequestLog(t.Context(), "id", Window{}, fullDisk{}), "disk full")
}

func TestAGapInALogIsAnError(t *testing.T) {
	c := remote(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("offset") == "0" {
			cut(w, []byte("abc"))
		}
		w.Header().Set(rest.HeaderOffset, "9")
	}).URL)
	require.ErrorContains(t, c.RequestLog(t.Context(), "id", Window{}, io.Discard), "a part would be missing")
}

func TestUpload(t *testing.T) {
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	// start returns a client whose server drops the first transfers, and the folders at both ends.
	start := func(t *testing.T, breaks int32) (c *Client, source *filesync.Source, from, to string) {
		from, to = t.TempDir(), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(from, "big"), content, 0o644))
		source, err := filesync.Scan(t.Context(), from, filesync.ScanOptions{})
		require.NoError(t, err)
		target := filesync.Target{Dest: to, StateDir: t.TempDir()}
		var transfers atomic.Int32
		return remote(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/upload/plan" {
				tree, _ := filesync.DecodeTree(r.Body)
				want, _ := target.Plan(tree)
				_ = want.Encode(w)
				return
			}
			if n := transfers.Add(1); n <= breaks {
				_, _ = io.CopyN(io.Discard, r.Body, rand.New(rand.NewPCG(uint64(n), 3)).Int64N(int64(len(content))))
				panic(http.ErrAbortHandler)
			}
			tree, want, err := filesync.ReadTransfer(r.Body)
			if err != nil || target.Apply(tree, want, r.Body) != nil {
				panic(http.ErrAbortHandler)
			}
			_ = json.NewEncoder(w).Encode(rest.Uploaded{ID: tree.ID()})
		}).URL), source, from, to
	}

	t.Run("outlasts breaks and then sends only what is missing", func(t *testing.T) {
		c, source, _, to := start(t, 4)
		var sent int64
		upload, err := c.Upload(t.Context(), source, func(n, _ int64) { sent = n })
		require.NoError(t, err)
		require.Equal(t, source.Tree.ID(), upload.ID)
		require.EqualValues(t, len(content), sent)
		got, err := os.ReadFile(filepath.Join(to, "big"))
		require.NoError(t, err)
		require.True(t, bytes.Equal(content, got))

		upload, err = c.Upload(t.Context(), source, func(int64, int64) {})
		require.NoError(t, err)
		require.Zero(t, upload.Sent.Bytes)
	})
	t.Run("a file that went away is not an outage", func(t *testing.T) {
		c, source, from, _ := start(t, 0)
		require.NoError(t, os.Remove(filepath.Join(from, "big")))
		_, err := c.Upload(t.Context(), source, func(int64, int64) {})
		require.ErrorContains(t, err, "big")
		require.NotContains(t, err.Error(), "broke off")
	})
}

func TestTheUserHearsWhyAServerCannotServe(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := remote(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail": "no database"}`, http.StatusServiceUnavailable)
	}).URL)
	var heard string
	c.options.Notify = func(text string) { heard = text; cancel() }
	_, err := c.Submit(ctx, Launch, rest.LaunchBody{})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, "Waiting, since no database.", heard)
}

func TestCancellingEndsTheWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := remote(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }).URL)
	c.attached = false // a change that may have arrived is waited for even at first contact
	c.options.Notify = func(string) { cancel() }
	id, err := c.Submit(ctx, Launch, rest.LaunchBody{})
	require.ErrorIs(t, err, context.Canceled)
	require.NotEmpty(t, id, "the request may exist")
}
