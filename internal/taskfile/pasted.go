package taskfile

import (
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/textfile"
)

// pasteMarks are what copying from a web page or a chat leaves behind. They are
// looked for only in a file that has problems, since a script may hold them.
var pasteMarks = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "this is a Markdown code fence; remove it, and the closing one"},
	{regexp.MustCompile(`(?m)^ *([\w-]+:)?\x{a0}`), "there is a no-break space in the indentation or after the colon; type a plain space"},
	{regexp.MustCompile(`(?m)^[ -]*([\w-]+: +)?(\[(.*, *)?)?[` + textfile.CurlyQuotes + `]`), "YAML takes a curly quote for text; type straight quotes"},
}

func (p *parser) explainPaste(text string) {
	for _, mark := range pasteMarks {
		if at := mark.pattern.FindStringIndex(text); at != nil {
			p.report(Problem{Line: 1 + strings.Count(text[:at[0]], "\n"), Message: mark.advice})
		}
	}
}

// remarkPasted warns of the values below n that are not what they look like.
func (p *parser) remarkPasted(n *node) {
	if n.pasted != "" {
		p.remarkf(n, "%s", n.pasted)
	}
	for _, kid := range n.kids {
		p.remarkPasted(kid)
	}
}

// scriptSlips change what a shell does, and are hard to see. What follows a quote or a # on its line may be meant.
var scriptSlips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^[^#\n]* \\[ \t]+$`), `has a blank after its \, so the command ends there; remove the blank`},
	{regexp.MustCompile(`(?m)^[^#"'\n]*[` + textfile.OddSpaces + `]`), "has a no-break or invisible space, which the shell takes for text; type a plain space"},
	{regexp.MustCompile(`(?m)^([^#"'\n]*[ =])?[` + textfile.CurlyQuotes + `]`), "has a curly quote, which the shell takes for text; type straight quotes"},
}

// script returns a shell script as it is written, and warns of its slips.
func (p *parser) script(n *node) string {
	text := p.text(n)
	if text == "" {
		return ""
	}
	n.pasted = "" // the shell's quotes count here, and not YAML's
	for _, slip := range scriptSlips {
		if at := slip.pattern.FindStringIndex(text); at != nil {
			p.remarkf(n, "line %d of the script %s", 1+strings.Count(text[:at[0]], "\n"), slip.advice)
		}
	}
	return text
}
