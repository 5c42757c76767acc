package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// sky makes a call as SkyPilot's client does, and returns its request as stored and the reply of /api/get.
func (l *lab) sky(token, call, body string) (domain.Request, string) {
	id := uuid.NewString()
	status, reply := l.call(token, call, body, rest.HeaderAPIVersion, "53", rest.HeaderIdempotencyKey, id)
	require.Equal(l.t, http.StatusOK, status, "%s: %s", call, reply)
	_, reply = l.call(token, "GET /api/get?request_id="+id, "", rest.HeaderAPIVersion, "53")
	return must(l.Store.Request(l.t.Context(), id)), reply
}

func TestOnlyAnOwnerWhoAsksGetsAClustersKey(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	l.giveCluster("vic", "from-before")
	const asking, key = `{"all_users": true, "include_credentials": true}`, "PRIVATE KEY"
	r, reply := l.sky("bob", "POST /status", asking)
	require.Equal(t, 1, strings.Count(reply, "BEGIN OPENSSH "+key))
	require.NotContains(t, string(r.Result), key, "it is never stored")
	_, reply = l.call("ada", "GET /api/get?request_id="+r.ID, "", rest.HeaderAPIVersion, "53")
	require.Contains(t, reply, "stable_ssh_ports")
	require.NotContains(t, reply, key, "an admin may read the request")
	for person, body := range map[string]string{"bob": `{}`, "ada": asking, "eve": asking, "vic": asking} {
		_, reply = l.sky(person, "POST /status", body)
		require.Contains(t, reply, "stable_ssh_ports", person)
		require.NotContains(t, reply, key, person)
	}
}

func TestSkyPilotsClientGetsRefusalsAsFailedRequests(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	for _, c := range []struct{ person, call, body, want string }{
		{"vic", "POST /launch", `{}`, "a viewer may only read"},
		{"eve", "POST /logs", `{"cluster_name": "dev"}`, "belongs to bob"},
		{"bob", "POST /launch", `{"task": "run: ls", "clone_disk_from": "dev"}`, "--clone-disk-from"},
		{"bob", "POST /autostop", `{"cluster_name": "dev", "idle_minutes": 1, "hook": "ls"}`, "config.hooks"},
		{"ada", "POST /ssh_node_pools/nope/deploy", ``, "no SSH node pool"},
		{"bob", "POST /serve/up", `{}`, "no SkyServe"},
		{"bob", "POST /recipes/list", `{}`, "no recipes"},
		{"bob", "POST /hook_logs", `{}`, "docs/skypilot.md"},
	} {
		r, reply := l.sky(c.person, c.call, c.body)
		require.Equal(t, domain.RequestFailed, r.Status, c.call)
		require.Contains(t, reply, c.want)
	}

	// Nobody else does, and a stranger records nothing.
	status, _ := l.call("", "POST /serve/up", "", rest.HeaderAPIVersion, "53")
	require.Equal(t, http.StatusNotFound, status)
	status, _ = l.call("", "POST /launch", "", rest.HeaderAPIVersion, "53")
	require.Equal(t, http.StatusUnauthorized, status)
	for _, headers := range [][]string{nil, {rest.HeaderAPIVersion, "53", "User-Agent", "aloft/1.0"}, {rest.HeaderAPIVersion, "53", "Prefer", "wait"}} {
		status, _ = l.call("vic", "POST /launch", `{}`, headers...)
		require.Equal(t, http.StatusForbidden, status, headers)
	}
}

func TestEveryKindOfErrorIsOneThatSkyPilotsClientHas(t *testing.T) {
	known := strings.Fields(`ValueError RuntimeError OSError NotSupportedError ClusterDoesNotExist ClusterNotUpError RequestCancelled
		ResourcesUnavailableError ResourcesMismatchError PermissionDeniedError InvalidCloudCredentials`)
	for kind := range statusOfKind {
		require.Contains(t, known, string(skyError(&domain.Error{Kind: kind}).Kind))
	}
	require.Equal(t, "see `sky jobs queue`, `aloft jobs events 1` or `aloft login hpc`",
		skyWording("see `aloft jobs queue`, `aloft jobs events 1` or `aloft login hpc`"))
}

func TestSkyPilotsClientCancelsItsOwnRequestsOrEveryones(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	pending := func(owner string) string {
		return must(l.Store.Admit(t.Context(), store.Admission{Request: l.newRequest(owner, domain.RequestCheck)})).ID
	}
	adas, bobs := pending("ada"), pending("bob")
	r, _ := l.sky("eve", "POST /api/cancel", `{"user_id": null}`)
	require.JSONEq(t, `[]`, string(r.Result))
	r, _ = l.sky("ada", "POST /api/cancel", `{"user_id": "fcd1e5cf", "env_vars": {"SKYPILOT_USER_ID": "fcd1e5cf"}}`)
	require.JSONEq(t, `["`+adas+`"]`, string(r.Result))
	r, _ = l.sky("ada", "POST /api/cancel", `{"user_id": null}`)
	require.Contains(t, string(r.Result), bobs)
}

func TestALaunchNamesTheClientsSettingsThatItGoesWithout(t *testing.T) {
	t.Parallel()
	l, id := newLab(t), uuid.NewString()
	status, reply := l.call("bob", "POST /launch", `{"task": "config:\n  slurm:\n    cpu_partition: x", "override_skypilot_config":
		{"slurm": {"cpu_partition": "x", "sbatch_options": {"qos": "high"}}, "aws": {"vpc_name": "y"}}}`, rest.HeaderAPIVersion, "53", rest.HeaderIdempotencyKey, id)
	require.Equal(t, http.StatusOK, status, reply)
	_, log := l.call("bob", "GET /api/stream?follow=false&request_id="+id, "")
	require.Contains(t, log, "does not read slurm.sbatch_options from")
}

func TestAJobsRowSuitsSkyPilotsClient(t *testing.T) {
	rows := must(editEach(json.RawMessage(`[{"accelerators": {"H100": 0.5}, "metadata": null}, {"accelerators": null}, {}]`), skyJob))
	require.JSONEq(t, `[{"accelerators": {"H100": 1}, "metadata": {}}, {"accelerators": null, "metadata": {}}, {"metadata": {}}]`, string(rows))
}

func TestPhasesBecomeASpinnerHoweverTheLogIsCut(t *testing.T) {
	const log = "→ Queued [main]\n$ sbatch\n→ Syncing\n<sky-interactive session=\"1\"/>\n✓ Up\nlast"
	want := control("rich_init", "[bold cyan]Queued (main)[/]") + control("rich_update", "[bold cyan]Queued (main)[/]") +
		control("rich_start", "[bold cyan]Queued (main)[/]") + control("rich_update", "[bold cyan]Syncing[/]") +
		"<sky-interactive session=\"1\"/>\n" + control("rich_exit", "") + "\x1b[32m✓ Up\x1b[0m\nlast\n"
	rapid.Check(t, func(t *rapid.T) {
		out := httptest.NewRecorder()
		s := skyStream{out: out, marked: true}
		for left := log; left != ""; {
			n := rapid.IntRange(1, len(left)).Draw(t, "piece")
			must(s.Write([]byte(left[:n])))
			left = left[n:]
		}
		require.NoError(t, s.finish())
		require.Equal(t, want, out.Body.String())
	})
}

func TestAHeartbeatNeverFallsInsideALine(t *testing.T) {
	out := httptest.NewRecorder()
	s := skyStream{out: out}
	for _, piece := range []string{"half", " a line\n"} {
		must(s.Write([]byte(piece)))
		s.heartbeat()
	}
	require.Equal(t, "half a line\n"+`<sky-payload>"\u003cheartbeat\u003e\u003c/heartbeat\u003e"</sky-payload>`+"\n", out.Body.String())
}
