package e2e

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// skyClient makes the calls of SkyPilot's client, and reads the replies as strictly as that does.
type skyClient struct {
	w       *harness.World
	version string
}

// skyOutcome is what the client has of one request.
type skyOutcome struct {
	log, value         string
	exception, message string
}

func (s skyClient) call(method, path string, body []byte) harness.Reply {
	s.w.T.Helper()
	reply := s.w.Call(method, path, body, rest.HeaderAPIVersion, s.version, "User-Agent", "python-requests/2.32")
	require.Equal(s.w.T, "53", reply.Header.Get(rest.HeaderAPIVersion), path)
	require.NotEmpty(s.w.T, reply.Header.Get(rest.HeaderVersion), path)
	return reply
}

// replay makes a command's recorded calls, on local nodes in place of Slurm's, with each
// pair of edits applied. It returns what came of the first call to each route.
func (s skyClient) replay(command string, edits ...string) map[string]*skyOutcome {
	t := s.w.T
	t.Helper()
	data, err := os.ReadFile("testdata/sky/" + command + ".jsonl")
	require.NoError(t, err)
	text := strings.NewReplacer(append(edits, "infra: slurm", "infra: local")...).Replace(string(data))
	byRoute, byRecordedID, ids := map[string]*skyOutcome{}, map[string]*skyOutcome{}, map[string]string{}
	for _, line := range lines(text) {
		var call struct {
			Method, Path string
			Body         json.RawMessage
			RequestID    string `json:"request_id"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &call))
		u, err := url.Parse(call.Path)
		require.NoError(t, err)
		switch recorded := u.Query().Get("request_id"); u.Path {
		case "/api/stream":
			reply := s.call(call.Method, strings.Replace(call.Path, recorded, ids[recorded], 1), nil)
			require.Equal(t, ids[recorded], reply.Header.Get(rest.HeaderStreamRequestID))
			byRecordedID[recorded].log = reply.Body
		case "/api/get":
			s.get(ids[recorded], byRecordedID[recorded])
		default:
			reply := s.call(call.Method, call.Path, call.Body)
			require.Equal(t, http.StatusOK, reply.Status, "%s: %s", call.Path, reply.Body)
			outcome := &skyOutcome{log: reply.Body, value: reply.Body}
			byRoute[u.Path], byRecordedID[call.RequestID] = cmp.Or(byRoute[u.Path], outcome), outcome
			ids[call.RequestID] = reply.Header.Get(rest.HeaderRequestID)
		}
	}
	return byRoute
}

// ask makes a call of which there is no recording.
func (s skyClient) ask(path, body string) *skyOutcome {
	s.w.T.Helper()
	reply := s.call(http.MethodPost, path, []byte(body))
	require.Equal(s.w.T, http.StatusOK, reply.Status, reply.Body)
	outcome := &skyOutcome{log: reply.Body}
	s.get(reply.Header.Get(rest.HeaderRequestID), outcome)
	return outcome
}

func (s skyClient) get(id string, into *skyOutcome) {
	t := s.w.T
	t.Helper()
	require.NotEmpty(t, id, "the call made no request")
	reply := s.call(http.MethodGet, "/api/get?request_id="+id, nil)
	body := reply.Body
	if reply.Status != http.StatusOK {
		require.Equal(t, http.StatusInternalServerError, reply.Status, body)
		body = string(strict[struct {
			Detail json.RawMessage `json:"detail"`
		}](t, body, "detail").Detail)
	}
	e := strict[struct {
		ID           string `json:"request_id"`
		Entrypoint   string
		RequestBody  string  `json:"request_body"`
		ReturnValue  string  `json:"return_value"`
		ScheduleType string  `json:"schedule_type"`
		CreatedAt    float64 `json:"created_at"`
		Error        string
	}](t, body, "request_id name entrypoint request_body status created_at user_id return_value error schedule_type")
	require.Equal(t, id, e.ID)
	require.Contains(t, body, `"pid":`)
	require.Contains(t, []string{"long", "short"}, e.ScheduleType)
	require.Nil(t, unpickle(t, e.Entrypoint))
	require.Nil(t, unpickle(t, e.RequestBody))
	if into.value = e.ReturnValue; e.Error == "null" {
		return
	}
	failure := strict[struct{ Type, Message, Object string }](t, e.Error, "type message object")
	object := unpickle(t, failure.Object).(*types.Dict)
	require.Equal(t, failure.Type, object.MustGet("type"))
	require.Equal(t, &types.Tuple{failure.Message}, object.MustGet("args"))
	require.Zero(t, object.MustGet("attributes").(*types.Dict).Len())
	require.Empty(t, object.MustGet("stacktrace"))
	into.exception, into.message = failure.Type, failure.Message
}

func unpickle(t harness.T, encoded string) any {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(t, err)
	value, err := pickle.Loads(string(data))
	require.NoError(t, err)
	return value
}

// strict decodes a JSON object that must have each of the required fields, and none of them null.
func strict[V any](t harness.T, text, required string) (v V) {
	t.Helper()
	var have map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(text), &have), text)
	for field := range strings.FieldsSeq(required) {
		require.NotContains(t, []string{"", "null"}, string(have[field]), "%s in %s", field, text)
	}
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}

// strictRows is like strict for each object of a list.
func strictRows[V any](t harness.T, text, required string) (rows []V) {
	t.Helper()
	var list []json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(text), &list), text)
	for _, row := range list {
		rows = append(rows, strict[V](t, string(row), required))
	}
	return rows
}
