package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/plugin"
)

func (t table) pluginRoutes() {
	list := rest.Plugins{Plugins: []rest.Plugin{}}
	for _, p := range t.Plugins.Plugins {
		row := rest.Plugin{Name: p.Name, Version: p.Version, Commit: p.Commit}
		if p.Script != "" {
			row.Script = new(scriptPath(p.Name))
			t.add("GET "+*row.Script, viewers(nothing), func(c echo.Context) error {
				c.Response().Header().Set(echo.HeaderCacheControl, "no-cache")
				return c.Blob(http.StatusOK, "text/javascript; charset=utf-8", []byte(p.Script))
			})
		}
		list.Plugins = append(list.Plugins, row)
	}
	t.add("GET "+rest.PathPlugins, viewers(nothing), func(c echo.Context) error { return c.JSON(http.StatusOK, list) })
}

func scriptPath(name string) string { return rest.PathPlugins + "/" + name + "/extension.js" }

// mountPlugins adds the plugins' own routes to a table that has all of ours.
func (t table) mountPlugins() error {
	owners := map[string]string{}
	for _, p := range t.Plugins.Plugins {
		for _, r := range p.Routes {
			route := r.Method + " " + r.Path
			for _, other := range slices.Sorted(maps.Keys(t.rules)) {
				if owner := owners[other]; clash(route, other, owner == p.Name) {
					whose := "Aloft's route"
					if owner != "" {
						whose = "the plugin " + owner + "'s route"
					}
					return fmt.Errorf("the route %s of the plugin %s clashes with %s %s; give it a path of its own under /plugins/%[2]s/", route, p.Name, whose, other)
				}
			}
			owners[route] = p.Name
			needs := rule{least: domain.Role(r.Role), about: nothing}
			if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, r.Method) {
				needs = needs.as("plugin." + p.Name)
			}
			t.add(route, needs, pluginHandler(r.Handler))
		}
	}
	return nil
}

// clash reports whether one call could match both routes. One plugin's may overlap, as long as one is the more exact.
func clash(a, b string, siblings bool) bool {
	x, y := strings.Split(a, "/"), strings.Split(b, "/") // the first part is the method
	for i := range min(len(x), len(y)) {
		xNamed, yNamed := strings.HasPrefix(x[i], ":"), strings.HasPrefix(y[i], ":")
		switch {
		case x[i] == "*" || y[i] == "*":
			return !siblings || x[i] == y[i]
		case x[i] == y[i], xNamed && yNamed, !siblings && (xNamed || yNamed):
		default:
			return false
		}
	}
	return len(x) == len(y)
}

func pluginHandler(handler http.Handler) echo.HandlerFunc {
	return func(c echo.Context) error {
		request := withCaller(c)
		noteObject(request.Context(), "%s %s", request.Method, request.URL.Path)
		for _, name := range c.ParamNames() {
			request.SetPathValue(name, c.Param(name))
		}
		handler.ServeHTTP(c.Response(), request)
		return nil
	}
}

func withCaller(c echo.Context) *http.Request {
	return c.Request().WithContext(plugin.WithCaller(c.Request().Context(), plugins.User(caller(c))))
}
