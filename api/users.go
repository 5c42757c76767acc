package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (s *server) listUsers(c echo.Context) error {
	people, err := s.Store.People(c.Request().Context())
	if err != nil {
		return err
	}
	rows := make([]rest.Account, len(people))
	for i, p := range people {
		rows[i] = rest.Account{
			ID: p.ID, Name: p.Name, Role: p.Role, CreatedAt: p.CreatedAt.Unix(), Local: p.Local,
			HasPassword: p.PasswordHash != "" && (caller(c).Role == domain.RoleAdmin || caller(c).ID == p.ID),
		}
	}
	return c.JSON(http.StatusOK, rows)
}

func whoAmI(c echo.Context) error { return c.JSON(http.StatusOK, callerRow(credential(c))) }

func callerRow(cred auth.Credential) rest.Caller {
	me := rest.Caller{ID: cred.User.ID, Name: cred.User.Name, Role: cred.User.Role, Credential: cred.String(), ExpiresAt: unixOrNull(cred.Token.ExpiresAt)}
	if cred.Token.Kind != domain.TokenLocal {
		me.TokenID, me.ReadOnly = cred.Token.ID, cred.Token.ReadOnly
	}
	return me
}

func (s *server) createUser(c echo.Context, body rest.UserCreateBody) (err error) {
	ctx, person := c.Request().Context(), domain.Account{User: domain.User{Name: body.Username, Role: cmp.Or(body.Role, s.Auth.DefaultRole)}}
	if err := cmp.Or(domain.CheckUserName(person.Name), domain.CheckRole(person.Role)); err != nil {
		return err
	}
	noteObject(ctx, "user %s", person.Name)
	noteDetail(ctx, "role %s", person.Role)
	if body.Password != "" {
		if person.PasswordHash, err = s.Auth.Hash(ctx, body.Password); err != nil {
			return err
		}
	}
	if _, err := s.Store.AddPeople(ctx, person); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, nil)
}

func (s *server) updateUser(c echo.Context, body rest.UserUpdateBody) error {
	ctx, cred := c.Request().Context(), credential(c)
	account, err := s.Store.Account(ctx, body.UserID)
	if err != nil {
		return err
	}
	noteObject(ctx, "user %s", account.Name)
	admin, own := cred.User.Role == domain.RoleAdmin, account.ID == cred.User.ID
	var change store.UserChange
	switch {
	case !admin && !own:
		return domain.Errorf(domain.ErrForbidden, "only admins may change another user; ask one")
	case body.Role == "" && body.Password == "":
		return invalid("there is nothing to change; give a role or a password")
	case body.Role != "" && body.Role != account.Role:
		if !admin {
			return domain.Errorf(domain.ErrForbidden, "only admins may change a role; ask one")
		} else if err := domain.CheckRole(body.Role); err != nil {
			return err
		}
		change.Role = body.Role
		noteDetail(ctx, "role %s, was %s", body.Role, account.Role)
	}
	if body.Password != "" {
		noteDetail(ctx, "new password")
		// Whoever has the token file, or is an admin with no password yet, has no old one to give.
		if exempt := admin && (cred.Token.Kind == domain.TokenLocal || account.PasswordHash == ""); own && !exempt {
			if err := s.checkOldPassword(c, account, body.OldPassword); err != nil {
				return err
			}
		}
		if change.PasswordHash, err = s.Auth.Hash(ctx, body.Password); err != nil {
			return err
		}
		change.KeepToken = cred.Token.ID
	}
	if err := s.Store.UpdateUser(ctx, account.ID, change); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, nil)
}

// checkOldPassword keeps a token, which may be stolen or short-lived, from being turned into a password.
func (s *server) checkOldPassword(c echo.Context, account domain.Account, old string) error {
	switch {
	case account.PasswordHash == "":
		return domain.Errorf(domain.ErrForbidden, "you have no password to change; an admin can give you one")
	case old == "":
		return domain.Errorf(domain.ErrForbidden, "to change your own password, give the present one as old_password")
	}
	_, err := s.Auth.ByPassword(c.Request(), account.Name, old)
	if refused, ok := errors.AsType[*auth.Refusal](err); ok && refused.RetryAfter == 0 {
		return domain.Errorf(domain.ErrForbidden, "the old password is wrong; if it is lost, an admin can set a new one")
	}
	return s.turnAway(c, err)
}

func (s *server) deleteUser(c echo.Context, body rest.UserDeleteBody) error {
	ctx := c.Request().Context()
	account, err := s.Store.Account(ctx, body.UserID)
	if err != nil {
		return err
	}
	noteObject(ctx, "user %s", account.Name)
	tokens, err := s.Store.Tokens(ctx, account.ID)
	if err != nil {
		return err
	}
	if err := s.Store.DeleteUser(ctx, account.ID); err != nil {
		return err
	}
	s.dropLinks(c, account.ID)
	for _, k := range tokens {
		if k.Kind == domain.TokenService {
			s.dropLinks(c, k.Owner.ID)
		}
	}
	return c.JSON(http.StatusOK, nil)
}

// dropLinks ends the connections of an account that is gone.
func (s *server) dropLinks(c echo.Context, owner string) {
	_ = s.Links.Logout(context.WithoutCancel(c.Request().Context()), owner, "") // nobody can use one that stays
}
