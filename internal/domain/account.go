package domain

import (
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Account is a user, with what it takes to sign them in.
type Account struct {
	User
	PasswordHash string // empty is no password
	Creator      string // the id of the person behind a service account; empty for a person
	Local        bool   // holds the server's token file
	CreatedAt    time.Time
}

// TokenKind says how a token came to be.
type TokenKind string

// The kinds of token.
const (
	TokenLocal    TokenKind = "local" // the one in the server's token file
	TokenPersonal TokenKind = "personal"
	TokenLogin    TokenKind = "login" // a personal one that was traded for a password, and ends with it
	TokenService  TokenKind = "service"
)

// Token is a bearer token, less its secret.
type Token struct {
	ID, Name string
	Kind     TokenKind
	// Owner is who it acts as, and Creator who manages it. They differ only for a service account.
	Owner, Creator User
	ReadOnly       bool
	// A zero ExpiresAt or UsedAt is never.
	CreatedAt, ExpiresAt, UsedAt time.Time
}

// Role is what the token may do now.
func (t Token) Role() Role {
	if t.ReadOnly {
		return RoleViewer
	}
	return t.Owner.Role
}

// Expired reports whether the token's time is up.
func (t Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// CheckRole refuses a role that does not exist.
func CheckRole(role Role) error {
	if !role.Covers(RoleViewer) {
		return Errorf(ErrInvalid, "the role is %.40q; write viewer, user or admin", role)
	}
	return nil
}

const maxUserName = 254 // as an email address

var (
	userID    = regexp.MustCompile(`^(?i:[0-9a-f]{8}|sa-[0-9a-f]{16})$`)
	tokenName = regexp.MustCompile(`^[a-zA-Z0-9][-_.a-zA-Z0-9]{0,62}$`)
)

// CheckUserName refuses a name that basic auth could not carry, or that could be taken for an id.
func CheckUserName(name string) error {
	switch {
	case name == "" || len(name) > maxUserName:
		return Errorf(ErrInvalid, "a user's name has %d bytes; give from 1 to %d", len(name), maxUserName)
	case !utf8.ValidString(name) || name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return r == ':' || !unicode.IsPrint(r) }):
		return Errorf(ErrInvalid, "the name %.80q has a colon, an invisible character or a space at an end; leave that out", name)
	case userID.MatchString(name):
		return Errorf(ErrInvalid, "the name %q looks like a user's id; choose another", name)
	}
	return nil
}

// FoldName is the same for all spellings of one user's name. It folds only A to Z, as SQL's lower does.
func FoldName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}

// CheckTokenName refuses a name that a token, and so a service account, cannot have.
func CheckTokenName(name string) error {
	if !tokenName.MatchString(name) {
		return Errorf(ErrInvalid, "the token's name is %.80q; give up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit", name)
	}
	return CheckUserName(name)
}
