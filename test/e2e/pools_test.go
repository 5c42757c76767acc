package e2e

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// These tests have no SSH host. Those in test/sites run on real ones.

const pools = "/ssh_node_pools"

// deafHost is an address that hangs up on every caller.
func deafHost(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// newKey returns a private key, and a line from the secret part of it.
func newKey(t *testing.T) (key, line string) {
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	key = string(pem.EncodeToMemory(block))
	return key, lines(key)[4]
}

func uploadKey(w *harness.World, name, key string) harness.Reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	require.NoError(w.T, form.WriteField("key_name", name))
	file, err := form.CreateFormFile("key_file", "id")
	require.NoError(w.T, err)
	_, _ = file.Write([]byte(key)) // into memory
	require.NoError(w.T, form.Close())
	return w.Call(http.MethodPost, pools+"/keys", body.Bytes(), "Content-Type", form.FormDataContentType())
}

func requireReply(t *testing.T, reply harness.Reply, status int, text string) {
	t.Helper()
	require.Equal(t, status, reply.Status, reply.Body)
	require.Contains(t, reply.Body, text)
}

func TestPoolRoutes(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "api_server:\n  log_level: debug\n")
	w.StartServer()
	const password = "zq7-hush"
	host := deafHost(t)
	key, keyLine := newKey(t)
	post := func(path string, body any) harness.Reply { return w.Call(http.MethodPost, pools+path, body) }
	remove := func(path string) harness.Reply { return w.Call(http.MethodDelete, pools+path, nil) }

	require.JSONEq(t, `{}`, get(w, pools).Body)
	requireReply(t, post("/deploy", nil), 400, "no SSH node pool is defined")
	require.JSONEq(t, `{"status": "success", "key_path": "~/.sky/ssh_keys/lab"}`, uploadKey(w, "lab", key).Body)
	requireReply(t, uploadKey(w, "../lab", key), 400, "has a path in it")
	requireReply(t, uploadKey(w, "lab", key[:200]), 400, "not an SSH key")
	requireReply(t, uploadKey(w, "big", strings.Repeat("x", 130<<10)), 413, "64 KiB")
	requireReply(t, post("/keys", object{"key_name": "x"}), 400, "key_file is missing")
	require.JSONEq(t, `["lab"]`, get(w, pools+"/keys").Body)

	lab := object{"user": "ada", "identity_file": "~/.sky/ssh_keys/lab", "password": password, "hosts": []any{host, object{"password": password}}}
	requireReply(t, post("", object{"lab": lab}), 200, "entry 2 of hosts: has no ip")
	defined := fmt.Sprintf(`{"lab": {"user": "ada", "identity_file": "~/.sky/ssh_keys/lab", "hosts": [%q]}}`, host)
	require.JSONEq(t, defined, get(w, pools).Body)
	for want, bad := range map[string]object{
		"pool bad: hosts is empty":          {"hosts": []string{}},
		"pool bad: unknown field pasword":   {"hosts": []string{host}, "pasword": password},
		"~/.sky/ssh_keys/no does not exist": {"hosts": []string{host}, "identity_file": "~/.sky/ssh_keys/no"},
		"identity_file holds a key":         {"hosts": []string{host}, "identity_file": key},
	} {
		reply := post("", object{"lab": object{"hosts": []string{host}}, "bad": bad})
		requireReply(t, reply, 400, want)
		require.NotContains(t, reply.Body, password)
		require.NotContains(t, reply.Body, keyLine)
		require.JSONEq(t, defined, get(w, pools).Body, "a refused update changes nothing")
	}
	status := harness.Decode[map[string]string](t, get(w, pools+"/lab/status"))
	require.Equal(t, map[string]string{
		"pool_name": "lab", "context_name": "ssh-lab", "status": "Not Ready", "reason": "not deployed; run `aloft ssh up --infra lab`",
	}, status)
	requireReply(t, get(w, pools+"/nope/status"), 200, "Not Ready")
	requireReply(t, post("/nope/deploy", nil), 404, "there is no SSH node pool")
	requireReply(t, post("/nope/down", nil), 404, "there is no SSH node pool")
	requireReply(t, post("/lab/drain", object{"hosts": []string{host}}), 404, "no deployed host")

	id := uuid.NewString()
	for range 2 {
		started := harness.Decode[map[string]string](t, w.Call(http.MethodPost, pools+"/lab/deploy", nil, "Idempotency-Key", id))
		require.Equal(t, map[string]string{"status": "success", "request_id": id, "message": "SSH node pool deployment started: lab"}, started)
	}
	require.NotEqual(t, 200, get(w, "/api/get?request_id="+id, "Prefer", "wait").Status, "no host could be enrolled")
	require.Contains(t, get(w, "/api/stream?request_id="+id).Body, host)
	requireReply(t, get(w, pools+"/lab/status"), 200, "0 of 1 hosts ready, 1 failed")
	require.JSONEq(t, `["ssh-lab"]`, get(w, "/all_contexts", "Prefer", "wait").Body)
	settings := w.Write(filepath.Join(w.Home, ".sky", "config.yaml"), "ssh: {allowed_node_pools: [other]}")
	require.JSONEq(t, `[]`, get(w, "/all_contexts", "Prefer", "wait").Body)
	w.Write(settings, "")
	require.JSONEq(t, `[]`, postAndWait(w, "/realtime_kubernetes_gpu_availability", object{"is_ssh": true}).Body)
	requireReply(t, remove("/lab"), 409, "aloft ssh down --infra lab")
	requireReply(t, remove("/keys/lab"), 409, "in use by pool lab")

	said := get(w, pools+"/hosts").Body + get(w, "/sites").Body + w.Run("api", "logs", "--server-logs").Stdout
	for _, route := range []string{"/api/get", "/api/stream"} {
		said += get(w, route+"?request_id="+id).Body
	}
	for _, secret := range []string{password, keyLine} {
		require.NotContains(t, said, secret)
		w.RequireInNoFile(secret)
	}

	require.JSONEq(t, `null`, postAndWait(w, pools+"/down", object{"infra": "lab", "cleanup": true}).Body)
	require.JSONEq(t, defined, get(w, pools).Body, "the definition stays")
	for _, path := range []string{"/lab", "/keys/lab"} {
		require.JSONEq(t, `{"status": "success"}`, remove(path).Body)
		require.Equal(t, http.StatusNotFound, remove(path).Status)
	}
}

func TestPoolCommands(t *testing.T) {
	w := newWorld(t)
	host := deafHost(t)
	states := func(pool string) (list []domain.HostState) {
		for _, h := range harness.JSON[[]rest.Pool](w, "ssh", "status", pool)[0].Hosts {
			list = append(list, h.State)
		}
		return list
	}

	w.Write("pools.yaml", fmt.Sprintf("sent:\n  identity_file: id\n  hosts:\n  - %s\n  - user: ada\n", host))
	require.Contains(t, w.Exits(1, "ssh", "up", "-f", "pools.yaml").Stderr, "pools.yaml:2: pool sent: identity_file id does not exist")
	key, keyLine := newKey(t)
	w.Write("id", key)
	require.Contains(t, w.Exits(1, "ssh", "up", "-f", "pools.yaml", "--infra", "other").Stderr, "has no pool other; it has sent")
	w.Exits(2, "ssh", "down", "--infra", "")
	w.Exits(2, "ssh", "down", "--host", host)
	require.False(t, w.ServerRunning(), "none of that needed a server")
	require.Equal(t, "No SSH node pools.\n", w.Run("ssh", "status").Stdout)

	own := w.Write(filepath.Join(w.Home, ".sky", "ssh_node_pools.yaml"), "own:\n  host: [x]\n")
	for _, args := range [][]string{{"ssh", "up"}, {"ssh", "up", "-f", "pools.yaml"}} {
		require.Contains(t, w.Exits(1, args...).Stderr, own+":2: pool own: unknown field host; did you mean hosts?")
	}
	require.JSONEq(t, `[]`, get(w, pools+"/keys").Body, "a refused update leaves no key")
	require.Contains(t, w.Run("ssh", "status").Stderr, "unknown field host")

	text := fmt.Sprintf("own: {hosts: [%q]}\n", host)
	w.Write(own, text)
	swollen := "big:\n  identity_file: id\n  password: &p " + strings.Repeat("<", 1000) + "\n  hosts:\n" // over 1 MB only as JSON
	for i := range 200 {
		swollen += fmt.Sprintf("  - {ip: '127.0.0.1:%d', password: *p}\n", i+1)
	}
	w.Write("big.yaml", swollen)
	require.Contains(t, w.Exits(1, "ssh", "up", "-f", "big.yaml").Stderr, "over the limit of 1 MB")
	require.JSONEq(t, `[]`, get(w, pools+"/keys").Body, "nor does one that is refused after the upload")
	requireReply(t, w.Call(http.MethodPost, pools+"/down", rest.PoolBody{Infra: "ssh/"}), 400, "infra names no pool")

	up := w.Exits(1, "ssh", "up", "-f", "pools.yaml")
	require.Contains(t, up.Stderr, "pools.yaml:5: pool sent, entry 2 of hosts: has no ip")
	require.Contains(t, up.Stderr, host)
	require.Equal(t, []domain.HostState{domain.HostFailed}, states("sent"))
	require.Equal(t, []domain.HostState{rest.HostNotDeployed}, states("ssh/own"), "only the pools of -f are deployed")
	require.Regexp(t, `^\["key-[0-9a-f]{24}"\]`, get(w, pools+"/keys").Body)
	require.Empty(t, w.FilesHolding(w.AloftHome, keyLine))
	after, err := os.ReadFile(own)
	require.NoError(t, err)
	require.Equal(t, text, string(after))
	requireReply(t, w.Call(http.MethodDelete, pools+"/own", nil), 409, "remove it there")

	require.Regexp(t, `(?s)own +\S+ +not deployed.*sent +\S+ +failed.*! sent, host `, w.Run("ssh", "status").Stdout)
	require.Contains(t, w.Run("__complete", "ssh", "down", "--infra", "se").Stdout, "sent\t")
	require.Contains(t, w.Run("__complete", "ssh", "drain", "sent", "").Stdout, host+"\tfailed")
	for _, undo := range []bool{false, true} {
		w.Run("ssh", "drain", "sent", host, fmt.Sprint("--undo=", undo))
		require.Equal(t, !undo, harness.JSON[[]rest.Pool](w, "ssh", "status", "sent")[0].Hosts[0].Drained)
	}
	require.Contains(t, w.Exits(1, "ssh", "drain", "sent", "nope").Stderr, `no deployed host "nope"`)
	require.Contains(t, w.Exits(1, "ssh", "status", "nope").Stderr, `no SSH node pool "nope"`)
	require.Contains(t, w.Exits(255, "ssh", "-c", "dev", "status").Stderr, "does not exist", "with -c, the words are for the node")

	w.Run("api", "logs", strings.TrimSpace(w.Run("ssh", "down", "--async").Stdout))
	require.Equal(t, []domain.HostState{rest.HostNotDeployed}, states("sent"))
	w.Run("ssh", "down")
}
