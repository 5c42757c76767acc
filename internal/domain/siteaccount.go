package domain

import "regexp"

// SiteAccount is a person's own account on a site. The server makes a key for each.
type SiteAccount struct {
	Owner, Site string
	User        string
	JumpUser    string // on the site's jump hosts; empty means User
	PublicKey   string // a line for authorized_keys
	// PrivateKey is in OpenSSH's format. It is set only on its way into the store, and out to a login.
	PrivateKey []byte `json:"-"`
}

// Standing is what decides how a person gets into a site.
type Standing struct {
	Account SiteAccount // zero if they have none
	Admin   bool
	// Settled says that they have a cluster which the site has accepted. With no Account, the site's own login made it.
	Settled bool
}

var unixName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$`)

// CheckUnixName refuses what could not be the name of a Unix account. It does not quote it: it may be a password in the wrong place.
func CheckUnixName(name string) error {
	if !unixName.MatchString(name) {
		return Errorf(ErrInvalid, "that cannot be the name of an account; give 1 to 64 letters, digits and _ . @ -, the first a letter, a digit or _")
	}
	return nil
}
