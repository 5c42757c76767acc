package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/usercsv"
)

// maxPlainPasswords bounds the hashing that one import asks for, to about a minute.
const maxPlainPasswords = 1000

// importUsers adds all of a file's people or none. It finds every fault that it can before it hashes anything.
func (s *server) importUsers(c echo.Context, body rest.UserImportBody) error {
	ctx := c.Request().Context()
	rows, err := usercsv.Read([]byte(body.CSVContent))
	if err != nil {
		return invalid("nobody was imported: %v", err)
	}
	people, plain := make([]domain.Account, len(rows)), 0
	for i, row := range rows {
		if err := s.checkRow(c, row); domain.KindOf(err) == domain.ErrInvalid {
			return invalid("nobody was imported: line %d: %v", row.Line, err)
		} else if err != nil {
			return err
		}
		if row.Password != "" && !auth.IsHash(row.Password) {
			plain++
		}
		people[i].User = domain.User{Name: row.Name, Role: cmp.Or(row.Role, s.Auth.DefaultRole)}
	}
	if plain > maxPlainPasswords {
		return invalid("nobody was imported: the file has %d passwords to hash, and %d is the most; split it", plain, maxPlainPasswords)
	}
	for i, row := range rows {
		if row.Password != "" {
			if people[i].PasswordHash, err = s.Auth.HashUnlessHashed(ctx, row.Password); err != nil {
				return err
			}
		}
	}
	if _, err := s.Store.AddPeople(ctx, people...); err != nil {
		return err
	}
	var admins []string
	for _, person := range people {
		noteObject(ctx, "user %s", person.Name)
		if person.Role == domain.RoleAdmin {
			admins = append(admins, person.Name)
		}
	}
	noteDetail(ctx, "%d users, admins: %s", len(people), cmp.Or(strings.Join(admins, " "), "none"))
	return c.JSON(http.StatusOK, rest.UserImport{SuccessCount: len(rows), TotalProcessed: len(rows), ParseErrors: []string{}, CreationErrors: []string{}})
}

// checkRow quotes no cell: with the columns mixed up, any may be a password.
func (s *server) checkRow(c echo.Context, row usercsv.Row) error {
	if domain.CheckUserName(row.Name) != nil {
		return invalid("the username is too long, or has a character that none may have; `aloft users create NAME` says which")
	}
	switch _, err := s.Store.AccountNamed(c.Request().Context(), row.Name); {
	case err == nil:
		return invalid("a user or service account has this name already; remove the row, and change them with `aloft users update`")
	case domain.KindOf(err) != domain.ErrNotFound:
		return err
	case row.Password == "":
		return nil
	}
	return auth.CheckPasswordOrHash(row.Password)
}

// exportUsers leaves out the holder of the token file. Every server has its own, so that row would stop an import.
func (s *server) exportUsers(c echo.Context) error {
	people, err := s.Store.People(c.Request().Context())
	if err != nil {
		return err
	}
	var rows []usercsv.Row
	for _, person := range people {
		if !person.Local {
			rows = append(rows, usercsv.Row{Name: person.Name, Password: person.PasswordHash, Role: person.Role})
		}
	}
	noteDetail(c.Request().Context(), "%d users", len(rows))
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.JSON(http.StatusOK, rest.UserExport{CSVContent: usercsv.Write(rows), UserCount: len(rows)})
}
