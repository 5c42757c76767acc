package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Unauthenticated is a 401 from the server itself. It wraps a [domain.Error].
type Unauthenticated struct{ error }

func (u Unauthenticated) Unwrap() error { return u.error }

// problem turns an HTTP error into a [domain.Error] if the server explained it. None is worth a retry.
func (c *Client) problem(target Target, resp *http.Response) error {
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxProblemSize))
	if err != nil && resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusTooManyRequests {
		return outage{err}
	}
	var body struct {
		rest.Problem
		Message string `json:"message"` // of a version mismatch
	}
	_ = json.Unmarshal(data, &body) // a proxy's page leaves it empty
	asked := resp.Request.URL
	to, _ := resp.Location() // nil if there is none
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized && body.Detail != "":
		return Unauthenticated{c.refused(target, body.Detail)}
	case body.Detail != "":
		return &domain.Error{Kind: body.Type, Message: body.Detail}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return c.turnedAway(target, asked, "answered "+resp.Status)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s has had too many calls; try again later (Retry-After: %s)", target.Endpoint, cmp.Or(resp.Header.Get("Retry-After"), "not given"))
	case body.Message != "":
		return &domain.Error{Kind: body.Type, Message: body.Message}
	case status == http.StatusBadRequest && asked.Scheme == "http" && strings.Contains(string(data), "HTTPS"): // as Go and nginx say it
		return fmt.Errorf("%s serves only HTTPS; use %s", target.Endpoint, strings.Replace(target.Endpoint, "http://", "https://", 1))
	case status/100 != 3 || to == nil:
		return notAloft(target, asked.Path, resp.Status)
	}
	place := to.Scheme + "://" + to.Host + to.EscapedPath() // a query may hold a secret
	if moved, ok := strings.CutSuffix(place, strings.TrimPrefix(asked.Scheme+"://"+asked.Host+asked.EscapedPath(), target.Endpoint)); ok && moved != target.Endpoint {
		return fmt.Errorf("%s has moved to %s; if you trust that, run `aloft api login -e %[2]s`", target.Endpoint, moved)
	}
	return c.turnedAway(target, asked, "redirects to a sign-in page, "+place)
}

func (c *Client) refused(target Target, cause string) error {
	switch {
	case target.password != nil:
		return domain.Errorf(domain.ErrForbidden, "%s", cause)
	case target.Token == "":
		return domain.Errorf(domain.ErrForbidden, "the server at %s wants a token; run `aloft api login -e %[1]s`, or set ALOFT_TOKEN", target.Endpoint)
	}
	return domain.Errorf(domain.ErrForbidden, "the server at %s refused the token%s: %s", target.Endpoint, c.configured.origin, cause)
}

// turnedAway explains a refusal by something in front of the server.
func (c *Client) turnedAway(target Target, asked *url.URL, how string) error {
	if c.cookies.jar == nil {
		return notAloft(target, asked.Path, "a refusal: it "+how)
	}
	return domain.Errorf(domain.ErrForbidden, "a proxy at %s %s, and %s; sign in there with a browser, and save its cookies "+
		"in the Netscape format to that file, or to one that %s names", target.Endpoint, how, c.cookies.explain(asked), CookieFileVariable)
}

func notAloft(target Target, path, answer string) error {
	return fmt.Errorf("%s answered %s with %s; check that the endpoint is an Aloft server of this version", target.Endpoint, path, answer)
}
