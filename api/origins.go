package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

var crossOrigin = http.NewCrossOriginProtection()

// guardBrowsers keeps other sites' pages from using a browser that can reach the server. A browser adds
// cookies and cached passwords to any call, and a proxy then adds its word, so those prove no intent.
func (s *server) guardBrowsers(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		request, reply := c.Request(), c.Response().Header()
		reply.Set(echo.HeaderXFrameOptions, "DENY")
		reply.Set(echo.HeaderContentSecurityPolicy, "frame-ancestors 'none'")
		if c.Path() == rest.PathLive || c.Path() == rest.PathReady { // a balancer asks by whatever name it has, and anyone may
			return next(c)
		}
		if host := (&url.URL{Host: request.Host}).Hostname(); !s.answersTo(host) {
			return domain.Errorf(domain.ErrForbidden, "this server does not answer to the name %.80q; if that is its name, "+
				"add it to the setting auth.allowed_hosts and restart the server", host)
		}
		if foreign(request) && !s.opensPage(request) {
			return domain.Errorf(domain.ErrForbidden, "the call's Origin is another site, or a browser did not say which; pages of other sites may not call this server")
		}
		return next(c)
	}
}

// answersTo reports whether a name is the server's own. Any other may be a hostile site's, pointed at our address.
func (s *server) answersTo(host string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if _, err := netip.ParseAddr(host); err == nil || host == "" || host == "localhost" {
		return true
	}
	_, parent, _ := strings.Cut(host, ".")
	fits := func(name string) bool { return strings.EqualFold(name, host) || strings.EqualFold(name, "*."+parent) }
	return slices.ContainsFunc(s.Auth.Settings.AllowedHosts, fits) || s.HostNames != nil && slices.ContainsFunc(s.HostNames(), fits)
}

// foreign reports whether another site's page may have made a call.
func foreign(r *http.Request) bool {
	// A GET is held to the same rule as a POST: some open WebSockets, and some of SkyPilot's start work.
	if crossOrigin.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		return true
	}
	// Over plain HTTP a browser sends neither of those headers with a GET, and only the Referer can vouch for it.
	scheme, _, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " ")
	if r.Header.Get("Sec-Fetch-Site") != "" || r.Header.Get(echo.HeaderOrigin) != "" || r.Method != http.MethodGet ||
		!strings.HasPrefix(r.UserAgent(), "Mozilla/") || strings.EqualFold(scheme, "Bearer") {
		return false
	}
	from, err := url.Parse(r.Referer())
	return err != nil || from.Host != r.Host
}

// opensPage reports whether a call only opens something that changes nothing, as after a link or a proxy's sign-in page.
func (s *server) opensPage(r *http.Request) bool {
	path, destination := r.URL.Path, r.Header.Get("Sec-Fetch-Dest")
	within := func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") }
	return r.Method == http.MethodGet && r.Header.Get(echo.HeaderOrigin) == "" && (destination == "" || destination == "document") &&
		(path == "/" || path == "/api/health" || path == signInPath || within(s.TemporalUIPath) || within(rest.PathDashboard) && path != rest.PathSession)
}
