package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// lint lists what a launch would refuse or warn of, each at its line. It reads nothing and records nothing.
func lint(c echo.Context, body rest.LintBody) error {
	report := rest.Lint{Findings: []rest.Finding{}, Tasks: []rest.LintedTask{}, Unset: []task.UnsetVar{}}
	file, err := taskfile.Parse("task", []byte(body.Task), body.Overrides)
	if faults, ok := errors.AsType[*taskfile.Error](err); ok {
		for _, p := range faults.Problems {
			report.Findings = append(report.Findings, rest.Finding{Severity: rest.SeverityError, Line: p.Line, Flag: p.Flag, Field: p.Field, Message: p.Message})
		}
		report.More = faults.More
		return c.JSON(http.StatusOK, report)
	} else if err != nil {
		return err
	}
	notices := launchNotices(file, (*task.File).ClusterNotices)
	if body.Managed {
		notices = launchNotices(file, (*task.File).JobNotices)
	}
	report.Name = file.Name
	for _, t := range file.Tasks {
		report.Tasks = append(report.Tasks, rest.LintedTask{Name: t.Name, Resources: t.Requested(), Infra: t.Candidates[0].Infra.String()})
		report.Unset = append(report.Unset, t.Unset...)
		for _, v := range t.Unset {
			notices = append(notices, v.Refusal())
		}
		if body.NoUploads {
			notices = append(notices, localFiles(t)...)
		}
	}
	for _, n := range notices {
		f := rest.Finding{Severity: rest.SeverityWarning, Line: n.Line, Field: n.Field, Message: n.Message}
		if n.Refuse {
			f.Severity = rest.SeverityError
		}
		if !slices.Contains(report.Findings, f) {
			report.Findings = append(report.Findings, f)
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b rest.Finding) int { return cmp.Compare(a.Line, b.Line) })
	return c.JSON(http.StatusOK, report)
}

// localFiles refuses each path that would have to be uploaded.
func localFiles(t task.Task) (refusals []task.Notice) {
	refuse := func(field, message string) {
		refusals = append(refusals, task.Notice{Field: field, Line: t.Lines[field], Message: message, Refuse: true})
	}
	if t.Workdir != nil && t.Workdir.Path != "" {
		refuse("workdir", "a folder on your machine cannot be sent from here; name a git repository with workdir: {url: URL}, or launch this file with the aloft command")
	}
	for _, m := range t.Mounts {
		if len(m.LocalSources()) > 0 {
			refuse("file_mounts."+t.Redact(m.Dest), "a file on your machine cannot be sent from here; fetch it in setup, or launch this file with the aloft command")
		}
	}
	return refusals
}
