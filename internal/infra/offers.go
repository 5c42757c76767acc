package infra

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

// Offers lists the places that could run a task in a workspace, in the order in which to try them.
// Candidates that fit nowhere are reported as progress, or as the error if all do.
func (f *Fleet) Offers(ctx context.Context, user domain.User, w domain.Workspace, t *task.Task) ([]domain.Placement, error) {
	var offers []domain.Placement
	var misses []string
	var locked error // of a site that might do, if only it could be reached or the user were logged in
	for i, want := range t.Candidates {
		found, err := f.offersFor(ctx, user, w, t, want)
		if isLogin(err) || locked == nil && err != nil && domain.KindOf(err) == "" {
			locked = err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			misses = append(misses, fmt.Sprintf("%s: %v", want, err))
		}
		for _, p := range found {
			p.Candidate, p.Image = i, ImageOn(p.Site, want)
			offers = append(offers, p)
		}
	}
	if len(offers) == 0 && locked != nil {
		return nil, locked
	} else if len(offers) == 0 {
		return nil, domain.Errorf(domain.ErrUnavailable, "no infrastructure fits this task:\n  %s", strings.Join(misses, "\n  "))
	}
	for _, miss := range misses {
		progress.Warn(ctx, "Skipping %s", miss)
	}
	return offers, nil
}

// offersFor asks the provider that a candidate names or, if it names none, the first that has a place for it.
func (f *Fleet) offersFor(ctx context.Context, user domain.User, w domain.Workspace, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	if refusal := Refusal(want); refusal != nil {
		return nil, domain.Errorf(domain.ErrNotSupported, "%s", refusal.Text())
	}
	var kinds []string
	if want.Infra.Provider != "" {
		kinds = append(kinds, want.Infra.Provider)
	}
	providers, err := f.Providers(kinds...)
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, p := range providers {
		if err := f.Permit(ctx, user, domain.Placement{Kind: p.Traits().Kind}, t); err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		if _, err := f.VolumeKeeper(p.Traits().Kind); err != nil && len(t.Volumes) > 0 {
			if len(providers) == 1 {
				return nil, err
			}
			continue
		}
		offers, err := offersWithin(ctx, p, user, w, t, want)
		if len(offers) > 0 || isLogin(err) || err != nil && domain.KindOf(err) == "" {
			return offers, err
		} else if err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	return nil, domain.Errorf(domain.ErrUnavailable, "%s", cmp.Or(strings.Join(reasons, "; "), "no site is set up; run `aloft check`"))
}

// offersWithin asks a provider about only those sites that a workspace allows, so that no other asks for a login.
func offersWithin(ctx context.Context, p Provider, user domain.User, w domain.Workspace, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	kind := p.Traits().Kind
	if err := w.CheckPlace(kind, want.Infra.Region); err != nil {
		return nil, err
	} else if w.Sites(kind) == nil || want.Infra.Region != "" {
		return p.Offers(ctx, user, t, want)
	}
	var offers []domain.Placement
	var reasons []string
	var locked error
	for _, site := range w.Sites(kind) {
		want.Infra.Provider, want.Infra.Region = kind, site
		found, err := p.Offers(ctx, user, t, want)
		if offers = append(offers, found...); len(offers) > 0 {
			ctx = link.WithTerminal(ctx, nil) // one place will do, so the rest are not worth a prompt
		}
		if isLogin(err) || err != nil && domain.KindOf(err) == "" {
			locked = cmp.Or(locked, err)
		} else if err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	switch {
	case len(offers) > 0:
		return offers, nil
	case locked != nil:
		return nil, locked
	}
	return nil, domain.Errorf(domain.ErrUnavailable, "of %s, workspace %s allows only %s: %s", kind, w.Name, domain.Some(w.Sites(kind), ", "), strings.Join(reasons, "; "))
}

// isLogin reports whether err says that the user is not logged in, or could not be.
func isLogin(err error) bool {
	return domain.KindOf(err) == domain.ErrNeedsLogin || domain.KindOf(err) == domain.ErrForbidden
}

// Refusal returns the first reason why Aloft can run a candidate nowhere, or nil.
func Refusal(want task.Resources) *task.Notice {
	notices := want.Notices()
	if i := slices.IndexFunc(notices, func(n task.Notice) bool { return n.Refuse }); i >= 0 {
		return &notices[i]
	}
	return nil
}
