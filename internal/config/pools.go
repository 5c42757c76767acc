package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/aloft-run/aloft/internal/yamlfile"
)

// SSH is the ssh section of a settings file.
type SSH struct {
	AllowedNodePools *Names `yaml:"allowed_node_pools"` // nil, or "all" alone, allows every pool
}

// PoolSettings is SkyPilot's settings for SSH node pools, overlaid by ours. The zero value has none.
type PoolSettings struct {
	allowed *Names
	// Unused names the keys in SkyPilot's file that mean nothing to us.
	Unused []string
}

// ReadPools reads the ssh sections of SkyPilot's settings file and of ours. Either may be missing.
func (h Home) ReadPools(skyFile string) (PoolSettings, error) {
	type section[T any] struct {
		SSH T `yaml:"ssh"`
	}
	var sky section[SSH]
	var loose section[map[string]any]
	if err := cmp.Or(yamlfile.Read(skyFile, &sky, yaml.AllowDuplicateMapKey()), yamlfile.Read(skyFile, &loose, yaml.AllowDuplicateMapKey())); err != nil {
		return PoolSettings{}, fmt.Errorf("%s: %w; docs/settings.md lists the settings", skyFile, err)
	}
	ours, err := h.Settings()
	if err != nil {
		return PoolSettings{}, err
	}
	return PoolSettings{
		allowed: cmp.Or(ours.SSH.AllowedNodePools, sky.SSH.AllowedNodePools),
		Unused:  unusedKeys("ssh", loose.SSH, reflect.TypeFor[SSH]()),
	}, nil
}

// Allows reports whether tasks may run on a pool.
func (s PoolSettings) Allows(pool string) bool {
	return s.allowed == nil || slices.Equal(*s.allowed, Names{"all"}) || slices.Contains(*s.allowed, pool)
}
