package kube

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Check implements [infra.Provider].
func (p *Provider) Check(context.Context, domain.User) ([]domain.Site, error) { return nil, nil }
