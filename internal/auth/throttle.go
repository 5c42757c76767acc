package auth

import (
	"maps"
	"net/netip"
	"time"
)

// maxDebts bounds the throttle's memory. When it is full, those who are not in it wait.
const maxDebts = 100_000

// source is where failures come from. With only one field set, it is all that have that name or address.
type source struct {
	name    digest
	address netip.Addr
}

// budget allows a source a burst of failures, and then one for each pause.
type budget struct {
	source
	burst int
	pause time.Duration
}

// budgets lists what a failure counts against. At an address where the name has signed in before,
// only its own failures count, so that guesses from elsewhere cannot lock its owner out.
func (s source) budgets(home bool) []budget {
	own := budget{s, 5, 30 * time.Second}
	if home {
		return []budget{own}
	}
	return []budget{own, {source{name: s.name}, 20, 15 * time.Second}, {source{address: s.address}, 30, 5 * time.Second}}
}

// throttle counts failures. The zero one is ready; it has no lock.
type throttle struct {
	debts map[source]time.Time // when each will have its whole burst again
	swept time.Time
}

// wait returns how long it is until all the budgets allow a failure, in whole seconds.
func (t *throttle) wait(budgets []budget, now time.Time) (wait time.Duration) {
	if now.Sub(t.swept) > time.Minute {
		maps.DeleteFunc(t.debts, func(_ source, until time.Time) bool { return until.Before(now) })
		t.swept = now
	}
	for _, b := range budgets {
		if until, owes := t.debts[b.source]; owes {
			wait = max(wait, until.Sub(now)-time.Duration(b.burst-1)*b.pause)
		} else if len(t.debts) >= maxDebts && len(budgets) > 1 {
			wait = max(wait, time.Minute)
		}
	}
	return (wait + time.Second - 1).Truncate(time.Second)
}

func (t *throttle) spend(budgets []budget, now time.Time) {
	if t.debts == nil {
		t.debts = map[source]time.Time{}
	}
	for _, b := range budgets {
		t.debts[b.source] = now.Add(max(0, t.debts[b.source].Sub(now)) + b.pause)
	}
}

func (t *throttle) refund(budgets []budget) {
	for _, b := range budgets {
		if until, owes := t.debts[b.source]; owes {
			t.debts[b.source] = until.Add(-b.pause)
		}
	}
}
