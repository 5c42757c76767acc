package sshpool

import (
	"context"
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

var _ infra.Warden = (*Provider)(nil)

// harmless matches the run options that give a container nothing more of its host. It matches no
// quote or backslash, so that the host splits them into the same words.
var harmless = regexp.MustCompile(`^(?:(?:--init|--read-only|--shm-size[= ]\w+|--ulimit[= ]\w+=[-\d:]+|--net(?:work)?[= ]host|` +
	`(?:-e |--env[= ])\w+=[\w.,:/=+@-]*) )*`)

// Permit implements [infra.Warden].
func (p *Provider) Permit(_ context.Context, _ domain.User, _ string, t *task.Task) error {
	var options strings.Builder
	for word := range strings.FieldsSeq(strings.Join(t.Config.DockerRunOptions, " ")) {
		options.WriteString(word + " ")
	}
	rest, _, _ := strings.Cut(harmless.ReplaceAllString(options.String(), ""), " ")
	name, _, _ := strings.Cut(rest, "=") // a value may be a secret
	if strings.Contains(options.String(), "NVIDIA_VISIBLE_DEVICES") {
		name = "NVIDIA_VISIBLE_DEVICES"
	} else if rest == "" {
		return nil
	}
	return domain.Errorf(domain.ErrForbidden, "only admins may give %.40q in config.docker.run_options, since containers run under the pool's shared login; "+
		"others may give --shm-size, --ulimit, --init, --read-only and --env NAME=VALUE, without quotes", name)
}
