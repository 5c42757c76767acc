package temporalserver

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/blang/semver/v4"
	schemas "go.temporal.io/server/schema"
)

// oldestSchema is the one that Temporal's migrations start from.
const oldestSchema = "0.1"

// step is one of the migrations that Temporal ships for SQLite.
type step struct {
	to      schemaVersion
	scripts []string
}

// manifest is the part that we need of the file that describes a migration.
type manifest struct {
	Version string   `json:"CurrVersion"`
	Files   []string `json:"SchemaUpdateCqlFiles"`
	folder  string
}

// stepsFrom returns the steps from a schema to the current one, or says why there is no way.
func stepsFrom(found schemaVersion) ([]step, error) {
	if compare(found.main, currentSchema.main) > 0 || compare(found.visibility, currentSchema.visibility) > 0 {
		return nil, fmt.Errorf("written by a newer Aloft (schema %s, this one knows %s) and left as it is; upgrade Aloft", found, currentSchema)
	}
	var steps []step
	at := found
	for _, part := range []struct {
		folder  string
		version *string
	}{{"temporal", &at.main}, {"visibility", &at.visibility}} {
		all, err := manifests(part.folder)
		if err != nil {
			return nil, err
		}
		before := oldestSchema
		for _, m := range all {
			if *part.version == before {
				*part.version = m.Version
				scripts, err := m.scripts()
				if err != nil {
					return nil, err
				}
				steps = append(steps, step{at, scripts})
			}
			before = m.Version
		}
	}
	if at != currentSchema {
		return nil, fmt.Errorf("cannot migrate schema %s to %s; run the Aloft that wrote it, or move it away to start without its histories", found, currentSchema)
	}
	return steps, nil
}

// manifests lists the migrations of one part of the schema, the oldest first.
func manifests(part string) ([]manifest, error) {
	paths, err := fs.Glob(schemas.Assets(), "sqlite/v3/"+part+"/versioned/*/manifest.json")
	if err != nil {
		return nil, err
	}
	all := make([]manifest, len(paths))
	for i, file := range paths {
		text, err := fs.ReadFile(schemas.Assets(), file)
		if err != nil {
			return nil, err
		}
		all[i].folder = path.Dir(file)
		if err := json.Unmarshal(text, &all[i]); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
	}
	slices.SortFunc(all, func(a, b manifest) int { return compare(a.Version, b.Version) })
	return all, nil
}

func (m manifest) scripts() (scripts []string, err error) {
	for _, file := range m.Files {
		text, err := fs.ReadFile(schemas.Assets(), path.Join(m.folder, file))
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, string(text))
	}
	return scripts, nil
}

// compare orders two versions. One that cannot be read is the oldest.
func compare(a, b string) int {
	va, _ := semver.ParseTolerant(a)
	vb, _ := semver.ParseTolerant(b)
	return va.Compare(vb)
}
