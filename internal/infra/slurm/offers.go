package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

func isNoSites(err error) bool { return errors.Is(err, errNoSites) }

// Offers implements [infra.Provider]. A site that needs a code asks for it only if no other fits.
func (p *Provider) Offers(ctx context.Context, user domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	sites, err := p.named(ctx, user, want.Infra.Region)
	if want.Infra.Provider == "" && isNoSites(err) {
		return nil, nil
	} else if err != nil {
		if want.Infra == (task.Infra{}) {
			progress.Warn(ctx, "Skipping slurm: %v", err)
		}
		return nil, err
	}
	first := ctx
	if len(sites) > 1 {
		first = unattended(ctx)
	}
	answers, errs := sideBySide(sites, func(s *site) ([]domain.Placement, error) { return s.offers(first, t, want) })
	for i, s := range sites {
		if len(sites) > 1 && !slices.Contains(errs, nil) && domain.KindOf(errs[i]) == domain.ErrNeedsLogin {
			answers[i], errs[i] = s.offers(ctx, t, want)
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	offers := slices.Concat(answers...)
	for i, err := range errs {
		// Of a task that names no provider, another provider may take the place unremarked.
		if _, misfit := errors.AsType[misfitError](err); err != nil && !misfit && (len(offers) > 0 || want.Infra.Provider == "") {
			progress.Warn(ctx, "Skipping slurm/%s: %v", sites[i].name, err)
		}
	}
	if len(offers) == 0 {
		return nil, refusal(sites, errs)
	}
	return offers, nil
}

// misfitError says that a site works, but has no place for a task.
type misfitError struct{ error }

func (e misfitError) Unwrap() error { return e.error }

// refusal joins the errors of all sites. A site that has not answered may yet have a place,
// so the result is ErrNeedsLogin if one needs login, or else a passing error if one was out of reach.
func refusal(sites []*site, errs []error) error {
	if len(errs) == 1 {
		return errs[0]
	}
	text, kinds := "no Slurm site will do:", map[domain.ErrorKind]bool{}
	for i, err := range errs {
		text += fmt.Sprintf("\n    %s: %v", sites[i].name, err)
		kinds[domain.KindOf(err)] = true
	}
	switch {
	case kinds[domain.ErrNeedsLogin]:
		return domain.Errorf(domain.ErrNeedsLogin, "%s", text)
	case kinds[""]:
		return errors.New(text)
	}
	return domain.Errorf(domain.ErrUnavailable, "%s", text)
}

func (s *site) offers(ctx context.Context, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	began := time.Now()
	settings, err := s.provider.readSettings()
	if err != nil {
		return nil, err
	}
	d := demand{site: s.name, settings: settings, task: t, want: want}
	if _, _, err := userOptions(settings.Site(s.name, want.Infra.Zone), t); err != nil {
		return nil, err // before any prompt
	}
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	q := inquiry{partitions: d.namedPartitions(), runtime: imageOf(want, s.name) != ""}
	for {
		f, err := c.learn(ctx, q)
		if err != nil {
			return nil, err
		}
		offers, err := d.place(f)
		if err == nil {
			return offers, nil
		} else if !f.at.Before(began) {
			return nil, misfitError{err}
		}
		q.since = began // the site may have changed
	}
}

// imageOf returns the image that a candidate wants on a site, or "".
func imageOf(want task.Resources, site string) string {
	return cmp.Or(want.ImageByRegion[site], want.ImageID)
}

// runtimeFor returns what runs a candidate's image on a site, or "" if it has no image.
func runtimeFor(want task.Resources, site string, set config.SlurmSite, f *facts) (config.ContainerRuntime, error) {
	image, runtime := imageOf(want, site), cmp.Or(set.ContainerRuntime, f.runtime)
	switch {
	case image == "" && len(want.ImageByRegion) > 0:
		return "", domain.Errorf(domain.ErrInvalid, "image_id has no entry for %s; add one, or give one image for all sites", site)
	case image == "":
		return "", nil
	case runtime == config.NoRuntime:
		return "", domain.Errorf(domain.ErrNotSupported, "image_id cannot be used on %s, which has neither Pyxis nor Apptainer or Singularity; "+
			"pass --image-id none or, if only its compute nodes have one, set slurm.cluster_configs.%[1]s.container_runtime", site)
	}
	return runtime, nil
}
