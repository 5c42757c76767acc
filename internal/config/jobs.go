package config

import "cmp"

// The default limits on managed jobs.
const (
	defaultMaxLaunching = 16
	defaultMaxPerUser   = 2000
	defaultMaxPerSite   = 1000
)

// Jobs holds the settings of managed jobs. Zero is the default.
type Jobs struct {
	MaxLaunching uint16 `yaml:"max_launching"`
	MaxPerUser   uint32 `yaml:"max_per_user"`
	MaxPerSite   uint32 `yaml:"max_per_site"`
	// Sites overrides MaxPerSite, by the site as --infra spells it.
	Sites map[string]uint32 `yaml:"sites"`
	// CallbackOnServer runs the event_callback of an admin's task on the server, in place of its node.
	CallbackOnServer bool `yaml:"event_callback_on_server"`
}

// Launching is how many jobs may be asking for nodes at once.
func (j Jobs) Launching() int { return cmp.Or(int(j.MaxLaunching), defaultMaxLaunching) }

// PerUser is how many of one user's jobs may be admitted.
func (j Jobs) PerUser() int { return cmp.Or(int(j.MaxPerUser), defaultMaxPerUser) }

// PerSite is how many jobs may be admitted on a site.
func (j Jobs) PerSite(site string) int {
	return cmp.Or(int(j.Sites[site]), int(j.MaxPerSite), defaultMaxPerSite)
}
