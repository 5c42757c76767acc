package temporalserver

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"
	"github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// UIPath is the URL path at and below which [Server.UI] serves.
const UIPath = "/temporal"

// maxUIReply bounds a reply from Temporal to the UI. A history holds at most 50 MB.
const maxUIReply = 64 << 20

// uiPolicy keeps the page from loading or sending anything off this origin.
// The UI sets styles inline; its one inline script is admitted by hash.
const uiPolicy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; " +
	"font-src 'self' data:; manifest-src data:; object-src 'none'; base-uri 'none'; " +
	"form-action 'self'; frame-ancestors 'self'; script-src 'self'"

// webUI assembles the UI from its parts at the first request. The stock server
// cannot be used: it opens a port, and drops its content security policy under a path.
type webUI struct {
	frontend string
	tls      *tls.Config

	once    sync.Once // guards the fields below
	handler http.Handler
	conn    *grpc.ClientConn
	err     error
}

func (u *webUI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", uiPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "SAMEORIGIN") // the UI shows summaries in frames of its own
	h.Set("Referrer-Policy", "same-origin")

	u.once.Do(func() { u.err = u.build() })
	if u.err != nil {
		http.Error(w, "Temporal's web UI is unavailable: "+u.err.Error(), http.StatusServiceUnavailable)
		return
	}
	// The gateway would hand the caller's Aloft credentials on to Temporal.
	r = r.Clone(r.Context())
	r.Header.Del("Authorization")
	r.Header.Del("Cookie")
	u.handler.ServeHTTP(w, r)
}

func (u *webUI) close() {
	u.once.Do(func() { u.err = errors.New("the server has stopped") })
	if u.conn != nil {
		_ = u.conn.Close() // fails only when closed already
	}
}

func (u *webUI) build() error {
	assets, err := ui.Assets()
	if err != nil {
		return err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return err
	}
	page, err := indexPage(assets)
	if err != nil {
		return err
	}
	settings, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		DefaultNamespace:      temporalconfig.Namespace,
		DisableNewsFetch:      true,
		BatchActionsDisabled:  true, // the batcher is off
		StartWorkflowDisabled: true, // a workflow needs the rows that the API writes first
	})
	if err != nil {
		return err
	}
	u.conn, err = grpc.NewClient("passthrough:///"+u.frontend,
		grpc.WithTransportCredentials(credentials.NewTLS(u.tls)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxUIReply)))
	if err != nil {
		return err
	}

	e := echo.New()
	v1 := e.Group("/api/v1")
	v1.GET("/settings", api.GetSettings(settings))
	v1.GET("/ui-extensions", api.GetUIExtensions(settings, nil))
	v1.GET(api.WorkflowRawHistoryUrl, api.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(u.conn)))
	v1.Any("/*", api.TemporalAPIHandler(settings, nil, u.conn))
	route.SetRenderRoute(e, "/")
	files := echo.WrapHandler(http.FileServerFS(assets))
	e.GET("/_app/*", files)
	e.GET("/favicon.ico", files)
	e.GET("/*", page)

	mux := http.NewServeMux() // also redirects UIPath to UIPath + "/"
	mux.Handle(UIPath+"/", http.StripPrefix(UIPath, e))
	// Browsers send cookies across ports, so a page served by another local user
	// could otherwise end workflows in an admin's name.
	u.handler = http.NewCrossOriginProtection().Handler(mux)
	return nil
}

// indexPage serves the UI's one page, moved under UIPath. The move changes its
// inline script, so the policy that came with the page gives way to ours.
func indexPage(assets fs.FS) (echo.HandlerFunc, error) {
	stock, err := fs.ReadFile(assets, "index.html")
	if err != nil {
		return nil, err
	}
	page := strings.NewReplacer(`base: ""`, `base: "`+UIPath+`"`, `"/_app/`, `"`+UIPath+`/_app/`).Replace(string(stock))
	page = regexp.MustCompile(`<meta http-equiv="content-security-policy"[^>]*>`).ReplaceAllString(page, "")

	policy := uiPolicy
	for _, script := range regexp.MustCompile(`(?s)<script>(.*?)</script>`).FindAllStringSubmatch(page, -1) {
		sum := sha256.Sum256([]byte(script[1]))
		policy += fmt.Sprintf(" 'sha256-%s'", base64.StdEncoding.EncodeToString(sum[:]))
	}
	return func(c echo.Context) error {
		c.Response().Header().Set("Content-Security-Policy", policy)
		return c.HTML(http.StatusOK, page)
	}, nil
}
