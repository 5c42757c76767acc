package site

const buildImage = `cd; mkdir -p tiny/bin tiny/etc; cp /bin/busybox tiny/bin; echo tiny >tiny/image
	for tool in $(busybox --list); do [ $tool = busybox ] || ln -s busybox tiny/bin/$tool; done
	for library in $(ldd /bin/busybox | grep -o '/[^ ]*'); do cp --parents -L $library tiny; done`

// BuildImage makes an image for Apptainer in a user's home, and returns its path. It has only BusyBox
// and the file /image, which says "tiny". It is a folder, since the hosts have no FUSE to mount a .sif.
func (s *Site) BuildImage(host string, u User) string {
	s.t.Helper()
	s.Exec(host, "runuser", "-u", u.Name, "--", "sh", "-ec", buildImage)
	return u.Home + "/tiny"
}
