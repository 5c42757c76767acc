package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func (f fixture) deploy(t *testing.T, logins ...domain.HostLogin) error {
	return f.DeployPools(t.Context(), f.admission(domain.RequestPoolUp, "").Request, []domain.Pool{{Name: "lab", Hosts: logins}})
}

func TestARefusedDeployChangesNothing(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	require.NoError(t, f.deploy(t, domain.HostLogin{Address: "a", User: "ann"}, domain.HostLogin{Address: "b"}))
	require.NoError(t, f.SetHostDir(ctx, must(f.Hosts(ctx, "lab"))[0].ID, "/home/ann/.aloft"))
	before := must(f.Hosts(ctx, ""))

	require.ErrorContains(t, f.deploy(t, domain.HostLogin{Address: "c"}, domain.HostLogin{Address: "a", User: "bob"}), "host a: its user or workdir has changed")
	require.Equal(t, before, must(f.Hosts(ctx, "")))

	require.NoError(t, f.deploy(t, domain.HostLogin{Address: "a", User: "ann", Password: "new"}))
	before[1].Leaving = true
	require.Equal(t, before, must(f.Hosts(ctx, "")))
	require.Equal(t, "new", must(f.HostAccess(ctx, before[0].ID)).Password)
}

func TestASeatStaysTakenUntilItsHostConfirms(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	require.NoError(t, f.deploy(t, domain.HostLogin{Address: "a"}))
	a, _ := f.up(t)
	host := func() domain.Host { return must(f.Hosts(ctx, "lab"))[0] }
	choose := func(now Seating) ([]domain.Seat, error) {
		return []domain.Seat{{HostID: now.Hosts[0].ID, CPUs: 1.5}}, nil
	}
	must(f.ClaimSeats(ctx, a, choose))

	_, err := f.CondemnHosts(ctx, domain.Params{})
	require.ErrorContains(t, err, "in use by cluster dev")
	require.False(t, host().Leaving)

	// A purge forgets the cluster without a word from the host.
	require.NoError(t, f.Released(ctx, a.ID, domain.JobCancelled, "purged"))
	require.NoError(t, f.Vacate(ctx, a.ClusterID, domain.ClusterTerminated, "purged"))
	seat := host().Seats[0]
	require.True(t, seat.Held && seat.Released && seat.Abandoned)
	require.Len(t, must(f.CondemnHosts(ctx, domain.Params{})), 1)
	_, err = f.ClaimSeats(ctx, a, choose)
	require.Equal(t, domain.ErrCancelled, domain.KindOf(err), "a late twin")

	require.NoError(t, f.DropSeat(ctx, seat))
	require.Empty(t, host().Seats)
}
