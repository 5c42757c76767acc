package api

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/labstack/echo/v4"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// maxAuditText is how much of an entry's object, and of its detail, is kept.
	maxAuditText      = 1000
	defaultAuditLimit = 100
)

// trail is what one call will leave in the audit log. Its handler adds to it.
type trail struct {
	mu               sync.Mutex
	objects, details []string
	// write makes the entry, unless it has been made. An error of nil means that the call was accepted.
	write func(failure error)
}

type trailKey struct{}

func trailOf(ctx context.Context) *trail {
	if t, ok := ctx.Value(trailKey{}).(*trail); ok {
		return t
	}
	return &trail{write: func(error) {}}
}

// noteObject tells the audit log what a call is about, as in "cluster dev".
func noteObject(ctx context.Context, format string, args ...any) {
	t := trailOf(ctx)
	t.note(&t.objects, fmt.Sprintf(format, args...))
}

// noteDetail tells it more, as in "role admin". That must hold no secret.
func noteDetail(ctx context.Context, format string, args ...any) {
	t := trailOf(ctx)
	t.note(&t.details, fmt.Sprintf(format, args...))
}

func (t *trail) note(list *[]string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(*list) < maxAuditText && !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

// noteOutcome makes the entry now, for a call that goes on for long or that refuses in a way of its own.
func noteOutcome(ctx context.Context, failure error) { trailOf(ctx).write(failure) }

// audited records, before its reply, every call to a route that has an action, and any call that is denied.
func (s *server) audited(action string, next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		t, once := new(trail), new(sync.Once)
		t.write = func(failure error) {
			once.Do(func() {
				if action != "" || domain.KindOf(failure) == domain.ErrForbidden {
					s.record(c, cmp.Or(action, "read"), t, failure)
				}
			})
		}
		c.SetRequest(c.Request().WithContext(context.WithValue(c.Request().Context(), trailKey{}, t)))
		c.Response().Before(func() {
			if status := c.Response().Status; status == http.StatusForbidden {
				t.write(domain.Errorf(domain.ErrForbidden, "denied"))
			} else if status >= http.StatusBadRequest {
				t.write(echo.NewHTTPError(status))
			}
			t.write(nil)
		})
		err := next(c)
		t.write(err)
		return err
	}
}

// record keeps no error's text, which may quote what the caller sent.
func (s *server) record(c echo.Context, action string, t *trail, failure error) {
	t.mu.Lock()
	entry := domain.AuditEntry{
		User: caller(c), Credential: credentialOf(c), Action: action, Outcome: domain.AuditAccepted,
		Object: strings.Join(t.objects, ", "), Detail: strings.Join(t.details, ", "), RequestID: c.Response().Header().Get(rest.HeaderRequestID),
	}
	t.mu.Unlock()
	switch kind := domain.KindOf(failure); {
	case kind == domain.ErrForbidden:
		entry.Outcome, entry.Detail = domain.AuditDenied, strings.TrimPrefix(entry.Detail+", "+c.Request().Method+" "+c.Path(), ", ")
	case failure != nil:
		entry.Outcome, entry.Detail = domain.AuditFailed, strings.Trim(entry.Detail+", "+string(kind), ", ")
	}
	s.audit(c, entry)
}

// audit adds an entry for a call. What the call did stands even if that fails.
func (s *server) audit(c echo.Context, entry domain.AuditEntry) {
	entry.Address, _, _ = net.SplitHostPort(c.Request().RemoteAddr) // empty at worst
	entry.Object, entry.Detail = auditText(entry.Object), auditText(entry.Detail)
	if err := s.Store.Audit(context.WithoutCancel(c.Request().Context()), entry); err != nil {
		s.Log.Error("cannot write to the audit log", zap.String("user", entry.User.Name), zap.String("action", entry.Action),
			zap.String("object", entry.Object), zap.String("outcome", string(entry.Outcome)), zap.Error(err))
	}
}

// auditText makes a caller's text short, and safe to print on one line.
func auditText(text string) string {
	if len(text) > maxAuditText {
		text = strings.ToValidUTF8(text[:maxAuditText], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, text)
}

func (s *server) auditLog(c echo.Context) error {
	limit, badLimit := countParam(c, "limit", defaultAuditLimit)
	before, badBefore := countParam(c, "before", 0)
	since, badSince := countParam(c, "since", 0)
	filter := store.AuditFilter{
		User: c.QueryParam("user"), Action: c.QueryParam("action"), Object: c.QueryParam("object"), Outcome: domain.AuditOutcome(c.QueryParam("outcome")),
		Since: time.Unix(min(since, 1<<40), 0), Before: before, Limit: int(limit),
	}
	switch err := cmp.Or(badLimit, badBefore, badSince); {
	case err != nil:
		return err
	case limit < 1 || limit > maxListed:
		return invalid("limit is %d; give from 1 to %d, and page through the rest with before", limit, maxListed)
	case !slices.Contains([]domain.AuditOutcome{"", domain.AuditAccepted, domain.AuditDenied, domain.AuditFailed}, filter.Outcome):
		return invalid("outcome is %.40q; write accepted, denied or failed", filter.Outcome)
	}
	entries, err := s.Store.AuditLog(c.Request().Context(), filter)
	if err != nil {
		return err
	}
	rows := make([]rest.AuditEntry, len(entries))
	for i, e := range entries {
		rows[i] = rest.NewAuditEntry(e)
	}
	return c.JSON(http.StatusOK, rows)
}
