package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/aloft-run/aloft/internal/agent/relayd"
)

func relay() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	defer stop()
	// Caught, or a dropped link would end us before our commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return relayd.Serve(ctx, struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
}
