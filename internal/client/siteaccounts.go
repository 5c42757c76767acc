package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/aloft-run/aloft/internal/rest"
)

func loginPath(site string) string { return rest.PathLogins + "/" + url.PathEscape(site) }

// Logins lists how the user gets into each site that takes personal accounts.
func (c *Client) Logins(ctx context.Context) ([]rest.Login, error) {
	return do[[]rest.Login](ctx, c, get(rest.PathLogins, nil))
}

// SetSiteAccount adds or changes the user's account on a site.
func (c *Client) SetSiteAccount(ctx context.Context, site string, body rest.SiteAccountBody) (rest.Login, error) {
	return do[rest.Login](ctx, c, call{method: http.MethodPut, path: loginPath(site), body: body})
}

// RemoveSiteAccount has the server forget the user's account on a site.
func (c *Client) RemoveSiteAccount(ctx context.Context, site string) error {
	_, err := do[json.RawMessage](ctx, c, call{method: http.MethodDelete, path: loginPath(site)})
	return err
}

// LogOutOfSite drops the user's link to a site.
func (c *Client) LogOutOfSite(ctx context.Context, site string) error {
	_, err := do[json.RawMessage](ctx, c, post(loginPath(site)+"/logout", struct{}{}))
	return err
}
