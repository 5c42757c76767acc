package textfile

import "strings"

// What word processors, chats and web pages put in place of what was typed.
const (
	CurlyQuotes = "“”„‘’‚"
	OddSpaces   = "\u00a0\u2007\u202f\u200b\u2060\ufeff"
)

// Pasted says what makes a value that has no quotes differ from what it looks like, with the fix, or
// returns "". It does not repeat the value, which may be a secret.
func Pasted(unquoted string) string {
	switch {
	case strings.IndexAny(unquoted, CurlyQuotes) == 0:
		return "starts with a curly quote, which counts as text; type straight quotes in its place, or around it to keep it"
	case strings.ContainsAny(unquoted, OddSpaces):
		return "holds a no-break or invisible space, which counts as text; type a plain space, or use quotes to keep it"
	}
	return ""
}
