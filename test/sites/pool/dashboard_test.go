//go:build sites

package pool_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/chromium"
)

func TestAPoolFromTheDashboard(t *testing.T) {
	chromium.Need(t)
	l := newLab(t, "h1", "h2")
	asBefore := l.untouched(l.user, "h1", "h2")
	const card = `[data-key="ssh/lab"]`
	first := l.site.Addr("h1") // no alias, so only the key that is sent gets in
	b := chromium.Open(l.World)
	b.Click("Infrastructure")

	b.Click("Add a pool")
	b.Fill("Name", "lab")
	b.Fill("Hosts", first)
	b.Fill("User", l.user.Name)
	b.Do(chromedp.SetUploadFiles(chromedp.CSS("[name=key_file]"), []string{l.site.SSHKey}))
	b.Click("Save")
	b.See("dialog .phases .good", first+": ", "ssh/lab: 1 of 1 host ready")
	b.Click("Done")

	b.ClickIn(card, "Edit")
	b.Fill("Hosts", first+"\nh2")
	b.Click("Save")
	b.See("dialog .phases .good", "h2: ", "ssh/lab: 2 of 2 hosts ready")
	b.Click("Done")
	b.See(card+` [data-node="h2"]`, "free")

	b.Click("List 2 nodes")
	b.ClickIn(card+` [data-key="h2"]`, "Drain")
	b.See(card+` [data-node="h2"]`, "drained")
	require.Equal(t, domain.HostDrained, l.host("h2").State)

	// A pool in use stays, unless that is forced.
	l.Run(small("launch", "-y", "-c", "dev", "true")...)
	b.See(card+" table", "dev")
	b.ClickIn(card, "Tear down")
	b.See("dialog", "In use by dev")
	b.Click("Tear down")
	b.See("dialog [role=alert]", "dev")
	b.Click("Close")
	require.Len(t, l.hosts(), 2)

	b.ClickIn(card, "Tear down")
	b.Click("Force: take clusters down, move managed jobs, and forget silent hosts")
	b.Click("Tear down")
	b.See("dialog .phases .good", first+": removed", "h2: removed")
	b.Click("Done")
	b.See(card, "Not deployed")
	require.Empty(t, l.hosts())
	asBefore()

	b.ClickIn(card, "Delete")
	b.ClickIn("dialog", "Delete")
	b.Lose(card, "")
}
