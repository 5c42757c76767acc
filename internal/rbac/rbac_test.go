package rbac

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestDenial(t *testing.T) {
	list, err := Compile(Rule{Role: domain.RoleUser, Method: "post", Path: "/jobs/*"}, Rule{Role: domain.RoleViewer, Method: "*", Path: "/a.b/:id/x"})
	require.NoError(t, err)
	for call, denied := range map[string]bool{
		"user POST /jobs/launch": true, "user POST /jobs/queue/v2": true, "viewer POST /jobs/": true, "user POST /jobs/a\nb": true,
		"admin POST /jobs/launch": false, "user GET /jobs/launch": false, "user POST /jobs": false, "user POST /x/jobs/launch": false,
		"viewer GET /a.b/7/x": true, "user GET /a.b/7/x": false, "viewer GET /a.b/7/8/x": false, "viewer GET /a.b//x": false, "viewer GET /aXb/7/x": false,
	} {
		words := strings.SplitN(call, " ", 3)
		_, got := list.Denial(domain.Role(words[0]), words[1], words[2])
		require.Equal(t, denied, got, call)
	}
}

func TestARuleThatCouldNeverMatchIsRefused(t *testing.T) {
	for says, rule := range map[string]Rule{
		"viewer, user or admin": {Role: "users", Method: "GET", Path: "/x"},
		"has the method":        {Role: domain.RoleUser, Path: "/x"},
		"does not start with /": {Role: domain.RoleUser, Method: "GET", Path: "x"},
		"one rule for each":     {Role: domain.RoleUser, Method: "GET", Path: "/(start|stop)"},
	} {
		_, err := Compile(rule)
		require.ErrorContains(t, err, says)
	}
}

func TestAPatternMatchesWhatIsMadeFromIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pattern, path string
		for _, word := range rapid.SliceOfN(rapid.StringMatching(`[a-z._-]{1,6}`), 1, 5).Draw(t, "segments") {
			if path += "/" + word; rapid.Bool().Draw(t, "named") {
				word = ":name"
			}
			pattern += "/" + word
		}
		denies := func(pattern, path string) bool {
			list, err := Compile(Rule{Role: domain.RoleUser, Method: "GET", Path: pattern})
			require.NoError(t, err)
			_, denied := list.Denial(domain.RoleUser, "GET", path)
			return denied
		}
		require.True(t, denies(pattern, path))
		require.False(t, denies(pattern, path+"/more"))
		require.True(t, denies(pattern+"/*", path+"/more/still"))
	})
}
