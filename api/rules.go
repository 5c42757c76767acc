package api

import (
	"cmp"
	"path"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
)

// rule says who may call a route. Every route has one.
type rule struct {
	// least is the least role that may call. Empty lets in callers who are not identified.
	least domain.Role
	about object
	// action is the call's name in the audit log. A call with none is recorded only if it is denied.
	action string
}

// object is the kind of thing that a call names, and that its handler must check. The
// test of the route table tries each such route on someone else's.
type object string

const (
	// nothing is for calls that name nobody's object: they list or make the caller's own, or are for admins.
	nothing     object = "nothing"
	aCluster    object = "cluster"
	aJob        object = "managed job"
	aRequest    object = "request"
	aVolume     object = "volume"
	aWorkerPool object = "worker pool"
	aPrompt     object = "prompt"
	aToken      object = "token"
	ownToken    object = "own token" // made for the caller, or the one that they call with
	aUser       object = "user"
	aWorkspace  object = "workspace"
)

var public = rule{about: nothing}

func viewers(about object) rule { return rule{least: domain.RoleViewer, about: about} }
func users(about object) rule   { return rule{least: domain.RoleUser, about: about} }
func admins() rule              { return rule{least: domain.RoleAdmin, about: nothing} }

// as has calls recorded in the audit log.
func (r rule) as(action string) rule {
	r.action = action
	return r
}

// table is the routes, each behind its rule.
type table struct {
	*server
	echo  *echo.Echo
	rules map[string]rule // by "METHOD path"
}

// add serves a route, given as "GET /path" or "GET,POST /path".
func (t table) add(route string, r rule, handler echo.HandlerFunc) {
	methods, path, _ := strings.Cut(route, " ")
	if r.least != "" {
		handler = t.authenticate(t.audited(r.action, t.permit(r, t.extend(handler))))
	}
	for method := range strings.SplitSeq(methods, ",") {
		t.rules[method+" "+path] = r
		t.echo.Add(method, path, handler)
	}
}

// permit applies a route's rule, and the path rules of the settings and the plugins.
func (s *server) permit(r rule, next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		user, request := caller(c), c.Request()
		switch {
		case user.Role.Covers(r.least):
		case r.least == domain.RoleAdmin:
			return domain.Errorf(domain.ErrForbidden, "only admins may do that, and you are a %s; ask one", user.Role)
		default:
			return domain.Errorf(domain.ErrForbidden, "a %s may only read; ask an admin for the role %s", user.Role, r.least)
		}
		for _, spelling := range []string{request.URL.Path, path.Clean(request.URL.Path), request.URL.EscapedPath()} {
			if denial, denied := s.Blocklist.Denial(user.Role, request.Method, spelling); denied {
				return domain.Errorf(domain.ErrForbidden, "this server denies %s %s to the role %s: %s",
					request.Method, denial.Path, user.Role, cmp.Or(denial.Description, "ask an admin"))
			}
		}
		return next(c)
	}
}
