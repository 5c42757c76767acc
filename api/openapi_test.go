package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/plugin"
)

// description is the document that a viewer gets, with its references resolved.
func (l *lab) description() *openapi3.T {
	status, body := l.call("vic", "GET "+rest.PathOpenAPI, "")
	require.Equal(l.t, http.StatusOK, status, body)
	doc, err := openapi3.NewLoader().LoadFromData([]byte(body))
	require.NoError(l.t, err)
	return doc
}

func operationOf(doc *openapi3.T, route string) *openapi3.Operation {
	method, path, _ := strings.Cut(route, " ")
	if item := doc.Paths.Value(openapi.Template(path)); item != nil {
		return item.GetOperation(method)
	}
	return nil
}

// isPage reports whether a route is for browsers, and so no part of the REST API.
func (l *lab) isPage(route string) bool {
	_, path, _ := strings.Cut(route, " ")
	return path == "/" || path == signInPath || strings.HasPrefix(path, l.TemporalUIPath) ||
		strings.HasPrefix(path, rest.PathDashboard) && path != rest.PathSession
}

func TestOpenAPIDescribesTheRouteTable(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(o *Options) {
		o.Plugins.Plugins = []plugin.Plugin{{Name: "notes", Script: "0", Routes: []plugin.Route{
			{Method: http.MethodPut, Path: "/plugins/notes/:note/*", Role: plugin.RoleAdmin, Handler: http.NotFoundHandler()},
		}}}
	})
	require.NoError(t, l.mountPlugins())
	doc := l.description()
	require.NoError(t, doc.Validate(t.Context()))
	require.NotNil(t, doc.Paths.Value("/plugins/notes/{note}/{rest}"))

	for _, route := range slices.Sorted(maps.Keys(l.rules)) {
		o := operationOf(doc, route)
		if l.isPage(route) || !assert.NotNil(t, o, "%s is not described; add a line for it to api/operations.go", route) {
			continue
		}
		role, _ := o.Extensions[openapi.RoleExtension].(string)
		assert.EqualValues(t, l.rules[route].least, role, route)
		assert.Equal(t, role == "", o.Security != nil, "%s: only the public routes need no credential", route)
		assert.NotEmpty(t, o.Summary, route)
	}
	for _, r := range l.described() {
		_, served := l.rules[r.Method+" "+r.Path]
		assert.True(t, served, "%s %s is described, and not served; mend its line in api/operations.go", r.Method, r.Path)
	}
}

// A handler ignores a field that it does not know, and refuses one of the wrong type.
func TestOpenAPIBodiesAreThoseThatHandlersRead(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	doc, tried := l.description(), 0
	for _, route := range slices.Sorted(maps.Keys(l.rules)) {
		o := operationOf(doc, route)
		if o == nil || o.RequestBody == nil || o.RequestBody.Value.GetMediaType("application/json") == nil {
			continue
		}
		for name, field := range o.RequestBody.Value.GetMediaType("application/json").Schema.Value.Properties {
			if field.Value.Type == nil || field.Value.Type.Is("object") {
				continue
			}
			status, body := l.call("ada", parameter.ReplaceAllString(route, "x"), fmt.Sprintf(`{%q: {}}`, name))
			assert.Equal(t, http.StatusBadRequest, status, "%s does not read %s", route, name)
			assert.Contains(t, body, name+`\" cannot be a JSON object`, route)
			tried++
		}
	}
	require.Greater(t, tried, 200)
}

func TestOpenAPIRepliesKeepToTheirSchemas(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	launch, job := l.giveCluster("ada", "dev"), l.giveJob("ada")
	l.giveVolume("ada", "data")
	doc := l.description()
	for _, schema := range doc.Components.Schemas { // so that a field which is not described is caught too
		schema.Value.AdditionalProperties.Has = new(len(schema.Value.AnyOf) > 0)
	}
	dev, managed := `{"cluster_name": "dev"}`, fmt.Sprintf(`{"job_id": %d, "timeout": 0}`, job)
	for _, c := range []struct{ call, body string }{
		{"GET /api/health", ""}, {"GET /livez", ""}, {"GET /api/plugins", ""}, {"GET /limits", ""}, {"GET /sites", ""},
		{"GET /api/status?request_ids=" + launch.ID, ""},
		{"POST /status", "{}"}, {"POST /queue", dev}, {"POST /job_status", dev}, {"POST /download_logs", dev},
		{"POST /cluster_events", `{"cluster_name": "dev", "event_type": "STATUS_CHANGE,DEBUG", "include_timestamps": true}`},
		{"GET /ssh_access?cluster_name=dev", ""}, {"GET /volumes", ""}, {"GET /status_kubernetes", ""},
		{"POST /jobs/queue", "{}"}, {"POST /jobs/queue/v2", "{}"}, {"POST /jobs/events", "{}"}, {"POST /jobs/wait", managed},
		{"POST /jobs/detail", "{}"}, {"POST /cluster_detail", dev}, {"POST /cost_report", "{}"}, {"POST /cost_report/summary", "{}"},
		{"GET /dashboard/session", ""}, {"POST /lint", `{"task": "run: [ls"}`}, {"POST /jobs/cancel", `{"all": true}`},
		{"POST /ssh_node_pools", `{"lab": {"user": "me", "password": "secret", "hosts": ["a.invalid", {"ip": "b.invalid", "port": 2222}]}}`},
		{"GET /ssh_node_pools", ""}, {"GET /ssh_node_pools/hosts", ""},
		{"POST /users/tokens", `{"token_name": "laptop"}`}, {"POST /users/service-account-tokens", `{"token_name": "ci", "expires_in_days": 1}`},
		{"GET /users/tokens", ""}, {"GET /users/service-account-tokens", ""}, {"GET /users", ""}, {"GET /users/role", ""}, {"GET /users/export", ""},
		{"POST /workspaces/create", `{"workspace_name": "w", "config": {"private": true, "slurm": {"allowed_clusters": ["hpc"]}}}`},
		{"POST /workspaces/batch_add_users", `{"workspace_names": ["w", "default"], "user_ids": ["id-bob"]}`},
		{"GET /workspaces/config", ""}, {"GET /audit", ""},
	} {
		route, _, _ := strings.Cut(c.call, "?")
		o := operationOf(doc, route)
		require.NotNil(t, o, route)
		if c.body != "" {
			assert.NoError(t, conforms(o.RequestBody.Value.Content, c.body), "the body of %s", route)
		}
		status, reply := l.call("ada", c.call, c.body, rest.HeaderPrefer, rest.PreferWait)
		if assert.Equal(t, http.StatusOK, status, "%s: %s", route, reply) {
			assert.NotEqual(t, "null", strings.TrimSpace(reply), route)
			assert.NoError(t, conforms(o.Responses.Status(status).Value.Content, reply), route)
		}
	}

	down := operationOf(doc, "POST /down").Responses
	for person, described := range map[string]*openapi3.ResponseRef{"": down.Status(401), "vic": down.Status(403), "bob": down.Default(), "ada": down.Status(200)} {
		_, reply := l.call(person, "POST /down", dev)
		assert.NoError(t, conforms(described.Value.Content, reply), "by %q", person)
	}
	limits := operationOf(doc, "GET /limits").Responses.Status(200).Value.Content
	require.ErrorContains(t, conforms(limits, `{"user_name": "ada"}`), "missing")
}

func conforms(content openapi3.Content, text string) error {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return content.Get("application/json").Schema.Value.VisitJSON(value)
}
