package sshconfig

// Gives reports whether a block singles the name out, as `Host *` does not, and the file sets the lower-case keyword for it.
func (c *Config) Gives(alias, keyword string) bool {
	w := c.walk(hop{alias: alias})
	return w.named && w.first(keyword) != ""
}
