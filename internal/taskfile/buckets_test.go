package taskfile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/task"
)

func TestWhatIsSaidOfBuckets(t *testing.T) {
	for text, want := range map[string]string{
		"file_mounts: {/d: s3://abc/x/}":                                                "",
		"file_mounts: {/d: {name: abc, store: GCS, _is_sky_managed: true}}":             "",
		"file_mounts: {/d: {source: gs://abc, config: {mount: {read_only: true}}}}":     "",
		"{envs: {B: null}, file_mounts: {/d: {name: $B}}}":                              "",
		"file_mounts: {/d: {source: gs://abc, config: {mount_cached: {transfers: 9}}}}": "no effect",
		"file_mounts: {/d: {source: gs://abc, persistent: false}}":                      "never deleted",
		"file_mounts: {/d: 'https://host.example/x'}":                                   "download the data in setup",
		"file_mounts: {/d: s3://abc/../other}":                                          "write it without them",
		"file_mounts: {/d: 's3://key:pass@abc'}":                                        "name is not valid",
		"file_mounts: {/d: {source: ./x}}":                                              "needs a name",
		"file_mounts: {/d: {name: Big}}":                                                "lower-case",
		"file_mounts: {/d: {name: abc, store: azure}}":                                  "not supported",
		"file_mounts: {/d: {name: abc, source: s3://other}}":                            "differs from the source's URL",
		"file_mounts: {/d: {source: [s3://abc, s3://def]}}":                             "only local paths",
		"file_mounts: {/d: {name: abc}, /d/e: ./e}":                                     "cannot hold",
		"file_mounts: {'~': {name: abc}}":                                               "cannot hold",
		"envs: {ALOFT_CHECKPOINT_BUCKET: /scratch}":                                     "only s3://",
		"envs: {ALOFT_CHECKPOINT_BUCKET: s3://abc, ALOFT_CHECKPOINT_EVERY: 5}":          "as in 30s",
		"envs: {ALOFT_COPY_VIA_SERVER: maybe}":                                          "write 1 or 0",
	} {
		said := ""
		for _, n := range parse(t, text, task.Overrides{}).Tasks[0].Notices() {
			said += n.Message
		}
		require.Contains(t, said, want, text)
		require.Equal(t, want == "", said == "", "%s: %s", text, said)
	}
}
