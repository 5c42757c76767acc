package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// keysOf lists the dotted keys of a section of the settings.
func keysOf(section reflect.Type, prefix string) (keys []string) {
	for field := range section.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case field.Type == reflect.TypeFor[Slurm](), field.Type == reflect.TypeFor[Kubernetes](): // each has its own page
		case name == "":
			keys = append(keys, keysOf(field.Type, prefix)...)
		case field.Type.Kind() == reflect.Struct:
			keys = append(keys, keysOf(field.Type, prefix+name+".")...)
		default:
			keys = append(keys, prefix+name)
		}
	}
	return keys
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## config.yaml")
	section, _, _ = strings.Cut(section, "\n## ")
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?`) \\|").FindAllStringSubmatch(section, -1) {
		documented = append(documented, strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ")...)
	}
	require.ElementsMatch(t, keysOf(reflect.TypeFor[Settings](), ""), documented)
}

func TestEverySlurmSettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/slurm.md")
	require.NoError(t, err)
	for _, section := range []reflect.Type{reflect.TypeFor[Slurm](), reflect.TypeFor[SlurmCluster]()} {
		for _, key := range keysOf(section, "") {
			require.Regexp(t, `[\s.`+"`]"+key[strings.LastIndex(key, ".")+1:]+`\b`, string(page), key)
		}
	}
}
