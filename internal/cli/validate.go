package cli

import (
	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// validated is one file's entry in the JSON for several. It has an error or a validation, never both.
type validated struct {
	File  string `json:"file"`
	Error string `json:"error,omitempty"`
	*taskfile.Validation
}

func (a *app) validateCommand() *cobra.Command {
	var flags taskFlags
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check task files, without a server",
		Long: `Check the form of task files. A field that Aloft cannot run is a warning here, and is refused at launch.
The JSON for one file is its tasks and warnings. For several it is a list of these, each
with its file, and with an error instead if it has one. The exit code is 1 if any file has an error.`,
		Example:           "  aloft validate examples/*.yaml\n  aloft validate task.yaml --infra local -o json",
		Args:              needs("FILE", "..."),
		ValidArgsFunction: completeFiles,
		RunE: func(_ *cobra.Command, paths []string) error {
			overrides, err := flags.overrides(a.config)
			if err != nil {
				return err
			}
			return a.validate(paths, overrides)
		},
	}
	a.registerTaskFlags(cmd, &flags)
	a.outputFlag(cmd)
	return cmd
}

func (a *app) validate(paths []string, overrides task.Overrides) error {
	var (
		results []validated
		outcome error
	)
	for _, path := range paths {
		report, err := validateFile(path, overrides)
		if err != nil {
			a.fail(err)
			results, outcome = append(results, validated{File: path, Error: err.Error()}), exitCode(exitFailure)
			continue
		}
		if results = append(results, validated{File: path, Validation: report}); a.output.json {
			continue
		}
		for _, warning := range report.Warnings {
			a.warn("%s", warning)
		}
		verdict := "valid"
		if n := len(report.Warnings); n > 0 {
			verdict += ", with " + plural(n, "warning")
		}
		if err := a.print("%s: %s", path, verdict); err != nil {
			return err
		}
	}
	var err error
	if a.output.json && len(paths) > 1 {
		err = printList(a.console, results)
	} else if a.output.json && outcome == nil {
		err = printJSON(a.console, results[0].Validation)
	}
	if err != nil {
		return err
	}
	return outcome
}

func validateFile(path string, overrides task.Overrides) (*taskfile.Validation, error) {
	data, err := taskfile.Read(path)
	if err != nil {
		return nil, err
	}
	file, err := taskfile.Parse(path, data, overrides)
	if err != nil {
		return nil, err
	}
	return new(taskfile.Report(file)), nil
}
