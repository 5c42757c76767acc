package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Personal is a [Remote] on whose sites each person may have an account of their own.
type Personal interface {
	// Doors lists the sites that take accounts. It contacts nothing.
	Doors() ([]Door, error)
	// InstallKey adds the key of a user's account to its authorized_keys, unless it is there.
	InstallKey(ctx context.Context, user domain.User, site string) error
	// Logout drops the owner's link to the site or, given "", to every site. Jobs go on.
	Logout(owner, site string)
}

// Door is a site that takes accounts.
type Door struct {
	Kind, Site string
	// Shared says that anyone may use the site's own login, and not only admins.
	Shared bool
}

// Personal returns the provider that has personal accounts.
func (f *Fleet) Personal() (Personal, error) {
	for _, p := range f.providers {
		if personal, ok := p.(Personal); ok {
			return personal, nil
		}
	}
	return nil, domain.Errorf(domain.ErrNotSupported, "this server has no sites that take personal accounts")
}

// Logout drops a person's link to a site or, given "", to every site. It fails only for a caller in another process.
func (f *Fleet) Logout(_ context.Context, owner, site string) error {
	if personal, err := f.Personal(); err == nil {
		personal.Logout(owner, site)
	}
	return nil
}
