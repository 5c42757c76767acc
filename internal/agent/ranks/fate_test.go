package ranks

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestSIGTERMThatFollowsAnExit(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		oneMachine, told bool
		code             int
		after            time.Duration
		want             domain.EndCause
	}{
		"a clean exit, as a scheduler goes through its steps": {after: 200 * ms, want: domain.CauseTerminated},
		"a clean exit, long before":                           {after: 300 * ms},
		"a death by SIGKILL":                                  {code: 137, after: 900 * ms, want: domain.CauseTerminated},
		"a death by SIGTERM, with no scheduler":               {oneMachine: true, code: 143, after: 900 * ms, want: domain.CauseTerminated},
		"a clean exit is not held up with no scheduler":       {oneMachine: true, after: 5 * ms},
		"nor is one that the agent asked for":                 {told: true, code: 143, after: 5 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, k := New(agentapi.Config{OneMachine: c.oneMachine}, home.Home{}, nil, func() bool { return false }), new(rank)
				k.told.Store(c.told)
				defer time.AfterFunc(c.after, r.Terminate).Stop()
				r.awaitSignal(k, c.code, agentapi.RankSpec{Attempt: new(agentapi.AttemptID)}, 0)
				require.Equal(t, c.want, r.fate())
			})
		})
	}
}
