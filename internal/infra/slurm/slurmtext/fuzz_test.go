package slurmtext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Limits, GRES and host lists are printed as text that means the same.
func FuzzFields(f *testing.F) {
	for _, seed := range []string{"2-00:30:00", "90", "UNLIMITED", "gpu:H100:4(S:0-1),gpu:2,mps:100", "c[01-03,7],r[1-2]n[1-4]", "c[1", "(null)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if limit, err := ParseLimit(text); err == nil {
			again, err := ParseLimit(limit.String())
			require.NoError(t, err)
			require.Equal(t, limit, again)
		}
		for _, gpus := range ParseGRES(text) {
			require.GreaterOrEqual(t, gpus.Count, 0)
			require.Equal(t, []GPUs{gpus}, ParseGRES(gpus.String()))
		}
		if hosts, err := ExpandHosts(text); err == nil && len(hosts) < 1000 {
			again, err := ExpandHosts(strings.Join(hosts, ","))
			require.NoError(t, err)
			require.Equal(t, hosts, again)
		}
	})
}

// A login banner changes no table, and a table that is cut in a row is an error.
func FuzzTables(f *testing.F) {
	f.Add("head"+mark+"JOBID|STATE|HOST|REASON|NAME\n"+mark+"7|RUNNING|c1|None|a|b\n", "Welcome | all")
	f.Add("AVAIL|aloft|PARTITION|AVAIL|TIMELIMIT|DEFAULTTIME|JOB_SIZE|STATECOMPLETE|CPUS|MEMORY|GRES|GRES_USED|STATE|NODELIST|\n"+
		"up|aloft|gpu*|up|2-00:00:00|30:00|1-4|mixed|64|512000|gpu:H100:4(S:0-1)|gpu:H100:1(IDX:2)|mix|g[1-2]|\n", "")
	f.Fuzz(func(t *testing.T, output, banner string) {
		if strings.Contains(banner, mark) {
			t.Skip("that is no banner")
		}
		jobs, err := ParseJobs(output)
		sameJobs, sameErr := ParseJobs(banner + "\n" + output)
		require.Equal(t, jobs, sameJobs)
		require.Equal(t, err, sameErr)
		_, err = ParseJobs(output + "\n" + mark + "8|RUNNING|c1|None|na")
		require.Error(t, err)

		partitions, _ := ParsePartitions(output)
		samePartitions, _ := ParsePartitions(banner + "\n" + output)
		require.Equal(t, partitions, samePartitions)
		for _, p := range partitions {
			for _, group := range p.Groups {
				for _, free := range group.Free() {
					require.GreaterOrEqual(t, free, 0)
				}
			}
		}
	})
}
