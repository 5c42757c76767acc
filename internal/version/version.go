// Package version says which build of Aloft is running.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// The Makefile sets these at link time. Otherwise they come from what the Go
// toolchain recorded in the binary, and are never empty.
var (
	// Version is a semantic version without the leading "v".
	Version string
	// Commit is the hash of the source's Git commit, or "unknown".
	Commit string
)

// untagged is the version of a build that no release tag describes.
const untagged = "0.0.0-dev"

const module = "github.com/aloft-run/aloft"

func init() {
	var version, commit string
	if info, ok := debug.ReadBuildInfo(); ok {
		version, commit = recorded(info)
	}
	Version = cmp.Or(Version, version, untagged)
	Commit = cmp.Or(Commit, commit, "unknown")
}

// recorded returns what the toolchain knew of the source; either may be empty.
func recorded(info *debug.BuildInfo) (version, commit string) {
	// In a program with plugins Aloft is a dependency, and the main module is someone else's.
	for _, dep := range info.Deps {
		if dep.Path == module {
			if dep.Replace != nil {
				return "", ""
			}
			return strings.TrimPrefix(dep.Version, "v"), ""
		}
	}
	// A build outside version control has "(devel)" here.
	if v, ok := strings.CutPrefix(info.Main.Version, "v"); ok {
		version = v
	}
	for _, s := range info.Settings {
		if s.Key == "vcs.revision" {
			commit = s.Value
		}
	}
	return version, commit
}
