package head

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// maxIdleMinutes is the most that a time.Duration can hold.
const maxIdleMinutes = int(math.MaxInt64 / time.Minute)

// idleClock is the state of autostop. The head's mu guards it.
type idleClock struct {
	setting domain.Autostop
	since   time.Time // of the last activity
	holds   int       // activities in progress, other than jobs
	timer   *time.Timer
	// due is set by the end of a managed job. Autostop then comes at that time, whatever else goes on.
	due time.Time

	visited   []bool    // by rank: whether a user is connected to that node
	lastVisit time.Time // when a user last came or left
}

func (c *idleClock) restart() { c.since = time.Now() }

func (c *idleClock) disarm() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// Hold keeps autostop off until release is called, which restarts the idle time.
// It fails with ErrNotUp if the cluster is ending already.
func (h *Head) Hold() (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closing {
		return nil, h.errClosing()
	}
	h.idle.holds++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.idle.holds--
		h.idle.restart()
		h.advance()
	}, nil
}

// watchIdle releases the cluster if its time is up, and otherwise sets a timer for when it will be.
func (h *Head) watchIdle() {
	c := &h.idle
	c.disarm()
	if c.setting.Enabled && !c.due.IsZero() && len(h.active) == 0 {
		h.releaseIn(time.Until(c.due), "the managed job has ended")
		return
	}
	if !c.setting.Enabled || c.holds > 0 || len(h.active) > 0 && c.setting.WaitFor != domain.WaitForNone {
		return
	}
	since := c.since
	if c.setting.WaitFor == "" || c.setting.WaitFor == domain.WaitForJobsAndSSH {
		if slices.Contains(c.visited, true) {
			return
		}
		if c.lastVisit.After(since) {
			since = c.lastVisit
		}
	}
	limit := time.Duration(min(c.setting.IdleMinutes, maxIdleMinutes)) * time.Minute
	reason := fmt.Sprintf("autostop after %d idle minutes", c.setting.IdleMinutes)
	if c.setting.IdleMinutes == 1 {
		reason = "autostop after 1 idle minute"
	}
	h.releaseIn(limit-time.Since(since), reason)
}

func (h *Head) releaseIn(left time.Duration, reason string) {
	if left > 0 {
		h.idle.timer = time.AfterFunc(left, func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.advance()
		})
		return
	}
	how := domain.ReleaseStop
	if h.idle.setting.Down {
		how = domain.ReleaseDown
	}
	h.close(how, reason, &agentapi.Event{Kind: agentapi.EventReleased, Reason: reason, Down: h.idle.setting.Down})
}
