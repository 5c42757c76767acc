package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
	"github.com/aloft-run/aloft/internal/textfile"
)

// entry is a task file that is fit to send.
type entry struct {
	filename  string // empty for a command
	text      string
	overrides task.Overrides
	file      *task.File
}

// readEntry reads ENTRY, and refuses what the server would refuse wherever the task ran.
// The notices are those of the kind of launch. Warnings are left to the request's log.
func (a *app) readEntry(words []string, overrides task.Overrides, notices func(*task.File) []task.Notice) (*entry, error) {
	e := &entry{overrides: overrides}
	var data []byte
	switch {
	case len(words) == 0:
		data = []byte("{}\n")
	case len(words) > 1 && isYAMLName(words[0]):
		return nil, usagef("unexpected %q after the task file %s; give one file, or a command", words[1], words[0])
	case len(words) == 1 && isTaskFile(words[0]):
		var err error
		if data, err = taskfile.Read(words[0]); err != nil {
			return nil, err
		}
		e.filename = words[0]
	default:
		command := strings.Join(words, " ")
		if strings.TrimSpace(command) == "" {
			return nil, usagef("ENTRY is empty; give a task file or a command")
		}
		if file := taskFileLike(command); file != "" {
			a.warn("%s is taken for a command; for the task file, give %s", printable(command), printable(file))
		}
		data = taskfile.FromCommand(command)
	}
	file, err := taskfile.Parse(e.filename, data, overrides)
	if err != nil {
		return nil, err
	}
	// The text travels in JSON, which cannot carry UTF-16.
	if e.text, err = textfile.Decode(data); err != nil {
		return nil, err
	}
	e.file = file
	all := append(file.Notices(), notices(file)...)
	var missing []error
	for i := range file.Tasks {
		all = append(all, file.Tasks[i].Notices()...)
		missing = append(missing, file.Tasks[i].MissingVars())
	}
	return e, errors.Join(e.refusal(all), errors.Join(missing...))
}

// refusal joins the notices that refuse, or is nil.
func (e *entry) refusal(notices []task.Notice) error {
	var lines []string
	for _, notice := range notices {
		if line := notice.In(e.filename); notice.Refuse && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// checkCandidates refuses a task none of whose resources can be launched.
func (e *entry) checkCandidates() error {
	var all []task.Notice
	for _, t := range e.file.Tasks {
		if slices.ContainsFunc(t.Candidates, func(r task.Resources) bool { return e.refusal(r.Notices()) == nil }) {
			continue
		}
		for _, candidate := range t.Candidates {
			all = append(all, candidate.Notices()...)
		}
	}
	return e.refusal(all)
}

func hasYAMLSuffix(word string) bool {
	ext := strings.ToLower(filepath.Ext(word))
	return ext == ".yaml" || ext == ".yml"
}

// isYAMLName tells "task.yaml" from "python train.py --config a.yaml".
func isYAMLName(word string) bool { return hasYAMLSuffix(word) && !strings.ContainsAny(word, " \t\n") }

// isTaskFile decides whether a lone word is a file to read or a command to run.
func isTaskFile(word string) bool {
	if isYAMLName(word) {
		return true // even if missing: running it as a command would hide the slip
	}
	if info, err := os.Stat(word); err != nil || info.IsDir() {
		return false
	}
	if hasYAMLSuffix(word) {
		return true
	}
	_, notProgram := exec.LookPath(word)
	return notProgram != nil && !errors.Is(notProgram, exec.ErrDot)
}

// taskFileLike is the task file that a command names but for its extension, if there is one.
func taskFileLike(command string) string {
	for _, file := range []string{command + ".yaml", command + ".yml"} {
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return file
		}
	}
	return ""
}

// gitCredentials reads what opens a private git workdir.
func (e *entry) gitCredentials() (token, sshKey string, err error) {
	if !slices.ContainsFunc(e.file.Tasks, func(t task.Task) bool { return t.Workdir != nil && t.Workdir.URL != "" }) {
		return "", "", nil
	}
	if path := os.Getenv("GIT_SSH_KEY_PATH"); path != "" {
		key, err := os.ReadFile(expandHome(path))
		if err != nil {
			return "", "", fmt.Errorf("cannot read the key in GIT_SSH_KEY_PATH: %w; correct or unset it", err)
		}
		sshKey = string(key)
	}
	return os.Getenv("GIT_TOKEN"), sshKey, nil
}

// expandHome replaces a leading ~ as a shell would.
func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return home + path[1:]
		}
	}
	return path
}

var (
	urlCredentials = regexp.MustCompile(`(https?://)[^/@\s]+@`)
	shellSafe      = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// commandLine is the command as typed, without the values of secrets, for the server's record.
func commandLine(args []string, f *task.File) string {
	words := []string{"aloft"}
	for i, arg := range args {
		// By place as well as by value: a --secret that a later one replaced is not in f.
		assignment, inline := strings.CutPrefix(arg, "--"+flagSecret+"=")
		if name, _, hasValue := strings.Cut(assignment, "="); hasValue && (inline || i > 0 && args[i-1] == "--"+flagSecret) {
			arg = strings.TrimSuffix(arg, assignment) + name + "=" + task.Redacted
		} else {
			arg = urlCredentials.ReplaceAllString(f.Redact(arg), "${1}"+task.Redacted+"@")
		}
		if !shellSafe.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
