package api

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// explainEvery is how often the workers are looked at for someone who follows a request.
const explainEvery = 2 * time.Second

// identifyCall gives every call an id. A request that it makes takes that, so an idempotency key decides it.
func identifyCall(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		id, err := uuid.Parse(c.Request().Header.Get(rest.HeaderIdempotencyKey))
		if err != nil {
			id = uuid.New()
		}
		c.Response().Header().Set(rest.HeaderCallID, id.String())
		return next(c)
	}
}

func callID(c echo.Context) string { return c.Response().Header().Get(rest.HeaderCallID) }

// explainWait writes in a request's log whatever keeps the workers from it, until it or the context ends.
func (s *server) explainWait(ctx context.Context, id string) {
	tick := time.NewTicker(explainEvery)
	defer tick.Stop()
	for told := ""; ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		work, err := s.Health.Work(ctx, s.Store)
		if err != nil || work.Problem == told {
			continue
		}
		if work.Problem == "" {
			told = ""
			continue
		}
		if r, err := s.Store.Request(ctx, id); err != nil || work.Slow && r.Status != domain.RequestPending {
			continue
		}
		if s.Store.TellOnce(ctx, id, rest.MarkWarning+"Waiting: "+work.Problem+". The request is recorded, and goes on once that is mended.\n") == nil {
			told = work.Problem
		}
	}
}
