package server

import (
	"context"
	"fmt"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/store"
)

// newAuthenticator applies the settings of signing in, and makes the first admin if they name one.
func newAuthenticator(ctx context.Context, settings config.Settings, first config.InitialAdmin, db *store.Store) (*auth.Authenticator, error) {
	rules, err := settings.Auth.WithEnvironment()
	if err != nil {
		return nil, err
	}
	callers := auth.New(auth.Options{Store: db, Settings: rules, DefaultRole: settings.RBAC.DefaultRole})
	if first.Source != "" {
		if err := callers.SeedAdmin(ctx, first.Value); err != nil {
			return nil, fmt.Errorf("%s: %w", first.Source, err)
		}
	}
	return callers, nil
}
