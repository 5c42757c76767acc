// Package rbac holds the path rules that take routes away from a role.
package rbac

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// Rule denies calls to a role, and to those below it.
type Rule struct {
	Role domain.Role
	// Method is an HTTP method, or * for all.
	Method string
	// Path is a pattern of Casbin's keyMatch2 for the whole path: /* is any remainder and :name is one segment.
	Path        string
	Description string
}

// Blocklist is rules that have been checked. The zero one denies nothing.
type Blocklist []compiled

type compiled struct {
	Rule
	path *regexp.Regexp
}

var (
	methods  = []string{"*", http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	wildcard = regexp.MustCompile(`/\*|:[^/]+`)
)

// Compile checks rules, and names the first that is unsound.
func Compile(rules ...Rule) (list Blocklist, err error) {
	for _, rule := range rules {
		rule.Method = strings.ToUpper(rule.Method)
		switch {
		case !slices.Contains(domain.Roles, rule.Role):
			return nil, fmt.Errorf("the rule for %q is for the role %q; write viewer, user or admin", rule.Path, rule.Role)
		case !slices.Contains(methods, rule.Method):
			return nil, fmt.Errorf("the rule for %q has the method %q; write one of: %s", rule.Path, rule.Method, strings.Join(methods, " "))
		case !strings.HasPrefix(rule.Path, "/"):
			return nil, fmt.Errorf("the rule's path %q does not start with /; write it like /jobs/* or /users/:id", rule.Path)
		}
		path, err := pattern(rule.Path)
		if err != nil {
			return nil, fmt.Errorf("the rule's path %q %w", rule.Path, err)
		}
		list = append(list, compiled{rule, path})
	}
	return list, nil
}

// pattern differs from Casbin's in one way: what is no wildcard stands for itself. A rule that
// relied on a regular expression would then deny nothing, so it is refused.
func pattern(path string) (*regexp.Regexp, error) {
	if i := strings.IndexAny(wildcard.ReplaceAllString(path, ""), `*+?()[]{}|^$\`); i >= 0 {
		return nil, fmt.Errorf("has a wildcard that is not /* or :name; write one rule for each path")
	}
	var expr strings.Builder
	from := 0
	for _, at := range wildcard.FindAllStringIndex(path, -1) {
		expr.WriteString(regexp.QuoteMeta(path[from:at[0]]))
		if from = at[1]; path[at[0]] == '/' {
			expr.WriteString("/.*")
		} else {
			expr.WriteString("[^/]+")
		}
	}
	compiled, err := regexp.Compile("(?s)^" + expr.String() + regexp.QuoteMeta(path[from:]) + "$")
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return compiled, nil
}

// Denial returns the first rule that denies a call, if one does.
func (l Blocklist) Denial(role domain.Role, method, path string) (Rule, bool) {
	for _, rule := range l {
		if rule.Role.Covers(role) && (rule.Method == "*" || rule.Method == method) && rule.path.MatchString(path) {
			return rule.Rule, true
		}
	}
	return Rule{}, false
}
