package domain

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// MaxClusterName is the length of the longest cluster name: that of a host name's label.
const MaxClusterName = 63

var (
	clusterName = regexp.MustCompile(`^[a-zA-Z]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`)
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
)

// CheckClusterName refuses a name that is not safe in a path, a host entry or a command.
func CheckClusterName(name string) error {
	if len(name) > MaxClusterName {
		return Errorf(ErrInvalid, "the cluster name has %d characters; choose one of at most %d", len(name), MaxClusterName)
	}
	if !clusterName.MatchString(name) {
		return Errorf(ErrInvalid, "%q is not a valid cluster name; start with a letter, end with a letter or digit, "+
			"and use only letters, digits, '-', '_' and '.' between", name)
	}
	return nil
}

// NewClusterName makes up a name for a cluster of the given user, as SkyPilot does.
func NewClusterName(user string) string {
	var random [2]byte
	_, _ = rand.Read(random[:]) // never fails
	user = notInName.ReplaceAllString(strings.ToLower(user), "-")
	return strings.TrimRight("sky-"+hex.EncodeToString(random[:])+"-"+user[:min(len(user), 32)], "-")
}

// AttemptClusterName names the cluster of a managed task: TASK-JOBID, as SkyPilot does.
// Where that is taken, a twin above 0 gives another name.
func AttemptClusterName(task string, job, twin int) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(task), "-"), "-")
	if name == "" || name[0] < 'a' {
		name = "job" + name
	}
	name = strings.TrimRight(name[:min(len(name), 40)], "-") + "-" + strconv.Itoa(job)
	if twin > 0 {
		name += "." + strconv.Itoa(twin)
	}
	return name
}
