package rest

// All in this file is ours.
const (
	PathDashboard = "/dashboard"
	// PathDashboardLink answers a POST with a [SignIn] for the dashboard.
	PathDashboardLink = "/api/dashboard_link"
	// PathSession is a browser's session. GET gives a [Session], POST takes a [SessionBody] and gives a [SessionKey], and DELETE ends it.
	PathSession = PathDashboard + "/session"

	// HeaderSessionKey must come with a session's cookie. Where a browser can send no header, [ParamSessionKey] does.
	HeaderSessionKey = "X-Aloft-Session-Key"
	ParamSessionKey  = "session_key"
)

// Session says who a browser is, or how it can sign in.
type Session struct {
	User      *Caller `json:"user"`
	Session   bool    `json:"session"` // a session says so, and not a proxy or a header
	Passwords bool    `json:"passwords"`
	Version   string  `json:"version"`
}

// SessionBody has the code of a link, a token, or a name and password.
type SessionBody struct {
	Code     string `json:"code,omitempty"`
	Token    string `json:"token,omitempty"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

// SessionKey is the half of a new session's secret that is not in its cookie.
type SessionKey struct {
	Key string `json:"key"`
}
