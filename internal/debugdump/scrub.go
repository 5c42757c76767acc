package debugdump

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/shell"
)

// shapes are secrets that are known by their look. The first group of each is kept.
var shapes = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`),
	regexp.MustCompile(`()\bsky_[A-Za-z0-9]{20,}`), // our tokens
	regexp.MustCompile(`(?i)(\bBearer |Authorization: Basic )[\w.~+/=-]{8,}`),
	regexp.MustCompile(`(?i)((?:password|passwd|token|secret|api_?key|access_?key|signature)=)(?:'[^'\n]*'|[^\s&"\\]+)`),
}

// userinfo goes whole, since a token may stand in the place of the user's name.
var userinfo = regexp.MustCompile(`(://)[^\s/"]+@`)

type scrubber struct{ values *redact.Redactor }

// newScrubber hides values as they are, and as a shell command, a quoted string or a URL would hold them.
func newScrubber(values []string) scrubber {
	var forms []string
	for _, v := range values {
		quoted, line := strconv.Quote(v), shell.Line(v)
		if strings.HasPrefix(line, "'") {
			line = line[1 : len(line)-1]
		}
		if len(v) >= redact.MinLength {
			forms = append(forms, v, quoted[1:len(quoted)-1], line, url.QueryEscape(v), url.PathEscape(v))
		}
	}
	return scrubber{redact.New(forms)}
}

func (s scrubber) text(text string) string {
	text = userinfo.ReplaceAllString(s.values.String(text), "${1}"+redact.Marker+"@")
	for _, shape := range shapes {
		text = shape.ReplaceAllString(text, "${1}"+redact.Marker)
	}
	return text
}

// value scrubs the strings of decoded JSON, in place.
func (s scrubber) value(value any) any {
	switch v := value.(type) {
	case string:
		return s.text(v)
	case []any:
		for i := range v {
			v[i] = s.value(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = s.value(v[key])
		}
	}
	return value
}
