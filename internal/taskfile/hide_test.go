package taskfile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHidingSecretsKeepsTheLayout(t *testing.T) {
	for text, want := range map[string]string{
		"# a note\n\nsecrets:\n    A: 'x'  # short\n    B:\n\nrun:   echo x\n": "# a note\n\nsecrets:\n    A: <redacted>  # short\n    B:\n\nrun:   echo x\n",
		"secrets: {É: \"é\", B: 010}\n---\nsecrets: [NAME]\n":                  "secrets: {É: <redacted>, B: <redacted>}\n---\nsecrets: [NAME]\n",
		"envs: {HF_TOKEN: abcd, MAX_TOKENS: 4096}\nrun: use abcd\n":            "envs: {HF_TOKEN: <redacted>, MAX_TOKENS: 4096}\nrun: use <redacted>\n",
		"run: git clone https://me:pw@host/x https://me:$PW@host/y\n":          "run: git clone https://me:<redacted>@host/x https://me:$PW@host/y\n",
		"# nothing\n": "# nothing\n",
	} {
		got, err := HideSecrets(text, nil)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestNoSpellingOfASecretIsShown(t *testing.T) {
	for _, text := range []string{
		`secrets: {A: "hun\x74er2"}`,
		"secrets:\n  A: |\n    hun\n    er2\n",
		"secrets:\n  A: hun\n    er2\n",
		"secrets:\n  A: 'hun''er2'\n",
		"envs: {X: &x hun}\nsecrets: {A: *x}\n",
		"envs: &e {X: hun}\nsecrets: {<<: [*e]}\n",
		"secrets: {A: hun}\nsecrets: {A: er2}\n",
		"secrets: {A: hunter2}\r\nsetup: \"hun\\x74er2\" # hunter2\r\n",
		"_user_specified_yaml: \"secrets:\\n  A: hun\\n\"\n",
		"name: \"a\u2028b\"\nsecrets: &s {A: hun, B: *s}\n",
	} {
		got, err := HideSecrets(text+"\nrun: train\n", nil)
		require.NoError(t, err, text)
		require.NotRegexp(t, "hun|er2", got, text)
		require.Contains(t, got, "run: train", text)
	}
}

func TestFlagsNamedLikeSecretsAreHidden(t *testing.T) {
	for typed, want := range map[string]string{
		`aloft launch --env HF_TOKEN=abc --env MONKEY=1 t.yaml`: `aloft launch --env HF_TOKEN=<redacted> --env MONKEY=1 t.yaml`,
		`--env=key=abc --env API_KEY t.yaml`:                    `--env=key=<redacted> --env API_KEY t.yaml`,
		`--env 'PASSWORD=it'\''s so' '--env=A_KEY=b c' 'x y'`:   `--env 'PASSWORD=<redacted>' '--env=A_KEY=<redacted>' 'x y'`,
	} {
		require.Equal(t, want, HideSecretFlags(typed))
	}
}
