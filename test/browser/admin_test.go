package browser

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

// statusAs is what the server answers to a credential.
func statusAs(w *harness.World, authorization string) int {
	return w.Call(http.MethodGet, rest.PathUsers+"/role", nil, "Authorization", authorization).Status
}

// confirm clicks a dialog's button, and waits for the dialog to close.
func confirm(b *chromium.Browser, action string) {
	b.Click(action)
	b.Lose("dialog", "")
}

// takeSecret reads the token that a dialog shows, and closes that.
func takeSecret(b *chromium.Browser) string {
	b.See(".secret code")
	secret := b.Text(".secret code")
	confirm(b, "Done")
	return secret
}

// pickFile puts a file in the dialog's field for one. The content is a script's expression for its bytes.
func pickFile(b *chromium.Browser, content string) {
	b.Until("the field for a file", `const files = new DataTransfer();
		files.items.add(new File([`+content+`], 'users.csv'));
		document.querySelector('dialog input[type=file]').files = files.files; true`)
}

func TestAnAdminsPages(t *testing.T) {
	w := newWorld(t)
	b := chromium.Open(w)
	manageUsers(t, w, b)
	manageWorkspaces(t, w, b)
	manageServiceAccounts(t, w, b)
	readTheAuditLog(t, w, b)
}

func manageUsers(t *testing.T, w *harness.World, b *chromium.Browser) {
	b.Click("Users")
	b.Click("Add user")
	b.Fill("Name", "no:colon")
	b.ExpectRefusal(http.StatusBadRequest, "/users/")
	b.Press(kb.Enter)
	b.See("dialog [role=alert]", "has a colon")
	b.Fill("Name", hostile)
	b.Fill("Password", harness.Password)
	confirm(b, "Add user")
	b.See("main td", hostile)
	require.Equal(t, http.StatusOK, statusAs(w, harness.Basic(hostile, harness.Password)))

	b.Click("Role: " + hostile)
	b.Click("Viewer")
	confirm(b, "Change role")
	b.See("main td", "Viewer")

	b.Click("Password: " + hostile)
	b.Fill("New password", "a new password")
	b.Fill("New password again", "a new passwort")
	b.Click("Set password")
	b.See("dialog [role=alert]", "differ")
	b.Fill("New password again", "a new password")
	confirm(b, "Set password")
	require.Equal(t, http.StatusOK, statusAs(w, harness.Basic(hostile, "a new password")))

	b.Click("Import")
	pickFile(b, `'username,role\nbo,user\ncy,owner\n'`)
	b.Click("Import")
	b.See("dialog [role=alert]", "Nobody was imported", "line 3")
	pickFile(b, `Uint8Array.from('username;role\r\nbo;user\r\nzoë;admin\r\n', (c) => c.charCodeAt(0))`) // as Excel writes it
	confirm(b, "Import")
	b.See("main td", "bo", "zoë")

	b.Click("Delete: bo")
	confirm(b, "Delete user")
	b.Lose("main td [aria-label='Delete: bo']", "")
	b.Click("Export")
	exported := b.Download("users.csv")
	require.Contains(t, exported, "zoë,,admin")
	require.NotContains(t, exported, "\nbo,")

	b.Fill("Search by name", "ZO")
	b.Lose("main td", hostile)
	b.Choose("Role", "Viewers")
	b.See("main", "Nobody matches")
}

func manageWorkspaces(t *testing.T, w *harness.World, b *chromium.Browser) {
	defined := func() rest.Workspaces {
		return harness.Decode[rest.Workspaces](t, w.Call(http.MethodGet, rest.PathWorkspaces, nil, rest.HeaderPrefer, rest.PreferWait))
	}
	b.Click("Workspaces")
	b.Click("New workspace")
	b.Fill("Name", "vision")
	b.Click("Private: only its members may enter, and see what runs there")
	b.Click(hostile)
	b.Choose("Slurm", "Only these")
	b.Fill("Allowed on Slurm", "hpc, "+hostile)
	b.Choose("The server itself", "Not allowed")
	confirm(b, "Create")
	b.See("[data-key=vision]", "private", "slurm/hpc", "slurm/"+hostile, "kubernetes/*")
	made := defined()["vision"]
	require.Len(t, made.AllowedUsers, 1)
	require.Equal(t, domain.WorkspaceConfig{
		Private: true, AllowedUsers: made.AllowedUsers, Slurm: domain.SlurmLimit{Sites: []string{"hpc", hostile}}, Local: domain.LocalLimit{Disabled: true},
	}, made.WorkspaceConfig)

	b.Click("Edit: vision")
	b.Choose("Kubernetes", "None")
	confirm(b, "Save")
	made.Kubernetes.Disabled = true
	require.Equal(t, made, defined()["vision"], "what was not touched stays")

	require.NotContains(t, b.Controls("main"), "Delete: default")
	b.Click("Delete: vision")
	confirm(b, "Delete workspace")
	b.Lose("main td", "vision")
	require.NotContains(t, defined(), "vision")
}

func manageServiceAccounts(t *testing.T, w *harness.World, b *chromium.Browser) {
	b.Click("Tokens")
	b.Click("New service account")
	b.Fill("Name", "nightly")
	b.Click("Create")
	first := takeSecret(b)
	b.See("main td", "nightly")
	listed := harness.Decode[[]rest.Token](t, w.Call(http.MethodGet, rest.PathServiceTokens, nil))[0]
	require.InDelta(t, 90, float64(*listed.ExpiresAt-listed.CreatedAt)/86400, 1, "days that it lasts by default")
	b.Until("the secret to leave the page", fmt.Sprintf("!document.body.textContent.includes(%q)", first)) // a frame after its dialog closes
	require.Equal(t, http.StatusOK, statusAs(w, "Bearer "+first))

	b.Click("Role: nightly")
	b.Click("Viewer")
	confirm(b, "Change role")
	b.See("main td", "Viewer")

	b.Click("Rotate: nightly")
	b.Click("Rotate")
	second := takeSecret(b)
	require.Equal(t, http.StatusUnauthorized, statusAs(w, "Bearer "+first))
	require.Equal(t, http.StatusOK, statusAs(w, "Bearer "+second))
	require.Equal(t, listed.ExpiresAt, harness.Decode[[]rest.Token](t, w.Call(http.MethodGet, rest.PathServiceTokens, nil))[0].ExpiresAt, "a rotation keeps the end")

	b.Click("Revoke: nightly")
	confirm(b, "Revoke")
	b.See("main", "No service accounts")
	require.Equal(t, http.StatusUnauthorized, statusAs(w, "Bearer "+second))
}

func readTheAuditLog(t *testing.T, w *harness.World, b *chromium.Browser) {
	for i := range 52 {
		w.Call(http.MethodPost, "/down", rest.ClusterBody{ClusterName: fmt.Sprintf("gone-%02d", i)})
	}
	b.Click("Audit log")
	b.Choose("Action", "cluster")
	b.Until("the filter to be in the address", `location.search === '?action=cluster'`)
	b.Visit("audit?action=cluster")
	b.See("main td", "gone-51", "gone-02")
	b.Click("Next")
	b.See(".pager", "51–52")
	require.Equal(t, 2, strings.Count(b.Text("main td"), "gone-"))
	b.Click("Previous")
	b.See("main td", "gone-51")

	b.Fill("Search the objects", "<img")
	b.See("main", "No entry matches")
	b.Choose("Action", "user")
	b.See("main td", "user "+hostile, "role viewer, was user")
	chromium.Eval[bool](b, `document.querySelector('main td button').click(); true`)
	b.See("dialog", hostile, "new password", "127.0.0.1")
}

func TestWhatOthersMayDoWithAccounts(t *testing.T) {
	w := newWorld(t)
	w.Person("eve", domain.RoleViewer)
	w.Person("bob", domain.RoleUser)
	b := chromium.New(w)
	b.Visit("users")
	b.Fill("Name", "bob")
	b.Fill("Password", harness.Password)
	b.Press(kb.Enter)
	b.See(".account", "bob")
	for _, page := range []string{"users", "workspaces", "audit"} {
		b.Visit(page)
		b.See("main [role=alert]", "This page is for admins")
		require.Equal(t, []string{"Back to the jobs"}, b.Controls("main"), page)
	}

	// A call that is under way when the session's credential is replaced is refused.
	b.ExpectRefusal(http.StatusUnauthorized, "/")
	b.ExpectRefusal(http.StatusForbidden, "/users/update")
	b.Click("Tokens")
	b.See("main td", "login")
	require.Equal(t, []string{"New token", "Rotate: login", "Revoke: login", "New service account", "Change password"}, b.Controls("main"), "eve's is not listed")
	b.Click("Change password")
	b.Fill("Present password", "not the password")
	b.Fill("New password", "a new password")
	b.Fill("New password again", "a new password")
	b.Click("Set password")
	b.See("dialog [role=alert]", "The old password is wrong")
	b.Fill("Present password", harness.Password)
	confirm(b, "Set password")
	require.Equal(t, http.StatusOK, statusAs(w, harness.Basic("bob", "a new password")))

	b.Visit("tokens") // still signed in
	b.Click("New service account")
	require.Equal(t, []string{"Viewer", "User"}, b.Controls("dialog fieldset"))
	confirm(b, "Cancel")
	secrets := map[string]string{}
	for _, name := range []string{"laptop", "wallboard"} {
		b.Click("New token")
		b.Fill("Name", name)
		if name == "wallboard" {
			b.Click("Read-only")
		}
		b.Click("Create")
		secrets[name] = takeSecret(b)
	}
	signInWith := func(name string) {
		b.Click("Sign out")
		b.Click("Use a token")
		b.Fill("Token", secrets[name])
		b.Press(kb.Enter)
		b.See("main td", name+"this sign-in")
	}

	signInWith("laptop")
	b.Click("Rotate: laptop")
	b.Click("Rotate")
	require.Equal(t, http.StatusOK, statusAs(w, "Bearer "+takeSecret(b)), "the session outlasts its token's rotation")
	b.Visit("tokens")
	b.See("main td", "this sign-in")

	signInWith("wallboard")
	b.See("main", "a read-only token")
	require.Equal(t, []string{"Change password"}, b.Controls("main"))
}
