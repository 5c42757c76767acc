package domain

import "fmt"

// WaitFor says what keeps a cluster from counting as idle.
type WaitFor string

// The zero WaitFor means [WaitForJobsAndSSH].
const (
	WaitForJobsAndSSH WaitFor = "jobs_and_ssh"
	WaitForJobs       WaitFor = "jobs"
	WaitForNone       WaitFor = "none" // the time runs from the last job's submission
)

// Valid reports whether w is empty or one of the constants.
func (w WaitFor) Valid() bool {
	return w == "" || w == WaitForJobsAndSSH || w == WaitForJobs || w == WaitForNone
}

// Autostop says when a cluster gives its nodes back by itself. The zero value is never.
type Autostop struct {
	Enabled     bool    `json:"enabled"`
	IdleMinutes int     `json:"idle_minutes"`
	Down        bool    `json:"down"` // delete the cluster's files too
	WaitFor     WaitFor `json:"wait_for,omitempty"`
}

// Stops reports whether the setting, which may be nil, leads to a stop.
func (a *Autostop) Stops() bool { return a != nil && a.Enabled && !a.Down }

// String is a sentence that says what will happen.
func (a Autostop) String() string {
	verb, when := "stop", "as soon as it is idle"
	if a.Down {
		verb = "be taken down"
	}
	switch {
	case !a.Enabled:
		return "The cluster will not stop by itself."
	case a.WaitFor == WaitForNone:
		when = fmt.Sprintf("%d min after its last job was submitted", a.IdleMinutes)
	case a.IdleMinutes > 0:
		when = fmt.Sprintf("once it has been idle for %d min", a.IdleMinutes)
	}
	return "The cluster will " + verb + " " + when + "."
}
