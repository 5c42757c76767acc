// Package waits has the ways of waiting that the standard library lacks.
package waits

import (
	"context"
	"net"
	"sync"
	"time"
)

// Sleep reports whether d passed before the context ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// For returns when a channel is ready, the limit has passed or the context has ended.
func For(ctx context.Context, ready <-chan struct{}, limit time.Duration) {
	select {
	case <-ready:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// SideBySide asks about every item at once, so that a slow one holds up no other. Its results are in the items' order.
func SideBySide[T, R any](items []T, ask func(T) (R, error)) ([]R, []error) {
	answers, errs := make([]R, len(items)), make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { answers[i], errs[i] = ask(item) })
	}
	all.Wait()
	return answers, errs
}

// All is [SideBySide] for work that has no result.
func All[T any](items []T, do func(T) error) []error {
	_, errs := SideBySide(items, func(item T) (struct{}, error) { return struct{}{}, do(item) })
	return errs
}

// ImpatientConn is a connection that fails when it has moved nothing either way for Limit.
type ImpatientConn struct {
	net.Conn
	Limit time.Duration
}

func (c ImpatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.Limit)) // if that fails, so does what follows
	return c.Conn.Read(p)
}

func (c ImpatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.Limit))
	return c.Conn.Write(p)
}
