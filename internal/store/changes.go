package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Topic names rows that can be watched for changes.
type Topic string

// The topics that span all clusters.
const (
	AllocationsTopic Topic = "allocations" // an allocation has changed state
	WorkTopic        Topic = "work"        // a workflow has something new to read
	AdmissionTopic   Topic = "admission"   // a managed job has begun to wait, or has made room
	SeatsTopic       Topic = "seats"       // a seat on a pool's host has gone
	JobEventsTopic   Topic = "job events"  // a managed task has a new event
)

// LogTopic changes when the log grows, or the request or job that it belongs to changes.
func LogTopic(id domain.LogID) Topic { return Topic(id) }

// hub tells the goroutines of this process about writes: its own, and those that its [listener] hears of.
type hub struct {
	mu       sync.Mutex
	watchers map[Topic]map[chan struct{}]struct{}
	// elsewhere says until when another process is taken to watch a topic.
	elsewhere map[Topic]time.Time
}

// Watch returns a channel that receives after the topic has changed, once for
// any number of changes by any process, until stop is called. It also receives when the
// database is back after an outage. Watch first, then read.
func (s *Store) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	h, ch := s.changes, make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[Topic]map[chan struct{}]struct{}{}
	}
	if h.watchers[topic] == nil {
		h.watchers[topic] = map[chan struct{}]struct{}{}
	}
	h.watchers[topic][ch] = struct{}{}
	return ch, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers[topic], ch)
		if len(h.watchers[topic]) == 0 {
			delete(h.watchers, topic)
		}
	}
}

// Watched reports whether anyone watches the topic. Of another process it learns
// within a moment, and goes on saying so for some seconds after that has stopped.
func (s *Store) Watched(topic Topic) bool {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	return len(s.changes.watchers[topic]) > 0 || time.Now().Before(s.changes.elsewhere[topic])
}

// Await calls done now and after each change of the topic, until it is true or fails. If the database
// cannot be reached at first, that is a failure. A later outage is waited out, so done must bear being called again.
func (s *Store) Await(ctx context.Context, topic Topic, done func() (bool, error)) error {
	changed, stop := s.Watch(topic)
	defer stop()
	for begun := false; ; begun = true {
		var again <-chan time.Time
		ok, err := done()
		if begun && IsUnreachable(err) {
			again = time.After(time.Second)
		} else if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return cmp.Or(err, ctx.Err())
		}
	}
}

func (h *hub) watchedHere() []Topic {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.watchers))
}

func (h *hub) watchedElsewhere(topics []Topic, lasts time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.elsewhere == nil {
		h.elsewhere = map[Topic]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(h.elsewhere, func(_ Topic, until time.Time) bool { return until.Before(now) })
	for _, topic := range topics {
		h.elsewhere[topic] = now.Add(lasts)
	}
}

func (h *hub) publishAll() { h.publish(h.watchedHere()) }

func (h *hub) publish(topics []Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		for ch := range h.watchers[topic] {
			select {
			case ch <- struct{}{}:
			default:
			}
		}
	}
}
