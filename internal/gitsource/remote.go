package gitsource

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
)

// remote is a checked URL, parted from its credentials.
type remote struct {
	url   string
	local bool
	// origin is the scheme and host that get user and password; "" for none.
	origin, user, password string
	secrets                []string // to be kept out of messages
}

var (
	validHost = regexp.MustCompile(`^(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:\d+)?$`)
	validUser = regexp.MustCompile(`^\w[\w.+-]*$`)
	// scpLike is git's [user@]host:path.
	scpLike = regexp.MustCompile(`^(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\]):[^:@-][^@]*$`)
)

// tokenUser goes with a token. GitHub asks for it, and the others take any name.
const tokenUser = "x-access-token"

func parseRemote(repo Repo) (remote, error) {
	// It does not quote the URL, which may hold a password.
	invalid := domain.Errorf(domain.ErrInvalid, "the workdir's git URL is not valid; "+
		"write it as https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH")
	token := strings.TrimSpace(repo.Token)
	if strings.ContainsFunc(token, unicode.IsControl) {
		return remote{}, domain.Errorf(domain.ErrInvalid, "the git token has a line break or control character in it; check GIT_TOKEN")
	}
	r := remote{url: repo.URL, secrets: []string{token}}
	switch {
	case strings.ContainsFunc(repo.URL, unicode.IsControl):
		return remote{}, invalid
	case strings.HasPrefix(repo.URL, "/"), strings.HasPrefix(repo.URL, "file://"):
		if !repo.AllowLocal {
			return remote{}, domain.Errorf(domain.ErrForbidden, "only admins may use a git repository on the server itself; "+
				"give its https or ssh URL, or use a folder as the workdir")
		}
		r.local = true
		return r, nil
	case !strings.Contains(repo.URL, "://"):
		if !scpLike.MatchString(repo.URL) {
			return remote{}, invalid
		}
		return r, nil
	}

	u, err := url.Parse(repo.URL)
	if err != nil || !validHost.MatchString(u.Host) || u.RawQuery != "" || u.Fragment != "" {
		return remote{}, invalid
	}
	user := u.User.Username()
	password, _ := u.User.Password()
	if strings.ContainsFunc(user+password, unicode.IsControl) {
		return remote{}, invalid
	}
	u.User = nil
	switch u.Scheme {
	case "http", "https":
		r.user, r.password = cmp.Or(user, tokenUser), cmp.Or(password, token)
		if user != "" || r.password != "" {
			r.origin = u.Scheme + "://" + u.Host
		}
		// With no password, the user's name is the token.
		r.secrets = append(r.secrets, cmp.Or(r.password, user))
	case "ssh":
		if user != "" {
			if !validUser.MatchString(user) {
				return remote{}, invalid
			}
			u.User = url.User(user)
		}
	case "git":
	default:
		return remote{}, invalid
	}
	r.url = u.String()
	return r, nil
}
