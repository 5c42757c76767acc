// Package temporalconfig holds what Aloft needs of a Temporal service, embedded
// or outside: its namespace, its search attributes and its dynamic config. The
// YAML files beside this one are the source, so that operators can use them as they are.
package temporalconfig

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"go.temporal.io/sdk/temporal"
)

// Namespace is the Temporal namespace of all Aloft's workflows, unless the settings name another.
const Namespace = "aloft"

// Search attributes by which runs are found in the web UI. They lag and are not
// encrypted, so they suit neither decisions nor private data.
var (
	UserKey    = temporal.NewSearchAttributeKeyKeyword("AloftUser")
	ClusterKey = temporal.NewSearchAttributeKeyKeyword("AloftCluster")
	JobKey     = temporal.NewSearchAttributeKeyKeyword("AloftJob")
	InfraKey   = temporal.NewSearchAttributeKeyKeyword("AloftInfra")
)

var (
	//go:embed dynamicconfig.yaml
	dynamicConfig string
	//go:embed namespace.yaml
	namespaceFile []byte
)

// DynamicConfig returns the dynamic config, in Temporal's file format.
func DynamicConfig() []byte { return []byte(dynamicConfig) }

// OutsideDynamicConfig returns the part of the dynamic config that suits a Temporal which others may use too, for the given namespace.
func OutsideDynamicConfig(namespace string) []byte {
	shared, _, _ := strings.Cut(dynamicConfig, "\n# --- Memory")
	return []byte(strings.ReplaceAll(shared, "{namespace: "+Namespace+"}", "{namespace: "+strconv.Quote(namespace)+"}"))
}

// NamespaceSpec says how to register [Namespace].
type NamespaceSpec struct {
	Name string `yaml:"name"`
	// Retention is how long the history of a finished workflow is kept.
	Retention time.Duration `yaml:"retention"`
	// Keywords names the search attributes, all of type Keyword.
	Keywords []string `yaml:"keywords"`
}

// LoadNamespace returns the settings of [Namespace].
func LoadNamespace() (NamespaceSpec, error) {
	var spec NamespaceSpec
	if err := yaml.UnmarshalWithOptions(namespaceFile, &spec, yaml.Strict()); err != nil {
		return NamespaceSpec{}, fmt.Errorf("read the built-in namespace.yaml: %w", err)
	}
	return spec, nil
}
