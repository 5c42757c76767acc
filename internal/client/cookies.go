package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aloft-run/aloft/internal/textfile"
)

const (
	// CookieFileVariable names the cookie file, as it does for SkyPilot.
	CookieFileVariable = "SKYPILOT_API_COOKIE_FILE"
	defaultCookieFile  = "~/.sky/cookies.txt"
)

// cookieFile holds what gets a call past an auth proxy. It is never written.
type cookieFile struct {
	path string
	jar  *cookiejar.Jar
	// fault is told only to someone whom a proxy turns away: others need no cookies.
	fault error
}

func readCookies(path string) cookieFile {
	f := cookieFile{path: cmp.Or(path, defaultCookieFile)}
	f.jar, _ = cookiejar.New(nil) // it has no way to fail
	data, err := os.ReadFile(ExpandPath(f.path))
	var text string
	if err == nil {
		text, err = textfile.Decode(data)
	}
	f.fault = err
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimPrefix(strings.TrimLeft(line, " "), "#HttpOnly_")
		if strings.TrimSpace(line) != "" && line[0] != '#' && !f.add(line) && f.fault == nil {
			f.fault = fmt.Errorf("line %d is not a cookie in the Netscape format, which has seven fields between tabs", i+1)
		}
	}
	return f
}

// add takes a line whose fields are host, subdomains too, path, HTTPS only, expiry, name and value.
func (f cookieFile) add(line string) bool {
	fields := strings.Split(strings.TrimSpace(line), "\t")
	if len(fields) == 6 { // the value is empty
		fields = append(fields, "")
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	if len(fields) != 7 || strings.ContainsFunc(fields[5], unicode.IsControl) {
		return false
	}
	expiry, err := strconv.ParseFloat(cmp.Or(fields[4], "0"), 64)
	if err != nil {
		return false
	}
	cookie := &http.Cookie{Path: fields[2], Secure: strings.EqualFold(fields[3], "TRUE"), Name: fields[5], Value: strings.Trim(fields[6], `"`)}
	cookie.Quoted = cookie.Value != fields[6]
	host := strings.TrimPrefix(fields[0], ".")
	if host == "localhost.local" { // how Python saves localhost
		host = "localhost"
	}
	if strings.EqualFold(fields[1], "TRUE") {
		cookie.Domain = host
	}
	if expiry == 0 || expiry > float64(time.Now().Unix()) { // zero lasts for a browser's session
		f.jar.SetCookies(&url.URL{Scheme: "https", Host: host}, []*http.Cookie{cookie})
	}
	return true
}

// explain says why the cookies did not get a call to u through.
func (f cookieFile) explain(u *url.URL) string {
	switch {
	case errors.Is(f.fault, fs.ErrNotExist):
		return "there is no cookie file at " + f.path
	case f.fault != nil:
		return fmt.Sprintf("%s cannot be read: %v", f.path, f.fault)
	case len(f.jar.Cookies(u)) == 0:
		return fmt.Sprintf("%s has no unexpired cookie for %s://%s", f.path, u.Scheme, u.Hostname())
	}
	return "it does not accept the cookies in " + f.path
}
