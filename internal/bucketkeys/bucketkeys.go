// Package bucketkeys finds a person's accounts with storage services: in variables, and in the files that
// the services' own tools keep. It runs no program and calls no service, so it never finds a machine's role.
package bucketkeys

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

// FromVars reads the kind's variables.
func FromVars(k domain.StoreKind, get func(string) string) domain.BucketAccount {
	v := func(name string) string { return strings.TrimSpace(get(k.Vars + "_" + name)) }
	return domain.BucketAccount{
		Endpoint: cmp.Or(v("ENDPOINT_URL_S3"), v("ENDPOINT_URL")), Region: cmp.Or(v("REGION"), v("DEFAULT_REGION")),
		KeyID: v("ACCESS_KEY_ID"), Secret: v("SECRET_ACCESS_KEY"), Token: v("SESSION_TOKEN"),
	}
}

// Find reads the kind's variables, and the files in home for what they leave open.
func Find(k domain.StoreKind, home string, get func(string) string) (domain.BucketAccount, error) {
	f := finder{home: home}
	account := FromVars(k, get)
	var filed domain.BucketAccount
	switch k.Name {
	case domain.StoreS3:
		named := get("AWS_PROFILE")
		filed = f.profile(cmp.Or(named, "default"), cmp.Or(get("AWS_SHARED_CREDENTIALS_FILE"), ".aws/credentials"), cmp.Or(get("AWS_CONFIG_FILE"), ".aws/config"))
		if named != "" && filed.KeyID == "" && account.KeyID == "" && f.err == nil {
			return account, fmt.Errorf("the AWS profile %s has no keys in its files; if it signs in some other way, run: eval \"$(aws configure export-credentials --format env)\"", named)
		}
	case "GCS":
		boto := f.section(cmp.Or(get("BOTO_CONFIG"), ".boto"), "Credentials")
		filed = domain.BucketAccount{KeyID: boto["gs_access_key_id"], Secret: boto["gs_secret_access_key"]}
	case "R2":
		filed = f.profile("r2", ".cloudflare/r2.credentials", ".cloudflare/r2.credentials")
		if id := strings.TrimSpace(f.read(".cloudflare/accountid")); id != "" {
			filed.Endpoint = "https://" + id + ".r2.cloudflarestorage.com"
		}
	case "NEBIUS":
		filed = f.profile("nebius", ".aws/credentials", ".aws/config")
	case "COREWEAVE":
		filed = f.profile("cw", ".coreweave/cw.credentials", ".coreweave/cw.config")
	case "VASTDATA":
		filed = f.profile("vastdata", ".vastdata/vastdata.credentials", ".vastdata/vastdata.config")
	}
	if path := get(k.Vars + "_CA_BUNDLE"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return account, fmt.Errorf("cannot read %s_CA_BUNDLE: %w; correct or unset it", k.Vars, err)
		}
		account.CA = string(pem)
	}
	return account.Over(filed), f.err
}

// finder reads files, and keeps the first failure other than a missing one.
type finder struct {
	home string
	err  error
}

func (f *finder) read(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.home, strings.TrimPrefix(path, "~/"))
	}
	data, err := os.ReadFile(path)
	var text string
	if err == nil {
		text, err = textfile.Decode(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && f.err == nil {
		f.err = fmt.Errorf("cannot read the keys for buckets in %s: %w; mend or remove the file", path, err)
	}
	return text
}

// section returns the settings under [name] or [profile name] in an INI file, nested ones too.
func (f *finder) section(path, name string) map[string]string {
	settings, inside := map[string]string{}, false
	for line := range strings.Lines(f.read(path)) {
		line = strings.TrimSpace(line)
		if title, opens := strings.CutPrefix(line, "["); opens {
			title, _, _ = strings.Cut(title, "]")
			inside = strings.TrimSpace(strings.TrimPrefix(title, "profile ")) == name
		} else if key, value, found := strings.Cut(line, "="); found && inside {
			settings[strings.ToLower(strings.TrimSpace(key))] = bare(value)
		}
	}
	return settings
}

// setting matches a value in either kind of quotes or in none, and the comment after it.
var setting = regexp.MustCompile(`^(?:\s*"(.*?)"|\s*'(.*?)'|(.*?))(?:\s+[#;].*)?$`)

// bare returns what follows a key's = without quotes and comment.
func bare(value string) string {
	parts := setting.FindStringSubmatch(value) // any one line matches
	return strings.TrimSpace(cmp.Or(parts[1:]...))
}

func (f *finder) profile(name, credentials, config string) domain.BucketAccount {
	account := func(s map[string]string) domain.BucketAccount {
		return domain.BucketAccount{
			Endpoint: s["endpoint_url"], Region: s["region"],
			KeyID: s["aws_access_key_id"], Secret: s["aws_secret_access_key"], Token: s["aws_session_token"],
		}
	}
	settings := f.section(config, name)
	found := account(f.section(credentials, name)).Over(account(settings))
	if path := settings["ca_bundle"]; path != "" {
		found.CA = f.read(path)
	}
	return found
}
