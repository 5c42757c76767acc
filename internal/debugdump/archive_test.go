package debugdump

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/shell"
)

func unpack(t *testing.T, a *Archive) map[string]string {
	var data bytes.Buffer
	require.NoError(t, a.Write(&data))
	archive, err := zip.NewReader(bytes.NewReader(data.Bytes()), int64(data.Len()))
	require.NoError(t, err)
	files := map[string]string{}
	for _, f := range archive.File {
		content, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		require.True(t, !strings.HasSuffix(f.Name, ".json") || json.Valid(content), f.Name)
		files[f.Name] = string(content)
	}
	return files
}

func TestASecretIsHiddenHoweverItIsQuoted(t *testing.T) {
	random, awkward := rand.New(rand.NewPCG(1, 2)), []rune(`'"\ &<>%/$é`+"\t\n")
	for range 200 {
		secret := "HEAD"
		for range random.IntN(6) {
			secret += string(awkward[random.IntN(len(awkward))])
		}
		secret += "TAIL"
		var a Archive
		text := fmt.Sprintf("%s\n$ %s\n%q\nhttps://host/?x=%s", secret, shell.Line("echo", "x="+secret), secret, url.QueryEscape(secret))
		a.Text("a.log", text)
		a.JSON("a.json", map[string][]string{"reason": {text}})
		a.Note("%s", text)
		a.Hide(secret) // after the files that hold it
		for name, content := range unpack(t, &a) {
			require.NotRegexp(t, "HEAD|TAIL", content, "%s with %q", name, secret)
		}
	}
}

func TestAValueLikeSyntaxLeavesJSONWhole(t *testing.T) {
	var a Archive
	a.Hide("true", "1000")
	a.JSON("a.json", map[string]any{"on": true, "size": int64(1<<62 + 1000), "said": "true"})
	require.JSONEq(t, `{"on": true, "size": 4611686018427388904, "said": "<redacted>"}`, unpack(t, &a)["a.json"])
}

func TestSecretsAreKnownByTheirLook(t *testing.T) {
	for text, want := range map[string]string{
		"clone https://SECRET@git.example/x failed":           "clone https://<redacted>@git.example/x failed",
		"postgres://ada:p@SECRET@db/aloft":                    "postgres://<redacted>@db/aloft",
		"host=db password='a SECRET' user=ada":                "host=db password=<redacted> user=ada",
		"GET /x?token=SECRET&tail=1":                          "GET /x?token=<redacted>&tail=1",
		"Authorization: Bearer SECRET.SECRET":                 "Authorization: Bearer <redacted>",
		"with sky_SECRETSECRETSECRETSECRET23, ~/sky_workdir":  "with <redacted>, ~/sky_workdir",
		"key: -----BEGIN RSA PRIVATE KEY-----\nSECRET\nSECRE": "key: <redacted>",
		"ssh ada@hpc, http://host/a@b":                        "ssh ada@hpc, http://host/a@b",
	} {
		require.Equal(t, want, newScrubber(nil).text(text))
	}
}

func TestSettingsKeepTheirShapeAndLoseTheirSecrets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`
# once SECRET0
api_server: {service_account_token: SECRET1, log_level: debug}
database: {url: "postgres://ada:SECRET2%2F@db/aloft?sslpassword=SECRET3&sslmode=require", key_file: /etc/key}
blobs: {url: "s3://ada:SECRET4/%zz@bucket"}
slurm: {sbatch_options: {comment: SECRET5}}
kubernetes:
  context_configs:
    lab: {namespace: ml, pod_config: {spec: {containers: [{env: [{name: A, value: SECRET6}]}]}}}
`), 0o600))
	environ := []string{"ALOFT_DATABASE_URL=host=db password=SECRET7", "ALOFT_TOKEN=SECRET8", "AWS_SECRET_ACCESS_KEY=SECRET9", "ALOFT_PORT=0", "EDITOR=vim"}
	for _, admin := range []bool{true, false} {
		var a Archive
		a.Text("a.log", "SECRET1 SECRET2/ SECRET3 SECRET6 SECRET8 SECRET9")
		a.Settings(path, environ, admin)
		files := unpack(t, &a)
		require.NotContains(t, fmt.Sprint(files), "SECRET")
		require.NotContains(t, fmt.Sprint(files), "vim")
		for _, kept := range []string{`"debug"`, "/etc/key", "@db/aloft", "sslmode=require", `"ml"`, `"containers"`, `"ALOFT_PORT": "0"`} {
			require.Equal(t, admin, strings.Contains(files["settings.json"], kept), kept)
		}
	}
}

func TestAFullArchiveSaysWhatItLacks(t *testing.T) {
	var a Archive
	a.Text("first.log", strings.Repeat("x", MaxSize-10))
	a.files[0].data = nil // spares compressing it
	a.Text("second.log", strings.Repeat("x", 11))
	files := unpack(t, &a)
	require.NotContains(t, files, "second.log")
	require.Contains(t, files["errors.json"], "second.log is left out, since the archive is full")
}
