package rest

import "github.com/aloft-run/aloft/internal/domain"

// The routes of users and tokens answer at once, with no request to wait for. Times are Unix seconds.
const (
	PathUsers = "/users" // and below it: role, create, update, delete, import, export
	// GET lists and POST makes. Below both: delete, rotate. Below the first also: get-role, update-role.
	PathServiceTokens  = "/users/service-account-tokens"
	PathPersonalTokens = "/users/tokens" // ours
	// PathSignIn is ours. It trades basic auth or a proxy's word for a personal token: [TokenBody] → [NewToken].
	PathSignIn = "/users/login"
	// PathSignOut is ours. It revokes the personal token that it is called with: no body → [Message].
	PathSignOut = "/users/logout"
)

// CloseSignedOut closes a WebSocket whose credential has ended. It is final, and the reason is for the user.
const CloseSignedOut = CloseForbidden

// Account is a row of GET /users, which lists people and no service accounts.
type Account struct {
	ID          string      `json:"id"`
	Name        string      `json:"name"`
	CreatedAt   int64       `json:"created_at"`
	Role        domain.Role `json:"role"`
	HasPassword bool        `json:"has_password,omitempty"` // ours; told to admins, and to the person
	Local       bool        `json:"local,omitempty"`        // ours; the holder of the server's token file
}

// Caller is the result of GET /users/role.
type Caller struct {
	ID         string      `json:"id"`
	Name       string      `json:"name"`
	Role       domain.Role `json:"role"`                // that of this credential
	Credential string      `json:"credential"`          // ours; for people to read
	TokenID    string      `json:"token_id,omitempty"`  // ours
	ExpiresAt  *int64      `json:"expires_at"`          // ours
	ReadOnly   bool        `json:"read_only,omitempty"` // ours; a token that cannot manage tokens
}

// UserCreateBody is the body of POST /users/create, which answers null.
type UserCreateBody struct {
	Username string      `json:"username"`
	Password string      `json:"password"`       // may be empty, for someone whom an auth proxy names
	Role     domain.Role `json:"role,omitempty"` // empty is rbac.default_role
}

// UserUpdateBody is the body of POST /users/update, which answers null. What is empty stays as it is.
type UserUpdateBody struct {
	UserID      string      `json:"user_id"`
	Role        domain.Role `json:"role,omitempty"`
	Password    string      `json:"password,omitempty"`
	OldPassword string      `json:"old_password,omitempty"` // ours; needed by all but admins
}

// UserDeleteBody is the body of POST /users/delete, which answers null.
type UserDeleteBody struct {
	UserID string `json:"user_id"`
}

// UserImportBody is the body of POST /users/import.
type UserImportBody struct {
	CSVContent string `json:"csv_content"`
}

// UserImport is its result. An import is all or nothing, so a fault is a 400 and the lists are empty.
type UserImport struct {
	SuccessCount   int      `json:"success_count"`
	ErrorCount     int      `json:"error_count"`
	TotalProcessed int      `json:"total_processed"`
	ParseErrors    []string `json:"parse_errors"`
	CreationErrors []string `json:"creation_errors"`
}

// UserExport is the result of GET /users/export. It has the passwords' hashes, which an import takes back.
type UserExport struct {
	CSVContent string `json:"csv_content"`
	UserCount  int    `json:"user_count"`
}

// Token is a row of either list of tokens. Admins get everyone's, and others their own.
type Token struct {
	TokenID         string `json:"token_id"`
	TokenName       string `json:"token_name"`
	CreatedAt       int64  `json:"created_at"`
	LastUsedAt      *int64 `json:"last_used_at"`
	ExpiresAt       *int64 `json:"expires_at"`
	CreatorUserHash string `json:"creator_user_hash"`
	CreatorName     string `json:"creator_name"`
	// These three are empty for a personal token.
	ServiceAccountUserID string        `json:"service_account_user_id,omitempty"`
	ServiceAccountName   string        `json:"service_account_name,omitempty"`
	ServiceAccountRoles  []domain.Role `json:"service_account_roles,omitempty"`

	Role domain.Role `json:"role"` // ours; what it may do now
}

// TokenBody is the body of the routes that make a token.
type TokenBody struct {
	TokenName string `json:"token_name"` // at [PathSignIn], empty is "login", and a name in use gets a suffix
	// ExpiresInDays of 0 is never. Nil is as long as the caller's own credential lasts, or 30 days at [PathSignIn].
	ExpiresInDays *float64    `json:"expires_in_days"`
	Role          domain.Role `json:"role,omitempty"`      // ours; for a service account
	ReadOnly      bool        `json:"read_only,omitempty"` // ours; the role viewer
}

// TokenRef is the body of delete, rotate, get-role and update-role.
type TokenRef struct {
	TokenID       string      `json:"token_id"`
	ExpiresInDays *float64    `json:"expires_in_days,omitempty"` // for rotate; nil keeps the expiry
	Role          domain.Role `json:"role,omitempty"`            // for update-role
}

// NewToken is the result of making or rotating a token, and the only time that it is shown.
type NewToken struct {
	TokenID              string      `json:"token_id"`
	TokenName            string      `json:"token_name"`
	Token                string      `json:"token"`
	ExpiresAt            *int64      `json:"expires_at"`
	ServiceAccountUserID string      `json:"service_account_user_id,omitempty"`
	CreatorUserID        string      `json:"creator_user_id"`
	Message              string      `json:"message"`
	Role                 domain.Role `json:"role"` // ours
}

// TokenRole is the result of get-role and update-role.
type TokenRole struct {
	TokenID              string        `json:"token_id"`
	ServiceAccountUserID string        `json:"service_account_user_id"`
	Roles                []domain.Role `json:"roles"`
	NewRole              domain.Role   `json:"new_role,omitempty"`
	Message              string        `json:"message,omitempty"`
}

// Message is the result of revoking a token.
type Message struct {
	Message string `json:"message"`
}
