package api

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/rest"
)

// operations describes routes, each given as "GET /path". The route table says who may call them.
type operations map[string]openapi.Operation

// openAPIRoutes serves the description. It is made at the first call, when the plugins' routes are in the table too.
func (t table) openAPIRoutes() {
	describe := sync.OnceValues(func() ([]byte, error) { return openapi.Describe(t.described()) })
	t.add("GET "+rest.PathOpenAPI, viewers(nothing), func(c echo.Context) error {
		document, err := describe()
		if err != nil {
			return err
		}
		return c.JSONBlob(http.StatusOK, document)
	})
}

// described lists the routes that have a description. A test holds them to the route table.
func (t table) described() (routes []openapi.Route) {
	add := func(group string, all operations) {
		for _, route := range slices.Sorted(maps.Keys(all)) {
			method, path, _ := strings.Cut(route, " ")
			routes = append(routes, openapi.Route{Method: method, Path: path, Role: t.rules[route].least, Group: group, Operation: all[route]})
		}
	}
	add("Clusters", clusterOperations())
	add("Managed jobs", jobOperations())
	add("Logs", logOperations())
	add("Requests", requestOperations())
	add("Tasks and files", taskOperations())
	add("Sites", siteOperations())
	add("SSH node pools", poolOperations())
	add("Volumes", volumeOperations())
	add("Storage", storageOperations())
	add("Users and tokens", accountOperations())
	add("Workspaces", workspaceOperations())
	add("Dashboard", dashboardOperations())
	add("Server", serverOperations())
	add("SkyPilot's client", skyOperations())
	add("Plugins", t.pluginOperations())
	return routes
}

func (t table) pluginOperations() operations {
	all := operations{"GET " + rest.PathPlugins: openapi.Plain[none, rest.Plugins]("List the plugins, in the order loaded")}
	for _, p := range t.Plugins.Plugins {
		if p.Script != "" {
			all["GET "+scriptPath(p.Name)] = openapi.File[none]("text/javascript", "Get the dashboard script of the plugin "+p.Name)
		}
		for _, r := range p.Routes {
			all[r.Method+" "+r.Path] = openapi.Opaque("A route of the plugin " + p.Name)
		}
	}
	return all
}
