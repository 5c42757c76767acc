package kube

import "github.com/aloft-run/aloft/internal/infra"

// site is one user's view of a context.
type site struct {
	infra.Site
	*Provider
	name string
}
