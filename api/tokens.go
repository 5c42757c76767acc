package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	day = 24 * time.Hour
	// usualLife is that of a sign-in's token, and of an expired one that is rotated, unless the call says.
	usualLife    = 30 * day
	maxTokenDays = 36500
)

func unixOrNull(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.Unix())
}

func (s *server) listTokens(kind domain.TokenKind) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx, creator := c.Request().Context(), caller(c).ID
		if caller(c).Role == domain.RoleAdmin {
			creator = ""
		}
		s.Auth.SaveUses(ctx)
		found, err := s.Store.Tokens(ctx, creator)
		if err != nil {
			return err
		}
		rows := []rest.Token{}
		for _, k := range found {
			row := rest.Token{
				TokenID: k.ID, TokenName: k.Name, Role: k.Role(), CreatorUserHash: k.Creator.ID, CreatorName: k.Creator.Name,
				CreatedAt: k.CreatedAt.Unix(), LastUsedAt: unixOrNull(k.UsedAt), ExpiresAt: unixOrNull(k.ExpiresAt),
			}
			if k.Kind == domain.TokenService {
				row.ServiceAccountUserID, row.ServiceAccountName, row.ServiceAccountRoles = k.Owner.ID, k.Owner.Name, []domain.Role{k.Role()}
			}
			if (k.Kind == domain.TokenService) == (kind == domain.TokenService) {
				rows = append(rows, row)
			}
		}
		return c.JSON(http.StatusOK, rows)
	}
}

// expiry is when a token ends: after the days asked for, or else as usual. It may not outlast the caller's own.
func expiry(c echo.Context, days *float64, usual time.Time) (time.Time, error) {
	ends := usual
	switch {
	case days == nil:
	case *days < 0 || *days > maxTokenDays:
		return ends, invalid("expires_in_days is %v; give up to %d, or 0 for never", *days, maxTokenDays)
	case *days == 0:
		ends = time.Time{}
	default:
		ends = time.Now().Add(time.Duration(*days * float64(day)))
	}
	if own := credential(c).Token.ExpiresAt; !own.IsZero() && (ends.IsZero() || ends.After(own)) {
		return ends, domain.Errorf(domain.ErrForbidden, "a token cannot make one that outlasts it, and yours ends at %s; "+
			"ask for a shorter life, or sign in again for longer", own.UTC().Format(time.RFC3339))
	}
	return ends, nil
}

// withinRole refuses to hand out or touch a role above that of the caller's credential.
func withinRole(c echo.Context, role domain.Role) error {
	if err := domain.CheckRole(role); err != nil {
		return err
	} else if own := caller(c).Role; !own.Covers(role) {
		return domain.Errorf(domain.ErrForbidden, "that token would have the role %s, and you have only %s; ask an admin", role, own)
	}
	return nil
}

var errReadOnly = domain.Errorf(domain.ErrForbidden, "this token is read-only; sign in with `aloft api login` to manage tokens")

func (s *server) createToken(kind domain.TokenKind) func(echo.Context, rest.TokenBody) error {
	return func(c echo.Context, body rest.TokenBody) error {
		if kind == domain.TokenService && !s.Auth.Settings.TakesServiceAccounts() {
			return domain.Errorf(domain.ErrNotSupported, "this server takes no service accounts (auth.service_accounts is false); make a personal token")
		}
		return s.issue(c, body, store.NewToken{Kind: kind, ExpiresAt: credential(c).Token.ExpiresAt})
	}
}

func (s *server) tradeForToken(c echo.Context, body rest.TokenBody) error {
	n := store.NewToken{Kind: domain.TokenPersonal, ExpiresAt: time.Now().Add(usualLife), FreeName: true}
	switch credential(c).Method {
	case auth.ByToken:
		return invalid("this call came with a token, and signing in takes a password or a proxy's word; `aloft tokens create` makes another token")
	case auth.ByPassword:
		n.Kind = domain.TokenLogin
	}
	body.TokenName = cmp.Or(body.TokenName, "login")
	return s.issue(c, body, n)
}

// issue makes the token that a call asks for. n has its kind and its usual expiry.
func (s *server) issue(c echo.Context, body rest.TokenBody, n store.NewToken) (err error) {
	ctx, cred := c.Request().Context(), credential(c)
	n.Name, n.Secret, n.Creator = body.TokenName, auth.NewSecret(), cred.User.ID
	switch {
	case cred.Token.Kind == domain.TokenService:
		return domain.Errorf(domain.ErrForbidden, "a service account cannot make tokens; its creator can")
	case cred.Token.ReadOnly:
		return errReadOnly
	case body.ReadOnly && body.Role != "" && body.Role != domain.RoleViewer:
		return invalid("read_only is the role viewer, and role is %.40q; give only one", body.Role)
	case body.ReadOnly || body.Role == domain.RoleViewer:
		n.Role, n.ReadOnly = domain.RoleViewer, n.Kind != domain.TokenService
	case n.Kind == domain.TokenService && body.Role == "" && cred.User.Role.Covers(s.Auth.DefaultRole):
		n.Role = s.Auth.DefaultRole
	default:
		n.Role = cmp.Or(body.Role, cred.User.Role)
	}
	if err := cmp.Or(domain.CheckTokenName(n.Name), withinRole(c, n.Role)); err != nil {
		return err
	}
	if n.Kind != domain.TokenService && !n.ReadOnly && n.Role != cred.User.Role {
		return invalid("a personal token has your own role or is read-only; for the role %s, make a service account", n.Role)
	}
	if n.ExpiresAt, err = expiry(c, body.ExpiresInDays, n.ExpiresAt); err != nil {
		return err
	}
	k, err := s.Store.AddToken(ctx, n)
	if err != nil {
		return err
	}
	noteToken(c, k)
	return reveal(c, k, n.Secret)
}

func noteToken(c echo.Context, k domain.Token) {
	noteObject(c.Request().Context(), "token %s (%s)", k.Name, k.ID)
	if k.Creator.ID != caller(c).ID {
		noteDetail(c.Request().Context(), "it belongs to %s", k.Creator.Name)
	}
}

// reveal answers with a token's secret, for the only time.
func reveal(c echo.Context, k domain.Token, secret string) error {
	reply := rest.NewToken{
		TokenID: k.ID, TokenName: k.Name, Token: secret, ExpiresAt: unixOrNull(k.ExpiresAt), CreatorUserID: k.Creator.ID, Role: k.Role(),
		Message: "Save this token now: it cannot be shown again.",
	}
	if k.Kind == domain.TokenService {
		reply.ServiceAccountUserID = k.Owner.ID
	}
	ends := "never"
	if !k.ExpiresAt.IsZero() {
		ends = k.ExpiresAt.UTC().Format(time.RFC3339)
	}
	noteDetail(c.Request().Context(), "%s, role %s, expires %s", k.Kind, k.Role(), ends)
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.JSON(http.StatusOK, reply)
}

// token returns one that the caller made, or anyone's for an admin.
func (s *server) token(c echo.Context, id string) (domain.Token, error) {
	k, err := s.Store.Token(c.Request().Context(), id)
	if err != nil {
		return k, err
	}
	noteToken(c, k)
	if user := caller(c); user.Role != domain.RoleAdmin && k.Creator.ID != user.ID {
		return k, domain.Errorf(domain.ErrForbidden, "that token is not yours; only its creator and admins may manage it")
	}
	return k, nil
}

func (s *server) tokenToChange(c echo.Context, id string) (domain.Token, error) {
	if credential(c).Token.ReadOnly {
		return domain.Token{}, errReadOnly
	}
	return s.token(c, id)
}

func (s *server) rotateToken(c echo.Context, body rest.TokenRef) error {
	k, err := s.tokenToChange(c, body.TokenID)
	if err != nil {
		return err
	} else if k.Kind != domain.TokenService && k.Owner.ID != caller(c).ID {
		return domain.Errorf(domain.ErrForbidden, "that token acts as %s, so only they may rotate it; you can revoke it", k.Owner.Name)
	}
	if k.Expired(time.Now()) {
		k.ExpiresAt = time.Now().Add(usualLife)
	}
	if k.ExpiresAt, err = expiry(c, body.ExpiresInDays, k.ExpiresAt); err != nil {
		return err
	}
	secret := auth.NewSecret()
	if err := s.Store.RotateToken(c.Request().Context(), k.ID, secret, k.ExpiresAt); err != nil {
		return err
	}
	return reveal(c, k, secret)
}

func (s *server) revokeToken(c echo.Context, body rest.TokenRef) error {
	k, err := s.tokenToChange(c, body.TokenID)
	if err != nil {
		return err
	}
	return s.revoke(c, k)
}

func (s *server) signOut(c echo.Context) error {
	k := credential(c).Token
	if k.Kind != domain.TokenPersonal && k.Kind != domain.TokenLogin {
		return invalid("only a personal token can sign out, and this call came with none; there is nothing to revoke")
	}
	noteToken(c, k)
	return s.revoke(c, k)
}

func (s *server) revoke(c echo.Context, k domain.Token) error {
	left, err := s.Store.RevokeToken(c.Request().Context(), k.ID)
	if err != nil {
		return err
	}
	message := "Revoked " + k.Name + "."
	if left != "" { // and its links stay, to watch and end that
		message += " Its service account leaves " + left + ", which an admin can end."
	} else if k.Kind == domain.TokenService {
		s.dropLinks(c, k.Owner.ID)
	}
	return c.JSON(http.StatusOK, rest.Message{Message: message})
}

func (s *server) tokenRole(c echo.Context, body rest.TokenRef) error {
	k, err := s.token(c, body.TokenID)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.TokenRole{TokenID: k.ID, ServiceAccountUserID: k.Owner.ID, Roles: []domain.Role{k.Role()}})
}

func (s *server) setTokenRole(c echo.Context, body rest.TokenRef) error {
	k, err := s.tokenToChange(c, body.TokenID)
	if err = cmp.Or(err, withinRole(c, body.Role)); err != nil {
		return err
	} else if k.Kind != domain.TokenService {
		return invalid("%s is a personal token, whose role is its person's; make a new one if it should be read-only", k.Name)
	}
	noteDetail(c.Request().Context(), "role %s, was %s", body.Role, k.Role())
	if err := s.Store.UpdateUser(c.Request().Context(), k.Owner.ID, store.UserChange{Role: body.Role}); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.TokenRole{
		TokenID: k.ID, ServiceAccountUserID: k.Owner.ID, Roles: []domain.Role{body.Role}, NewRole: body.Role,
		Message: "The service account " + k.Name + " now has the role " + string(body.Role) + ".",
	})
}
