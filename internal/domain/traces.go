package domain

import "time"

// Trace is a note of something that is about to be done on a site.
type Trace struct {
	Scope   string // a kind of infrastructure and its site
	Subject string // the id of the cluster or the allocation that it is done for
	Name    string // tells a subject's traces apart
	Value   string
}

// HostKey is the key that an SSH host showed first.
type HostKey struct {
	Host       string // in lower case, as in known_hosts: NAME, or [NAME]:PORT
	Key        string // its type, a space, and its base64
	RecordedAt time.Time
}
