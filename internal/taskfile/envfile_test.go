package taskfile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestEnvFile(t *testing.T) {
	vars, err := taskfile.ParseEnvFile(".env", []byte("\ufeff# comment\r\nexport A = one two # why\r\n\r\n"+`EMPTY=
HASH=a#b
DOLLAR=pa$WORD
WIN=C:\new
CURLY='“a”'
SINGLE='${A} \n it\'s' # why
DOUBLE="${A}\t${B:-else}
next"
A=last`))
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"A": "last", "EMPTY": "", "HASH": "a#b", "DOLLAR": "pa$WORD", "WIN": `C:\new`,
		"CURLY": "“a”", "SINGLE": `${A} \n it's`, "DOUBLE": "one two\telse\nnext",
	}, vars)
}

func TestEnvFileErrors(t *testing.T) {
	bomb := "V0=xxxxxxxx\n"
	for i := range 40 {
		bomb += fmt.Sprintf("V%d=${V%d}${V%[2]d}\n", i+1, i)
	}
	for text, want := range map[string]string{
		"A=1\nhunter2":      ".env:2: expected NAME=VALUE",
		"A=1\n\nB='hunter2": ".env:3: B: the quote is never closed",
		`A="x"hunter2`:      ".env:1: A: there is text after the closing quote",
		"A=${hunter2}":      ".env:1: A: a ${NAME} in the value is not set",
		"A=1\nB=\xe9":       ".env:2: the text is not UTF-8",
		"A=“hunter2”":       ".env:1: A: the value starts with a curly quote",
		"A=hunter2\u00a0":   ".env:1: A: the value holds a no-break or invisible space",
		"export\u00a0A=1":   ".env:1: there is a no-break or invisible space",
		bomb:                "expand to over 1 MB",
	} {
		_, err := taskfile.ParseEnvFile(".env", []byte(text))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
