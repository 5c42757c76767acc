package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/usercsv"
	"github.com/aloft-run/aloft/test/harness"
)

// team measures a server that many people share.
var team = []benchmark{{"auth", authentication}}

func microseconds(x float64) string { return fmt.Sprintf("%.0f µs", x*1e6) }

// authentication times a route that does no more than admit its caller and say who that is.
func authentication(s *session) {
	const users, active, allowance = 1000, 50, 0.001
	w := harness.New(s)
	w.Config("auth: {proxy: {trusted_addresses: [127.0.0.1]}}\n")
	hash, err := bcrypt.GenerateFromPassword([]byte(harness.Password), bcrypt.DefaultCost)
	require.NoError(s, err)
	rows := make([]usercsv.Row, users)
	for i := range rows {
		rows[i] = usercsv.Row{Name: fmt.Sprint("person", i), Password: string(hash), Role: domain.RoleUser}
	}
	require.Equal(s, users, harness.JSON[rest.UserImport](w, "users", "import", w.Write("users.csv", usercsv.Write(rows))).SuccessCount)

	endpoint, client := w.Server().Endpoint, &http.Client{Transport: &http.Transport{}}
	s.Cleanup(client.CloseIdleConnections)
	timed := func(path, header, value string) float64 {
		req, err := http.NewRequest(http.MethodGet, endpoint+path, nil)
		require.NoError(s, err)
		req.Header.Set(header, value)
		start := time.Now()
		resp, err := client.Do(req)
		require.NoError(s, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		took := time.Since(start).Seconds()
		require.NoError(s, err)
		require.Equal(s, http.StatusOK, resp.StatusCode, string(body))
		return took
	}
	// Each call takes the next of the values, so that no one caller stays warm.
	inTurn := func(header string, values []string) func() float64 {
		next := -1
		return func() float64 {
			next++
			return timed(rest.PathUsers+"/role", header, values[next%len(values)])
		}
	}
	floor := func() float64 { return timed("/livez", "Accept", "application/json") }
	const floorName = "GET /livez, which admits anyone and reads nothing"

	var names, passwords, tokens []string
	for i, row := range rows {
		if names = append(names, row.Name); i%(users/active) == 0 {
			passwords = append(passwords, harness.Basic(row.Name, harness.Password))
		}
	}
	s.measure(measure{
		name: "a password's first call, which is slow by design", unit: seconds, runs: active,
		figure: inTurn("Authorization", passwords), floorName: "one bcrypt comparison",
		floor: func() float64 {
			start := time.Now()
			require.NoError(s, bcrypt.CompareHashAndPassword(hash, []byte(harness.Password)))
			return time.Since(start).Seconds()
		},
	})
	const proxyHeader = "X-Auth-Request-Email"
	for _, name := range names {
		made := harness.Decode[rest.NewToken](s, w.Call(http.MethodPost, rest.PathSignIn, rest.TokenBody{}, "Authorization", "", proxyHeader, name))
		tokens = append(tokens, "Bearer "+made.Token)
	}
	for _, way := range []struct {
		name string
		call func() float64
	}{
		{"basic auth, 50 of 1,000 users in turn", inTurn("Authorization", passwords)},
		{"a token, 1,000 users in turn", inTurn("Authorization", tokens)},
		{"a proxy's header, 1,000 users in turn", inTurn(proxyHeader, names)},
	} {
		s.measure(measure{
			name: "a call with " + way.name, unit: microseconds, runs: users, figure: way.call, floor: floor, floorName: floorName,
			beside: func(floor float64) float64 { return floor + allowance },
		})
	}
}
