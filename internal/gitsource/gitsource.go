// Package gitsource checks out git repositories on the server.
package gitsource

import (
	"context"
	"errors"
)

type Repo struct {
	URL, Ref, Token, SSHKey string // SSHKey is the key's text
	AllowLocal              bool
	KnownHostsFile          string
}

func Checkout(ctx context.Context, repo Repo, dir string) (commit string, err error) {
	return "", errors.ErrUnsupported
}
