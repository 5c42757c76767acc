package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const callerKey = "caller"

var errNoToken = echo.NewHTTPError(http.StatusUnauthorized,
	"this call needs a valid token; send `Authorization: Bearer TOKEN`, with the token that `aloft api token` prints on the server's machine")

// bearer returns the user whose token the call carries. Nothing else says who calls: not the body, not the address.
func (s *server) bearer(c echo.Context) (domain.User, error) {
	scheme, token, _ := strings.Cut(c.Request().Header.Get(echo.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return domain.User{}, errNoToken
	}
	user, err := s.Store.UserByToken(c.Request().Context(), strings.TrimSpace(token))
	if domain.KindOf(err) == domain.ErrNotFound {
		err = errNoToken
	}
	return user, err
}

func (s *server) requireToken(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		user, err := s.bearer(c)
		if err != nil {
			return err
		}
		c.Set(callerKey, user)
		return next(c)
	}
}

// caller returns the user behind a call that has passed requireToken.
func caller(c echo.Context) domain.User { return c.Get(callerKey).(domain.User) }

// authorize is the one place that decides whether a user may touch what another owns.
func authorize(user, owner domain.User) error {
	if user.ID == owner.ID || user.Role == domain.RoleAdmin {
		return nil
	}
	return domain.Errorf(domain.ErrForbidden, "that belongs to %s; ask them or an admin", owner.Name)
}

// visibleOwner returns whose objects a listing shows; "" is everyone's.
func visibleOwner(user domain.User, allUsers bool) string {
	if allUsers && user.Role == domain.RoleAdmin {
		return ""
	}
	return user.ID
}

// cluster returns the cluster that a read is about, if the user may see it.
func (s *server) cluster(ctx context.Context, user domain.User, ref rest.ClusterRef) (c domain.Cluster, err error) {
	if ref.ClusterHash != "" {
		c, err = s.Store.Cluster(ctx, ref.ClusterHash)
	} else if err = domain.CheckClusterName(ref.ClusterName); err == nil {
		c, err = s.Store.LastCluster(ctx, ref.ClusterName)
	}
	if err != nil {
		return c, err
	}
	return c, authorize(user, c.Owner)
}
