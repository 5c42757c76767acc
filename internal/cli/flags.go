package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// format is the value of -o.
type format struct{ json bool }

func (f *format) Type() string { return "FORMAT" }

func (f *format) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *format) Set(value string) error {
	if value != "json" && value != "text" && value != "table" { // sky calls text "table"
		return errors.New("use text or json")
	}
	f.json = value == "json"
	return nil
}

func (a *app) outputFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(&a.output, "output", "o", "text, or json with the REST API's field names")
	completeFlag(cmd, "output", "text", "json")
}

func (a *app) yesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask for confirmation")
}

// requestFlags are those of every command that starts a long request.
func (a *app) requestFlags(cmd *cobra.Command) {
	a.yesFlag(cmd)
	cmd.Flags().BoolVar(&a.async, "async", false, "return once the server has the request")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "also show each command that is run on a site")
}

// toggle is one half of a --name and --no-name pair, of which the last one given wins.
type toggle struct {
	value   **bool // nil until either is given
	negated bool
}

func (t toggle) Type() string     { return "bool" }
func (t toggle) String() string   { return "false" }
func (t toggle) IsBoolFlag() bool { return true }

func (t toggle) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("use true or false")
	}
	*t.value = new(on != t.negated)
	return nil
}

func toggleFlags(cmd *cobra.Command, value **bool, name, usageOn, usageOff string) {
	cmd.Flags().VarPF(toggle{value, false}, name, "", usageOn).NoOptDefVal = "true"
	cmd.Flags().VarPF(toggle{value, true}, "no-"+name, "", usageOff).NoOptDefVal = "true"
}

// count is a whole number of at least min, which is nil until it is given.
type count struct {
	value **int
	min   int
}

func (c count) Type() string { return "N" }

func (c count) String() string {
	if *c.value == nil {
		return ""
	}
	return strconv.Itoa(**c.value)
}

func (c count) Set(text string) error {
	// Not pflag's own parsing, to which 010 is eight.
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < c.min {
		return errors.New("use a whole number of at least " + strconv.Itoa(c.min))
	}
	*c.value = new(int(n))
	return nil
}

// waitFor is the value of --wait-for.
type waitFor domain.WaitFor

func (w *waitFor) Type() string   { return "WHAT" }
func (w *waitFor) String() string { return string(*w) }

func (w *waitFor) Set(text string) error {
	if !domain.WaitFor(text).Valid() {
		return errors.New("use jobs_and_ssh, jobs or none")
	}
	*w = waitFor(text)
	return nil
}

func waitForFlag(cmd *cobra.Command, value *domain.WaitFor) {
	cmd.Flags().Var((*waitFor)(value), "wait-for", "what keeps the cluster busy: jobs_and_ssh (the default), jobs or none")
	completeFlag(cmd, "wait-for", string(domain.WaitForJobsAndSSH), string(domain.WaitForJobs), string(domain.WaitForNone))
}

// idleFlags are the autostop flags of launch and start.
func idleFlags(cmd *cobra.Command, minutes **int, wait *domain.WaitFor) {
	cmd.Flags().VarP(count{minutes, -1}, "idle-minutes-to-autostop", "i", "stop the cluster after this many idle minutes; -1 is never")
	waitForFlag(cmd, wait)
}

func retryFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVarP(value, "retry-until-up", "r", false, "keep trying while no place has room")
}

// span is a length of time, which is nil until it is given.
type span struct {
	value       **time.Duration
	bareSeconds bool // a number needs no unit
}

func (s span) Type() string { return "DURATION" }

func (s span) String() string {
	if *s.value == nil {
		return ""
	}
	return (*s.value).String()
}

func (s span) Set(text string) error {
	if _, err := strconv.Atoi(text); err == nil && (s.bareSeconds || text == "0") {
		text += "s"
	}
	seconds, ok := taskfile.SpanSeconds(text)
	if !ok {
		return errors.New("use whole numbers with units, such as 90s, 10m, 2h, 1d or 1h30m")
	}
	*s.value = new(time.Duration(seconds) * time.Second)
	return nil
}

// jobIDs reads the ids that the command lister shows.
func jobIDs(args []string, lister string) ([]int, error) {
	var ids []int
	for _, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 32)
		if err != nil || id < 1 {
			return nil, usagef("%q is not a job id; give a number from the ID column of `%s`", arg, lister)
		}
		ids = append(ids, int(id))
	}
	return ids, nil
}
