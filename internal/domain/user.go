package domain

import "slices"

// Role is what a user may do.
type Role string

// Each role may do all that those before it may.
const (
	RoleViewer Role = "viewer" // reads, and changes nothing
	RoleUser   Role = "user"   // runs tasks, and touches their own
	RoleAdmin  Role = "admin"  // touches every object, and uses the server's own machine
)

// Roles lists them all, the least first.
var Roles = []Role{RoleViewer, RoleUser, RoleAdmin}

// Covers reports whether r may do all that another role may. An unknown role covers none.
func (r Role) Covers(other Role) bool {
	return slices.Contains(Roles, r) && slices.Index(Roles, r) >= slices.Index(Roles, other)
}

// User is someone who calls the API.
type User struct {
	ID   string
	Name string
	Role Role
}
