package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/usercsv"
)

const maxUserFile = 4 << 20

// plannedUser is a row of `users import --dryrun`.
type plannedUser struct {
	Line        int         `json:"line"`
	Name        string      `json:"name"`
	Role        domain.Role `json:"role"`
	HasPassword bool        `json:"has_password"`
}

func (a *app) usersImportCommand() *cobra.Command {
	var dryrun bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Add people from a CSV file (for admins)",
		Long: `Add all of the people in a CSV file with the columns username, password and role, or none of them.
A password may be empty, or a hash from an export. FILE may be - for standard input.`,
		Args:              needs("FILE"),
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			text, rows, err := a.readUsers(args[0])
			if err != nil {
				return err
			} else if dryrun {
				return a.showPlannedUsers(rows)
			} else if err := a.connect(); err != nil {
				return err
			}
			result, err := a.client.ImportUsers(cmd.Context(), text)
			if err != nil {
				return err
			}
			if a.say("Imported %s.", plural(result.SuccessCount, "user")); a.output.json {
				return printJSON(a.console, result)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&dryrun, "dryrun", false, "show how the file is read, and ask nothing of the server")
	a.outputFlag(cmd)
	return cmd
}

// readUsers decodes the file here, since JSON carries only UTF-8.
func (a *app) readUsers(path string) (text string, rows []usercsv.Row, err error) {
	source := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxUserFile+1))
	if err != nil {
		return "", nil, err
	} else if len(data) > maxUserFile {
		return "", nil, fmt.Errorf("%s is larger than %d MiB; split it", path, maxUserFile>>20)
	}
	text, guessed, err := usercsv.Decode(data)
	if err == nil {
		rows, err = usercsv.Read([]byte(text))
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	} else if guessed {
		a.warn("%s is not UTF-8, so it is read as Windows-1252; check the accents in its names and passwords", path)
	}
	return text, rows, nil
}

func (a *app) showPlannedUsers(rows []usercsv.Row) error {
	var users []plannedUser
	t := newTable("NAME", "ROLE", "PASSWORD")
	for _, row := range rows {
		users = append(users, plannedUser{row.Line, row.Name, row.Role, row.Password != ""})
		t.add(row.Name, string(row.Role), map[bool]string{true: "given"}[row.Password != ""])
	}
	if a.output.json {
		return printList(a.console, users)
	}
	return a.print("%s", t.render(a.outs))
}

func (a *app) usersExportCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the people as CSV (for admins)",
		Long: `Write the people, their roles and their passwords' hashes as CSV that an import takes back.
FILE must be new, and is closed to other users. Without it, the CSV goes to standard output.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeFiles,
	}, func(ctx context.Context, args []string) error {
		toFile := len(args) > 0 && args[0] != "-"
		if toFile && a.output.json {
			return usagef("-o json goes to standard output; leave out either it or FILE")
		}
		export, err := a.client.ExportUsers(ctx)
		switch {
		case err != nil:
			return err
		case a.output.json:
			return printJSON(a.console, export)
		case !toFile:
			return a.write(a.stdout, export.CSVContent)
		}
		if err = writeUsers(args[0], export.CSVContent); err == nil {
			a.say("Wrote %s to %s.", plural(export.UserCount, "user"), args[0])
		}
		return err
	})
}

func writeUsers(path, text string) error {
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		text = "\ufeff" + text // or Excel would not take it for UTF-8
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or name another file", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
