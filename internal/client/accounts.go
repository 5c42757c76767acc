package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/aloft-run/aloft/internal/rest"
)

// once makes a change that is not safe to repeat, so it tries again only if nothing was sent.
func once[T any](ctx context.Context, c *Client, call call) (result T, err error) {
	err = c.retry(ctx, func(target Target) (err error) {
		result, err = exchange[T](ctx, c, target, call)
		if lost, ok := errors.AsType[outage](err); ok {
			if op, _ := errors.AsType[*net.OpError](lost.error); op == nil || op.Op != "dial" {
				return fmt.Errorf("lost the server at %s before it answered (%w); look whether the change was made", target.Endpoint, lost.error)
			}
		}
		return err
	})
	return result, err
}

// attempt makes a call with the target's own credential, and does not wait for a server that is away.
func attempt[T any](ctx context.Context, c *Client, target Target, call call) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	result, err := exchange[T](ctx, c, target, call)
	if lost, ok := errors.AsType[outage](err); ok {
		err = fmt.Errorf("cannot reach the server at %s: %w; check the endpoint, and that it is running", target.Endpoint, lost.error)
	}
	return result, err
}

// SignIn trades a password for a personal token. With none, it trades an auth proxy's word.
func (c *Client) SignIn(ctx context.Context, password *url.Userinfo, body rest.TokenBody) (rest.NewToken, error) {
	return attempt[rest.NewToken](ctx, c, Target{Endpoint: c.Configured(), password: password}, post(rest.PathSignIn, body))
}

// SignOut revokes a personal token.
func (c *Client) SignOut(ctx context.Context, token string) error {
	_, err := attempt[rest.Message](ctx, c, Target{Endpoint: c.Configured(), Token: token}, post(rest.PathSignOut, struct{}{}))
	return err
}

// Identify says whom the target's token stands for.
func (c *Client) Identify(ctx context.Context, target Target) (rest.Caller, error) {
	return attempt[rest.Caller](ctx, c, target, get(rest.PathUsers+"/role", nil))
}

// Caller says whom the server takes us for.
func (c *Client) Caller(ctx context.Context) (rest.Caller, error) {
	return do[rest.Caller](ctx, c, get(rest.PathUsers+"/role", nil))
}

// Users lists the people.
func (c *Client) Users(ctx context.Context) ([]rest.Account, error) {
	return do[[]rest.Account](ctx, c, get(rest.PathUsers, nil))
}

// CreateUser adds a person.
func (c *Client) CreateUser(ctx context.Context, body rest.UserCreateBody) error {
	_, err := once[json.RawMessage](ctx, c, post(rest.PathUsers+"/create", body))
	return err
}

// UpdateUser changes a person's role or password.
func (c *Client) UpdateUser(ctx context.Context, body rest.UserUpdateBody) error {
	_, err := once[json.RawMessage](ctx, c, post(rest.PathUsers+"/update", body))
	return err
}

// DeleteUser removes a person.
func (c *Client) DeleteUser(ctx context.Context, id string) error {
	_, err := once[json.RawMessage](ctx, c, post(rest.PathUsers+"/delete", rest.UserDeleteBody{UserID: id}))
	return err
}

// ImportUsers adds all of the people in a CSV file, or none.
func (c *Client) ImportUsers(ctx context.Context, csv string) (rest.UserImport, error) {
	return once[rest.UserImport](ctx, c, post(rest.PathUsers+"/import", rest.UserImportBody{CSVContent: csv}))
}

// ExportUsers returns the people as CSV.
func (c *Client) ExportUsers(ctx context.Context) (rest.UserExport, error) {
	return do[rest.UserExport](ctx, c, get(rest.PathUsers+"/export", nil))
}

// TokenKind is the route of one kind of token.
type TokenKind string

// The kinds of token.
const (
	Personal       TokenKind = rest.PathPersonalTokens
	ServiceAccount TokenKind = rest.PathServiceTokens
)

// Tokens lists the caller's tokens, or for an admin everyone's.
func (c *Client) Tokens(ctx context.Context, kind TokenKind) ([]rest.Token, error) {
	return do[[]rest.Token](ctx, c, get(string(kind), nil))
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, kind TokenKind, body rest.TokenBody) (rest.NewToken, error) {
	return once[rest.NewToken](ctx, c, post(string(kind), body))
}

// RotateToken gives a token a new secret.
func (c *Client) RotateToken(ctx context.Context, kind TokenKind, ref rest.TokenRef) (rest.NewToken, error) {
	return once[rest.NewToken](ctx, c, post(string(kind)+"/rotate", ref))
}

// RevokeToken ends a token.
func (c *Client) RevokeToken(ctx context.Context, kind TokenKind, id string) (rest.Message, error) {
	return once[rest.Message](ctx, c, post(string(kind)+"/delete", rest.TokenRef{TokenID: id}))
}

// SetTokenRole changes a service account's role.
func (c *Client) SetTokenRole(ctx context.Context, ref rest.TokenRef) (rest.TokenRole, error) {
	return do[rest.TokenRole](ctx, c, post(rest.PathServiceTokens+"/update-role", ref))
}
