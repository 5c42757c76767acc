package rest

// PathLogins lists the caller's accounts. Below it, /SITE takes PUT and DELETE, and /SITE/logout POST. All are ours, and answer at once.
const PathLogins = "/logins"

// Way is how someone gets into a site.
type Way string

// The ways into a site.
const (
	WayOwn    Way = "own"    // their own account
	WayShared Way = "shared" // the login that the server's files give
	WayNone   Way = "none"
)

// Login is how the caller gets into one site.
type Login struct {
	Infra     string `json:"infra"`
	Site      string `json:"site"`
	Way       Way    `json:"way"`
	User      string `json:"user,omitempty"`
	JumpUser  string `json:"jump_user,omitempty"`
	PublicKey string `json:"public_key,omitempty"`
}

// SiteAccountBody is the body of PUT /logins/SITE, which answers with a [Login]. What it leaves out stays as it is.
type SiteAccountBody struct {
	User      string  `json:"user,omitempty"`
	JumpUser  *string `json:"jump_user,omitempty"` // empty is the same as User
	RotateKey bool    `json:"rotate_key,omitempty"`
}
