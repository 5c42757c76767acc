package api

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func importOf(csv string) string {
	return string(must(json.Marshal(rest.UserImportBody{CSVContent: csv})))
}

func TestAnImportIsAllOrNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for row, cause := range map[string]string{
		"BOB,,": "has this name already", "cy,short,": "at least 8", "cy,$6$salt$hash,": "neither bcrypt", "cy,,boss": "role is unknown", "c:y,,": "username",
	} {
		reply := l.gets(http.StatusBadRequest, "ada", "POST /users/import", importOf("username,password,role\nsound,,\n"+row))
		require.Contains(t, reply, "line 3")
		require.Contains(t, reply, cause)
	}
	require.Len(t, answerOf[[]rest.Account](l, "ada", "GET /users", ""), len(l.people))
}

func TestAnExportMovesPeopleToAnotherServer(t *testing.T) {
	t.Parallel()
	from, to := newLab(t), newLab(t)
	answerOf[rest.UserImport](from, "ada", "POST /users/import", importOf("\ufeffUsername;Password;Role\r\n=1+1;\"open; sesame\";\r\n;;\r\n"))
	for _, name := range []string{"bob", "eve", "vic"} {
		to.gets(http.StatusOK, "ada", "POST /users/delete", `{"user_id": "id-`+name+`"}`)
	}
	export := answerOf[rest.UserExport](from, "ada", "GET /users/export", "")
	require.Contains(t, export.CSVContent, "\n'=1+1,$2a$")
	require.Equal(t, 4, answerOf[rest.UserImport](to, "ada", "POST /users/import", importOf(export.CSVContent)).SuccessCount)
	require.Equal(t, export, answerOf[rest.UserExport](to, "ada", "GET /users/export", ""))
	require.Equal(t, domain.RoleUser, answerOf[rest.Caller](to, "", whoRoute, "", basic("=1+1", "open; sesame")...).Role)
}
