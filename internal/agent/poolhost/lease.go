package poolhost

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
)

// leaseTick is how often a lease is looked at. Go's timers stand still while the host sleeps, so none is set for its end.
const leaseTick = 200 * time.Millisecond

// setDeadline writes in place, which works on a full disk, and twice, so that a torn read shows.
func (n node) setDeadline(deadline time.Duration) error {
	f, err := os.OpenFile(n.leasePath(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%20d %20d\n", deadline, deadline)
	return errors.Join(err, f.Close())
}

// deadline is when the lease runs out, by [uptime]. It is 0 if that cannot be read just now.
func (n node) deadline() time.Duration {
	var first, second time.Duration
	data, _ := os.ReadFile(n.leasePath())
	if _, err := fmt.Sscan(string(data), &first, &second); err != nil || first != second {
		return 0
	}
	return first
}

// renew makes a lease that has not run out count from heard.
func (n node) renew(lease, heard time.Duration) error {
	now, deadline := uptime(), n.deadline()
	if renewed := min(heard, now) + lease; now < deadline && deadline < renewed {
		return n.setDeadline(renewed)
	}
	return nil
}

// watchLease closes its channel when the lease has run out, even if reading its file hangs.
func (n node) watchLease(first time.Duration) <-chan struct{} {
	var deadline atomic.Int64
	deadline.Store(int64(first))
	expired := make(chan struct{})
	go func() {
		for range time.Tick(leaseTick) {
			deadline.Store(max(deadline.Load(), int64(n.deadline())))
		}
	}()
	go func() {
		for uptime() < time.Duration(deadline.Load()) {
			time.Sleep(leaseTick)
		}
		close(expired)
	}()
	return expired
}

func (h host) look(look hostapi.Look) (*hostapi.Sight, error) {
	boot, err := bootID()
	if err != nil {
		return nil, err
	}
	sight := &hostapi.Sight{Clock: hostapi.Clock{Boot: boot, Since: uptime()}, Ended: map[string]string{}}
	for _, asked := range look.Nodes {
		n := h.node(asked)
		r, err := n.standing(boot)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			sight.Unknown = append(sight.Unknown, asked.Allocation)
		case err != nil:
			slog.Warn("cannot tell how a node stands", "error", err) // which must not cost the others their renewals
		case r.Ended != "":
			sight.Ended[asked.Allocation] = r.Ended
		case r.Lease > 0 && look.Heard.Boot == boot:
			if err := n.renew(r.Lease, look.Heard.Since); err != nil {
				slog.Warn("cannot renew a lease", "error", err)
			}
		}
	}
	return sight, nil
}
