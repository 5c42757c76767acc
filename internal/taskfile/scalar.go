package taskfile

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The unquoted scalars that PyYAML does not take for strings. They follow YAML
// 1.1, where Go's libraries follow 1.2.
var (
	nullPattern  = regexp.MustCompile(`^(~|null|Null|NULL|)$`)
	truePattern  = regexp.MustCompile(`^(yes|Yes|YES|true|True|TRUE|on|On|ON)$`)
	falsePattern = regexp.MustCompile(`^(no|No|NO|false|False|FALSE|off|Off|OFF)$`)
	intPattern   = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)$`)
	floatPattern = regexp.MustCompile(`^(([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?` +
		`|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	datePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
	timePattern = regexp.MustCompile(`^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?` +
		`(?:[ \t]*(Z|([-+])(\d\d?)(?::(\d\d))?))?$`)
)

// maxDigits is where Python stops converting integers. Longer ones stay as written.
const maxDigits = 4300

// resolve gives an unquoted scalar's type, and its text after Python's str().
func resolve(s string) (kind, string) {
	switch {
	case len(s) > maxDigits:
	case nullPattern.MatchString(s):
		return nullKind, ""
	case truePattern.MatchString(s):
		return boolKind, "True"
	case falsePattern.MatchString(s):
		return boolKind, "False"
	case intPattern.MatchString(s):
		if text, ok := pythonInt(s); ok {
			return numberKind, text
		}
	case floatPattern.MatchString(s):
		return numberKind, pythonFloat(parseFloat(s))
	case datePattern.MatchString(s):
		return dateKind, s
	default:
		if m := timePattern.FindStringSubmatch(s); m != nil {
			return dateKind, pythonTime(m)
		}
	}
	return stringKind, s
}

// unsigned takes the sign and the underscores off a number.
func unsigned(s string) (digits string, negative bool) {
	return strings.TrimLeft(strings.ReplaceAll(s, "_", ""), "+-"), s[0] == '-'
}

func pythonInt(s string) (string, bool) {
	digits, negative := unsigned(s)
	parts := strings.Split(digits, ":")
	n, ok := new(big.Int).SetString(parts[0], 0) // base 0 reads 0b, 0x and a leading 0 as YAML 1.1 does
	if !ok {
		return "", false
	}
	for _, part := range parts[1:] {
		n.Add(n.Mul(n, big.NewInt(60)), big.NewInt(int64(atoi(part))))
	}
	if negative {
		n.Neg(n)
	}
	return n.String(), true
}

func parseFloat(s string) float64 {
	digits, negative := unsigned(strings.ToLower(s))
	if digits == ".inf" || digits == ".nan" {
		digits = digits[1:]
	}
	// Base 60 is summed from the right, as PyYAML does, so that it rounds the same.
	parts := strings.Split(digits, ":")
	sum, scale := 0.0, 1.0
	for i := len(parts) - 1; i >= 0; i-- {
		f, _ := strconv.ParseFloat(parts[i], 64) // out of range is infinity, in Python too
		sum += float64(f * scale)
		scale *= 60
	}
	if negative {
		return -sum
	}
	return sum
}

func pythonFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case f != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	return s
}

// pythonTime takes the groups of timePattern.
func pythonTime(m []string) string {
	s := fmt.Sprintf("%s-%02d-%02d %02d:%s:%s", m[1], atoi(m[2]), atoi(m[3]), atoi(m[4]), m[5], m[6])
	if _, err := time.Parse(time.DateTime, s); err != nil {
		return m[0]
	}
	if micros := (m[7] + "000000")[:6]; micros != "000000" {
		s += "." + micros
	}
	switch minutes := atoi(m[10])*60 + atoi(m[11]); {
	case m[8] == "":
		return s
	case minutes == 0:
		return s + "+00:00"
	default:
		return fmt.Sprintf("%s%s%02d:%02d", s, m[9], minutes/60, minutes%60)
	}
}

// atoi reads a few digits that a pattern matched; none is 0.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
