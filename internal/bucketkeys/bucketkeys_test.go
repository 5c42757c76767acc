package bucketkeys

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestFind(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{
		".aws/credentials":           "\ufeff[default]\r\naws_access_key_id = A\r\n#aws_access_key_id = old\r\naws_secret_access_key=B=\r\naws_session_token = T\r\n[work]\naws_access_key_id=C  # mine\naws_secret_access_key = \"D #1\" ; old\naws_session_token='U;#'\n",
		".aws/config":                "[default]\nregion = r1\n[profile work]\ns3 =\n  endpoint_url = https://store.example\n[profile sso]\nsso_session = x\n",
		".boto":                      "[Credentials]\ngs_access_key_id = G\ngs_secret_access_key = H\n",
		".cloudflare/accountid":      "abc\n",
		".cloudflare/r2.credentials": "[r2]\naws_access_key_id = R\naws_secret_access_key = S\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	type vars = map[string]string
	find := func(store string, v vars) (domain.BucketAccount, error) {
		kind, _ := domain.StoreKindNamed(store)
		return Find(kind, home, func(name string) string { return v[name] })
	}
	for _, c := range []struct {
		store string
		vars  vars
		want  domain.BucketAccount
	}{
		{"s3", nil, domain.BucketAccount{Region: "r1", KeyID: "A", Secret: "B=", Token: "T"}},
		{"s3", vars{"AWS_ACCESS_KEY_ID": "E", "AWS_SECRET_ACCESS_KEY": "F"}, domain.BucketAccount{Region: "r1", KeyID: "E", Secret: "F"}},
		{"s3", vars{"AWS_PROFILE": "work"}, domain.BucketAccount{Endpoint: "https://store.example", KeyID: "C", Secret: "D #1", Token: "U;#"}},
		{"gcs", vars{"AWS_ACCESS_KEY_ID": "E"}, domain.BucketAccount{KeyID: "G", Secret: "H"}},
		{"r2", nil, domain.BucketAccount{Endpoint: "https://abc.r2.cloudflarestorage.com", KeyID: "R", Secret: "S"}},
		{"vastdata", nil, domain.BucketAccount{}},
	} {
		got, err := find(c.store, c.vars)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
	_, err := find("s3", vars{"AWS_PROFILE": "sso"})
	require.ErrorContains(t, err, "export-credentials")
}
