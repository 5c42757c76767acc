package kube

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

var errNoContexts = domain.Errorf(domain.ErrUnavailable, "the server has no Kubernetes context to use; "+
	"make `kubectl config current-context` show one, or list some in kubernetes.allowed_contexts")

func isNoContexts(err error) bool { return errors.Is(err, errNoContexts) }

// settings returns the settings as they are now.
func (p *Provider) settings() (config.KubeSettings, error) {
	settings, err := p.options.Home.ReadKubernetes(filepath.Join(p.options.UserHome, ".sky", "config.yaml"))
	if err != nil {
		return settings, domain.Errorf(domain.ErrInvalid, "%v", err)
	}
	return settings, nil
}

// namespaceSetting is the namespace that the settings give a context, or "". Faulty settings stop a launch, not the care of running pods.
func (p *Provider) namespaceSetting(name string) string {
	settings, _ := p.settings()
	return settings.Context(name).Namespace
}

// allowed returns the contexts that may be used, in the order in which to try them: the named one or, given "", all.
func (p *Provider) allowed(name string) ([]string, config.KubeSettings, error) {
	file, err := p.kubeconfig()
	if err != nil {
		return nil, config.KubeSettings{}, err
	} else if len(file.Contexts) == 0 {
		return nil, config.KubeSettings{}, errNoContexts
	}
	settings, err := p.settings()
	if err != nil {
		return nil, settings, err
	}
	names := settings.Contexts(slices.Collect(maps.Keys(file.Contexts)), file.CurrentContext)
	switch {
	case len(names) == 0:
		return nil, settings, errNoContexts
	case name == "":
		return names, settings, nil
	case slices.Contains(names, name):
		return []string{name}, settings, nil
	case file.Contexts[name] == nil:
		return nil, settings, domain.Errorf(domain.ErrInvalid, "there is no Kubernetes context %.80q; use one of: %s", name, strings.Join(names, ", "))
	}
	return nil, settings, domain.Errorf(domain.ErrInvalid, "the Kubernetes context %s is not allowed; add it to kubernetes.allowed_contexts in %s, or use one of: %s",
		name, p.options.Home.Path("config.yaml"), strings.Join(names, ", "))
}
