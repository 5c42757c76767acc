package temporalserver

import (
	"context"
	"crypto/sha256"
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
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/temporalclient"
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
	namespace string
	connect   func(...grpc.DialOption) (*grpc.ClientConn, error)

	once    sync.Once // guards the fields below
	handler http.Handler
	conn    *grpc.ClientConn
	err     error
}

// OutsideUI is like [Server.UI] for an outside Temporal, to which it connects at the first request.
// It reaches into no other namespace than Aloft's, whatever else the credentials allow.
func OutsideUI(settings config.Temporal) (handler http.Handler, closeUI func()) {
	u := &webUI{namespace: temporalclient.Namespace(settings), connect: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
		return temporalclient.Connect(settings, append(options, grpc.WithChainUnaryInterceptor(confine(temporalclient.Namespace(settings))))...)
	}}
	return u, u.close
}

// confine lets through the calls that name the namespace, and the few others that the UI needs.
func confine(namespace string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		switch req := req.(type) {
		case *workflowservice.GetSystemInfoRequest, *workflowservice.GetClusterInfoRequest:
			return call(ctx, method, req, reply, conn, opts...)
		case *workflowservice.ListNamespacesRequest:
			ours, err := workflowservice.NewWorkflowServiceClient(conn).DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
			if list, ok := reply.(*workflowservice.ListNamespacesResponse); ok && err == nil {
				list.Namespaces = append(list.Namespaces, ours)
			}
			return err
		case interface{ GetNamespace() string }:
			if req.GetNamespace() == namespace {
				return call(ctx, method, req, reply, conn, opts...)
			}
		}
		return status.Errorf(codes.NotFound, "Aloft shows only the namespace %s", namespace)
	}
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
		DefaultNamespace:      u.namespace,
		DisableNewsFetch:      true,
		BatchActionsDisabled:  true, // the batcher is off
		StartWorkflowDisabled: true, // a workflow needs the rows that the API writes first
	})
	if err != nil {
		return err
	}
	u.conn, err = u.connect(grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxUIReply)))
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
