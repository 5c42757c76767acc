package client

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCookiesGoOnlyWhereTheyBelong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cookies.txt")
	require.NoError(t, os.WriteFile(path, []byte("# Netscape HTTP Cookie File\r\n\r\n"+
		".lab.test\tTRUE\t/\tFALSE\t\twide\ta|b=\r\n"+
		"#HttpOnly_aloft.lab.test\tFALSE\t/\tTRUE\t99999999999\tsecure\t\"q\"\r\n"+
		"aloft.lab.test\tFALSE\t/\tFALSE\t1\texpired\tx\r\n"+
		"aloft.lab.test\tFALSE\t/other\tFALSE\t0\tdeep\tx\r\n"+
		"aloft.lab.test FALSE / FALSE 0 spaced sesame\r\n"+
		"localhost.local\tFALSE\t/\tFALSE\t0\tpython\tx\r\n"), 0o600))
	f := readCookies(path)
	for address, want := range map[string]string{
		"https://aloft.lab.test:8443/status": `[wide=a|b= secure="q"]`,
		"http://aloft.lab.test/status":       `[wide=a|b=]`,
		"https://sub.aloft.lab.test/":        `[wide=a|b=]`,
		"https://otherlab.test/":             `[]`,
		"http://localhost:1/":                `[python=x]`,
	} {
		u, err := url.Parse(address)
		require.NoError(t, err)
		require.Equal(t, want, fmt.Sprint(f.jar.Cookies(u)), address)
	}
	require.ErrorContains(t, f.fault, "line 7 ")
	require.NotContains(t, f.fault.Error(), "sesame")
}

func TestBlanksAroundACookieAreNotPartOfIt(t *testing.T) {
	const start = "lab.test\tFALSE\t/\tFALSE\t0\t"
	path := filepath.Join(t.TempDir(), "cookies.txt")
	require.NoError(t, os.WriteFile(path, []byte(start+"a \t1 \n"+start+"b\t2\t\n"+start+"c\n"+start+"\x1b[1md\t4\n"), 0o600))
	f := readCookies(path)
	require.Equal(t, "[a=1 b=2 c=]", fmt.Sprint(f.jar.Cookies(&url.URL{Scheme: "http", Host: "lab.test"})))
	require.ErrorContains(t, f.fault, "line 4 ")
}

func TestAProxysRefusalIsExplainedAndFinal(t *testing.T) {
	t.Setenv(CookieFileVariable, filepath.Join(t.TempDir(), "none"))
	for _, tc := range []struct {
		status         int
		location, want string
	}{
		{302, "/start?state=sesame", "/start, and there is no cookie file at "},
		{308, "https://127.0.0.1:1/sites", "has moved to https://127.0.0.1:1;"},
		{401, "", "answered 401 Unauthorized, and there is no cookie file"},
		{403, "", "answered 403 Forbidden"},
		{429, "", "too many calls"},
	} {
		var calls atomic.Int32
		c := remote(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Location", tc.location)
			w.WriteHeader(tc.status)
		}).URL)
		_, overREST := c.Sites(t.Context())
		_, overSocket := c.WebSocket(t.Context(), "/sites", nil)
		for _, err := range []error{overREST, overSocket} {
			require.ErrorContains(t, err, tc.want)
			require.NotContains(t, err.Error(), "sesame")
		}
		require.EqualValues(t, 2, calls.Load())
	}
}
