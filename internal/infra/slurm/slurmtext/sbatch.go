package slurmtext

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Option is one option of sbatch.
type Option struct {
	Name  string
	Value string
	Bare  bool // it is a flag, and has no value
}

// Arg is the option as one argument. With the value after an equals sign, it cannot become a second option.
func (o Option) Arg() string {
	if o.Bare {
		return "--" + o.Name
	}
	return "--" + o.Name + "=" + o.Value
}

// owned are the options that Aloft sets, with what to use instead.
var owned = map[string]string{
	"job-name": "the job is named after its cluster", "chdir": "tasks start in ~/sky_workdir",
	"output": "use `aloft logs`", "error": "use `aloft logs`", "open-mode": "use `aloft logs`", "input": "tasks have no input",
	"nodes": "use num_nodes", "cpus-per-task": "use cpus", "cpus-per-gpu": "use cpus", "mem": "use memory",
	"gres": "use accelerators", "gpus": "use accelerators", "gpus-per-node": "use accelerators",
	"gpus-per-task": "use accelerators", "gpus-per-socket": "use accelerators", "tres-per-task": "use accelerators",
	"partition": "use --infra slurm/SITE/PARTITION", "no-requeue": "it is always set", "wait-all-nodes": "it is always set",
	"parsable": "Aloft reads sbatch's answer", "quiet": "Aloft reads sbatch's answer",
}

// forbidden are the options that would break a launch, with the reason.
var forbidden = map[string]string{
	"array": "a cluster is one job", "requeue": "a cluster's job must run only once",
	"wrap": "the job must run Aloft's script", "external": "the job must run Aloft's script",
	"export": "the agent needs the login's environment", "export-file": "the agent needs the login's environment",
	"get-user-env": "the agent needs the login's environment", "no-kill": "a cluster must end when it loses a node",
	"wait": "sbatch must return at once", "test-only": "no job would be submitted",
	"help": "no job would be submitted", "usage": "no job would be submitted", "version": "no job would be submitted",
	"clusters": "the job must stay on its site", "cluster": "the job must stay on its site", "cluster-constraint": "the job must stay on its site",
	"uid": "the job must be the login's own", "gid": "the job must be the login's own",
	"container": "use image_id", "container-image": "use image_id",
}

var optionName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9-]+$`)

// Vet judges an option that a user gave. One that Aloft sets itself has a hint
// at what to use instead; one that must not reach sbatch has an error.
func (o Option) Vet() (instead string, err error) {
	switch {
	case !optionName.MatchString(o.Name):
		return "", fmt.Errorf("%.40q is not the long name of an sbatch option; write it as in `qos: high`", o.Name)
	case strings.ContainsFunc(o.Value, unicode.IsControl):
		return "", fmt.Errorf("the sbatch option %s holds a line break or another control character; write it on one line", o.Name)
	case owned[o.Name] != "":
		return owned[o.Name], nil
	case forbidden[o.Name] != "":
		return "", fmt.Errorf("the sbatch option %s cannot be used: %s; remove it", o.Name, forbidden[o.Name])
	case o.Name == "time":
		_, err := ParseLimit(o.Value)
		return "", err
	}
	// sbatch takes any unambiguous beginning of a name for the name.
	full := []string{"time"}
	for _, table := range []map[string]string{owned, forbidden} {
		for name := range table {
			full = append(full, name)
		}
	}
	slices.Sort(full)
	if i := slices.IndexFunc(full, func(name string) bool { return strings.HasPrefix(name, o.Name) }); i >= 0 {
		return "", fmt.Errorf("the sbatch option %s may be short for %s; write its name in full", o.Name, full[i])
	}
	return "", nil
}

// FileName returns the value of --output that names exactly this file.
func FileName(path string) string {
	if strings.Contains(path, `\`) { // one backslash turns all patterns off
		return strings.ReplaceAll(path, `\`, `\\`)
	}
	return strings.ReplaceAll(path, "%", "%%")
}

// Not --parsable: a bare number cannot be told from a wrapper's noise.
var submitted = regexp.MustCompile(`Submitted batch job (\d+)\s`)

// SubmittedJob returns the id in sbatch's output, or "" unless there is exactly one.
func SubmittedJob(output string) string {
	if all := submitted.FindAllStringSubmatch(output, 2); len(all) == 1 {
		return all[0][1]
	}
	return ""
}

// Failure is the kind of a refusal by sbatch.
type Failure int

// The kinds of failure.
const (
	// Unsure is a fault on the way to the controller or back. The job may have been accepted, or may yet be.
	Unsure Failure = iota
	// NotNow is a refusal that other jobs or the state of the site cause.
	NotNow
	// Never is a refusal of the request itself.
	Never
)

var (
	unsure = regexp.MustCompile(`(?i)timed out|unable to contact|connect failure|communication|zero bytes|broken pipe|would block|` +
		`connection (refused|reset|failure|rejected|forced closed)|message (send|receive) failure|insane message|(incoming|outgoing) file descriptor|` +
		`backup mode|standby mode|temporarily|job record, try again|try again later|rate limit|authentication|munge|transport endpoint|` +
		`unexpected (missing socket|message)|establish (a configuration source|control)`)
	notNow = regexp.MustCompile(`(?i)Max\w*Submit|Grp\w*Submit|MaxJobCount|queue full|partition not available|not available \(down|` +
		`nodes are busy|submissions? (is |are )?(currently )?disabled|not usable now|I/O error writing script`)
	never = regexp.MustCompile(`(?i)(submission|allocation) fail(ed|ure)|sbatch: (error|fatal|unrecognized|invalid|option)|sbatch --help`)
)

// Classify sorts what a failed sbatch printed.
func Classify(said string) Failure {
	switch words := Complaint("sbatch", said); { // not a wrapper's banner
	case notNow.MatchString(words):
		return NotNow
	case unsure.MatchString(words) || !never.MatchString(said):
		return Unsure
	}
	return Never
}

var (
	aboutMemory = regexp.MustCompile(`(?i)\bmem(ory)?\b`)
	tooMuch     = regexp.MustCompile(`(?i)can ?not be satisfied|is not available|exceed|too (much|large|high)|Max\w*Mem`)
)

// RefusesMemoryFlag reports whether a refusal is of the way in which memory was asked for, and not of the amount.
func RefusesMemoryFlag(said string) bool {
	return aboutMemory.MatchString(said) && !tooMuch.MatchString(said)
}

var aboutTime = regexp.MustCompile(`(?i)\b(wall|run)?time(limit)?\b`)

// DemandsTime reports whether the refusal of a job that named no time limit is for that reason.
func DemandsTime(said string) bool { return aboutTime.MatchString(Gist(said)) }

// Gist leaves out the words that end every refusal by an account or a QoS, whichever its limit.
func Gist(said string) string {
	return strings.ReplaceAll(said, "(job submit limit, user's size and/or time limits)", "")
}

const maxComplaint = 1000

// Complaint returns what a failed command said, on one line: its own messages if there are any, or else the end of it all.
func Complaint(command, said string) string {
	var own, all []string
	for line := range strings.Lines(said) {
		line = strings.Join(strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
		if _, message, found := strings.Cut(line, command+": "); found {
			own = append(own, strings.TrimPrefix(message, "error: "))
		} else if strings.HasPrefix(line, "allocation failure") || len(own) > 0 && strings.ContainsFunc(line, unicode.IsLetter) {
			own = append(own, line) // a submit filter's message may go on for several lines
		} else if line != "" {
			all = append(all, line)
		}
	}
	if len(own) > 0 {
		all = own
	}
	text := strings.Join(slices.Compact(all), "; ")
	return strings.ToValidUTF8(text[max(0, len(text)-maxComplaint):], "")
}
