//go:build sites

package slurm

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/test/sites/site"
)

// login answers the site's prompt with the user's next code.
func (w *world) login() {
	w.t.Helper()
	person := &linktest.User{Keys: []string{w.Code(w.user) + "\r"}}
	require.NoError(w.t, w.provider.Login(person.Attend(w.ctx), w.owner, "hpc"))
}

func TestEachOwnerHasALoginOfTheirOwn(t *testing.T) {
	ann, bob := sharingWorld(t), newWorld(t)
	worlds := map[string]*world{"ann": ann, "bob": bob}
	options := ann.options()
	options.SSHConfig = func(owner string) string { return filepath.Join(worlds[owner].home, ".slurm", "config") }
	shared := slurm.New(options)
	for name, w := range worlds {
		require.NoError(t, w.provider.Close())
		w.provider, w.owner.ID, w.owner.Name = shared, name, name
		w.hosts(map[string]int{"hpc": site.PortTOTP})
	}

	ann.login()
	_, err := bob.offers("name: any")
	require.Equal(t, domain.ErrNeedsLogin, domain.KindOf(err), "%v", err)
	require.Zero(t, bob.Logins(bob.user))
	bob.login()

	orders := map[*world]*infra.Order{}
	for _, w := range worlds {
		orders[w] = w.launch(`run: 'echo "I am $(id -un)." | tee ~/result'`)
	}
	for w, o := range orders {
		require.Contains(t, w.output(o), "I am "+w.user.Name+".")
		require.Equal(t, o.Handle, w.queue("%A"), "Slurm has the job, and no other, as this user's")
		require.Equal(t, "I am "+w.user.Name+".", w.asUser(`cat .aloft/slurm/*/home/result`))
		require.Equal(t, "test-"+o.ClusterID[:8], w.asUser("ls .aloft/slurm"))
		require.Equal(t, w.user.Name, w.Sh("login", `find "$1/.aloft" -printf '%u\n' | sort -u`, w.user.Home))
	}

	// Ann's session ends. Bob's goes on, and does not stand in for it.
	ann.Sh("login", `kill -KILL $(pgrep --euid "$1" '^sshd')`, ann.user.Name)
	require.Eventually(t, func() bool {
		_, err := ann.site().Observe(ann.ctx, []domain.Allocation{orders[ann].Allocation})
		return domain.KindOf(err) == domain.ErrNeedsLogin
	}, patience, 50*time.Millisecond)
	bob.down(orders[bob])
	bob.awaitEmptyQueue()
	require.Equal(t, "RUNNING", ann.queue("%T"))

	ann.login()
	ann.down(orders[ann])
	require.Equal(t, 2, ann.Logins(ann.user))
	require.Equal(t, 1, bob.Logins(bob.user))
}
