package slurmtext

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may still choose another
	os.Exit(m.Run())
}

var (
	gpuTypes = rapid.StringMatching(`|[a-zA-Z][a-zA-Z0-9_.-]{0,20}|[1-9][0-9]{0,3}`)
	noise    = rapid.StringMatching(`([0-9a-z |:]{0,12}\n?){0,3}`)
)

func TestGRES(t *testing.T) {
	for text, want := range map[string][]GPUs{
		"(null)":                      nil,
		"gpu":                         {{"", 1}},
		"gpu:2(S:0-1)":                {{"", 2}},
		"gpu:(null):3(IDX:0,2-3)":     {{"", 3}},
		"gpu:no_consume:1,gpumem:40G": {{"", 1}},
		"gpu:t4:no_consume:1K":        {{"t4", 1024}},
		"gpu:2080:4":                  {{"2080", 4}},
		"shard:a100:8(0/4,0/4),gpu:a100:2(S:0),gpu:1g.10gb:7,gpu:a100:2(S:1)": {{"a100", 4}, {"1g.10gb", 7}},
	} {
		require.Equal(t, want, ParseGRES(text), text)
	}
	rapid.Check(t, func(t *rapid.T) {
		var want []GPUs
		items := []string{"mps:100"}
		for _, gpuType := range rapid.SliceOfDistinct(gpuTypes, rapid.ID).Draw(t, "types") {
			want = append(want, GPUs{gpuType, rapid.IntRange(0, 64).Draw(t, "count")})
			items = append(items, want[len(want)-1].String()+rapid.SampledFrom([]string{"", "(S:0,1)", "(IDX:N/A)"}).Draw(t, "note"))
		}
		require.Equal(t, want, ParseGRES(strings.Join(items, ",")))
	})
}

func TestHostLists(t *testing.T) {
	names, err := ExpandHosts("login,r[1-2]n[08-10,7]x")
	require.NoError(t, err)
	require.Equal(t, "login r1n08x r1n09x r1n10x r1n7x r2n08x r2n09x r2n10x r2n7x", strings.Join(names, " "))
	for _, bad := range []string{"c[1", "c[]", "c[3-1]", "c[a]", "c[0-99999999999]", "a[0-999]b[0-999]"} {
		_, err := ExpandHosts(bad)
		require.Error(t, err, bad)
	}
	rapid.Check(t, func(t *rapid.T) {
		var want, entries []string
		for _, prefix := range rapid.SliceOf(rapid.StringMatching(`[a-z][a-z0-9-]{0,5}`)).Draw(t, "prefixes") {
			from, more, width := rapid.IntRange(0, 120).Draw(t, "from"), rapid.IntRange(0, 12).Draw(t, "more"), rapid.IntRange(1, 4).Draw(t, "width")
			entries = append(entries, fmt.Sprintf("%s[%0*d-%0*d]", prefix, width, from, width, from+more))
			for n := from; n <= from+more; n++ {
				want = append(want, fmt.Sprintf("%s%0*d", prefix, width, n))
			}
		}
		got, err := ExpandHosts(strings.Join(entries, ","))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
	rapid.Check(t, func(t *rapid.T) {
		names, _ := ExpandHosts(rapid.StringMatching(`[c0-9,\[\]-]{0,14}`).Draw(t, "text"))
		require.NotContains(t, names, "")
	})
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		"90": "1h30m", "5:30": "5m30s", "12:00:01": "12h1s", "1-2": "26h", "1-2:03": "26h3m", "2-00:00:04": "48h4s", "UNLIMITED": "0",
	} {
		got, err := ParseLimit(text)
		require.NoError(t, err)
		d, err := time.ParseDuration(want)
		require.NoError(t, err)
		require.Equal(t, Limit(d), got, text)
	}
	for _, bad := range []string{"", "2h", "1:2:3:4", "1.5", "999999999-0"} {
		_, err := ParseLimit(bad)
		require.Error(t, err, bad)
	}
	rapid.Check(t, func(t *rapid.T) {
		want := Limit(time.Duration(rapid.IntRange(0, 400*86400).Draw(t, "seconds")) * time.Second)
		got, err := ParseLimit(want.String())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestPartitions(t *testing.T) {
	lines := []string{
		"AVAIL|aloft|PARTITION|AVAIL|TIMELIMIT|DEFAULTTIME|JOB_SIZE|STATECOMPLETE|CPUS|MEMORY|GRES|GRES_USED|STATE|NODELIST|",
		"up|aloft|gpu|up|2-00:00:00|30:00|1-4|mixed|64|512000|gpu:H100:4(S:0-1)|gpu:H100:1(IDX:2)|mix|g[1-2]|",
		"up|aloft|main*|up|infinite|n/a|1-infinite|idle|32|1|(null)|gpu:0|idle|c1|",
		"drain|aloft|empty|drain|infinite|n/a|1|n/a|0|0|(null)|(null)|n/a||",
		"up|aloft|gpu|up|2-00:00:00|30:00|1-4|idle+drain|64|512000|gpu:2|gpu:0|drain|g3|",
	}
	rapid.Check(t, func(t *rapid.T) {
		output := ""
		for _, line := range lines {
			output += noise.Draw(t, "noise") + line + "\n"
		}
		got, err := ParsePartitions(output + noise.Draw(t, "noise"))
		require.NoError(t, err)
		require.Equal(t, []Partition{
			{Name: "main", Default: true, State: "up", MinNodes: 1, Groups: []NodeGroup{{[]string{"c1"}, "idle", "idle", 32, 1, nil, []GPUs{{"", 0}}}}},
			{Name: "empty", State: "drain", MinNodes: 1, MaxNodes: 1},
			{Name: "gpu", State: "up", MaxTime: Limit(48 * time.Hour), DefaultTime: Limit(30 * time.Minute), MinNodes: 1, MaxNodes: 4, Groups: []NodeGroup{
				{[]string{"g1", "g2"}, "mixed", "mix", 64, 512000, []GPUs{{"H100", 4}}, []GPUs{{"H100", 1}}},
				{[]string{"g3"}, "idle+drain", "drain", 64, 512000, []GPUs{{"", 2}}, []GPUs{{"", 0}}},
			}},
		}, got)
	})
}

func TestFreeGPUs(t *testing.T) {
	g := NodeGroup{GPUs: ParseGRES("gpu:a:4,gpu:b:2"), Used: ParseGRES("gpu:a:3,gpu:2")}
	for _, g.State = range []string{
		"mixed", "idle+powered_down", "idle+cloud+powering_down", "mixed+planned", "allocated+completing",
		"idle+dynamic_future", "idle+dynamic_norm", "idle+power_down", "mixed+reboot_requested", "mixed+cloud+not_responding+powering_up",
	} {
		require.Equal(t, []int{0, 1}, g.Free(), g.State)
	}
	for _, g.State = range []string{
		"down", "mixed+drain", "idle+maintenance+reserved", "idle+not_responding", "down+powered_down", "future", "unknown", "error",
		"idle+blocked", "idle+external", "idle+invalid_reg", "allocated+fail", "idle+reboot_issued", "down+not_responding+powering_up",
	} {
		require.Equal(t, []int{0, 0}, g.Free(), g.State)
	}
}

// partitionOf reads a table of one line.
func partitionOf(t *testing.T, size, cpus, gres, used string) Partition {
	line := mark + strings.Join([]string{"p", "up", "infinite", "n/a", size, "mixed", cpus, "1", gres, used, "mix", "c1", "\n"}, "|")
	all, err := ParsePartitions(line + line) // the first stands for the header
	require.NoError(t, err)
	return all[0]
}

func TestCountsInThousands(t *testing.T) {
	p := partitionOf(t, "1K-2.50K", "1.50K", "(null)", "(null)")
	require.Equal(t, []int{1024, 2560, 1536}, []int{p.MinNodes, p.MaxNodes, p.Groups[0].CPUs})
}

func TestASharedGPUIsNotFree(t *testing.T) {
	for used, want := range map[string]int{
		"gpu:a100:0(IDX:N/A),shard:a100:0(0/10,0/10,0/10,0/10)":    4,
		"gpu:a100:1(IDX:0),shard:a100:13(0/10,10/10,3/10,0/10)":    1,
		"gpu:a100:1(IDX:0),shard:3(-/10,0/10,3/10,0/10)":           2,
		"mps:(null):50(50/100,0/100,0/100,0/100),gpu:a100:0(IDX:)": 3,
	} {
		require.Equal(t, []int{want}, partitionOf(t, "1", "8", "gpu:a100:4(S:0),shard:a100:40(S:0)", used).Groups[0].Free(), used)
	}
}

func TestFederation(t *testing.T) {
	require.Equal(t, "east", FederatedAs("Federation: lab\nSelf:       east:10.0.0.1:6817 ID:1 FedState:ACTIVE Features:\n"+
		"Sibling:    west:10.0.0.2:6817 ID:2 FedState:ACTIVE Features: PersistConnSend/Recv:Yes/Yes Synced:Yes\n"))
	require.Empty(t, FederatedAs("Self: service: see the wiki\n"))
}

func TestConfig(t *testing.T) {
	const plain = "AccountingStorageEnforce = none\nCliFilterPlugins        = (null)\nJobSubmitPlugins        = (null)\n" +
		"SelectTypeParameters    = CR_CPU\nSLURM_VERSION           = 22.05.8\n"
	for change, want := range map[[2]string]Config{
		{"CR_CPU", "CR_CORE_MEMORY"}: {TracksMemory: true},
		{"(null)\nJob", "(null)\nAccountingStorageType   = accounting_storage/slurmdbd\nJob"}: {HasDatabase: true},

		{"none", "associations"}:          {NeedsAccount: true},
		{"none", "associations,limits"}:   {NeedsAccount: true, SetsLimits: true},
		{"(null)\nSelect", "lua\nSelect"}: {SetsLimits: true},
	} {
		got, err := ParseConfig(strings.Replace(plain, change[0], change[1], 1))
		require.NoError(t, err)
		want.Version = "22.05.8"
		require.Equal(t, want, got, change)
	}
	_, err := ParseConfig("Welcome\n")
	require.Error(t, err)
}

func TestDemandsForATimeLimit(t *testing.T) {
	for said, want := range map[string]bool{
		"Time limit specification required, but not provided": true, "Please give a walltime": true, "--time is mandatory": true,
		"Invalid qos specification": false,
		"QOSMinGRES; Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)": false,
	} {
		require.Equal(t, want, DemandsTime(said), said)
	}
}

func TestJobs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, output := []Job{}, noise.Draw(t, "noise")+"|aloft|JOBID|STATE|EXEC_HOST|REASON|NAME\n"
		for i, name := range rapid.SliceOf(rapid.StringMatching(`[!-~]([ -~]{0,20}[!-~])?`)).Draw(t, "names") {
			reason := rapid.SampledFrom([]string{"Priority", "ReqNodeNotAvail, UnavailableNodes:c[1-2]"}).Draw(t, "reason")
			want = append(want, Job{ID: fmt.Sprint(i), State: "PENDING", Reason: reason, Name: name})
			output += fmt.Sprintf("%s|aloft|%d|PENDING|n/a|%s|%s\n", noise.Draw(t, "noise"), i, reason, name)
		}
		got, err := ParseJobs(output)
		require.NoError(t, err)
		require.Equal(t, want, got)

		// Neither silence nor half a line may pass for an answer.
		_, err = ParseJobs(noise.Draw(t, "noise"))
		require.Error(t, err)
		_, err = ParseJobs(output[:len(output)-1])
		require.Error(t, err)
	})
}

func TestStatesAndReasons(t *testing.T) {
	for want, states := range map[Phase]string{
		Waiting: "PENDING EXPEDITING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
		Active:  "RUNNING CONFIGURING RESIZING SIGNALING STOPPED SUSPENDED SOMETHING_NEW",
		Ending:  "COMPLETING STAGE_OUT",
		Ended:   "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED REVOKED TIMEOUT",
	} {
		for state := range strings.FieldsSeq(states) {
			require.Equal(t, want, Job{State: state}.Phase(), state)
		}
	}
	for reason, want := range map[string]bool{
		"QOSMaxWallDurationPerJobLimit": true, "QOSMaxGRESPerJob": true, "QOSMinGRES": true, "AssocMaxMemPerNode": true, "InvalidQOS": true,
		"Job's QOS not permitted to use this partition (gpu allows high not normal)":      true,
		"Job's account not known, so it can't use this partition (gpu allows lab)":        true,
		"uid 1000 not in group permitted to use this partition (gpu). groups allowed: ml": true,

		"Reservation course was deleted": true, "Reservation course is invalid": true, "Reservation": false, "InvalidAccount": false,
		"Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions": false,

		"QOSMaxJobsPerUserLimit": false, "QOSMaxGRESPerUser": false, "AssocGrpGRES": false, "PartitionNodeLimit": false, "Resources": false,
	} {
		require.Equal(t, want, Job{State: "PENDING", Reason: reason}.Hopeless(), reason)
	}
	const output = "slurmstepd: error: *** STEP 7.0 ON c1 CANCELLED AT 2026-01-02T03:04:05 ***\n" +
		"slurmstepd: error: *** JOB 8 ON c1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***\n" +
		"[2026-01-02T03:04:05.000] error: *** JOB 9 ON c1 CANCELLED AT 2026-01-02T03:04:05 DUE to SIGNAL Terminated ***\n"
	require.Equal(t, []string{"", "TIMEOUT", "CANCELLED"}, []string{KilledAs(output, "7"), KilledAs(output, "8"), KilledAs(output, "9")})
}

func TestOptions(t *testing.T) {
	for _, name := range []string{"account", "qos", "exclusive", "time-min", "mem-per-cpu", "gres-flags", "nodelist", "signal", "comment", "hold"} {
		instead, err := Option{Name: name, Value: "x"}.Vet()
		require.NoError(t, err)
		require.Empty(t, instead, name)
	}
	_, err := Option{Name: "external", Bare: true}.Vet() // with which sbatch drops the script
	require.Error(t, err)
	// However it is cut short, an option that we guard never gets through.
	for _, table := range []map[string]string{owned, forbidden} {
		for name := range table {
			for n := range len(name) + 1 {
				instead, err := Option{Name: name[:n], Value: "x"}.Vet()
				require.True(t, instead != "" || err != nil, name[:n])
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		o := Option{Name: rapid.OneOf(rapid.Just("comment"), rapid.StringMatching(`[a-z= -]{0,6}`)).Draw(t, "name"), Value: rapid.String().Draw(t, "value")}
		if _, err := o.Vet(); err == nil {
			name, value, _ := strings.Cut(o.Arg(), "=")
			require.Equal(t, []string{"--" + o.Name, o.Value}, []string{name, value})
			require.False(t, strings.ContainsAny(o.Arg(), "\x00\r\n"))
		}
	})
}

func TestSbatchReplies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := noise.Draw(t, "before"), noise.Draw(t, "after")
		require.Equal(t, "42", SubmittedJob(before+"Submitted batch job 42\n"+after))
		require.Empty(t, SubmittedJob(before+after))
	})
	const failed = "sbatch: error: Batch job submission failed: "
	const policy = "\n" + failed + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	for said, want := range map[string]Failure{
		failed + "Invalid account or account/partition combination specified": Never,
		"sbatch: error: QOSMaxWallDurationPerJobLimit" + policy:               Never,
		"sbatch: error: QOSMaxSubmitJobPerUserLimit" + policy:                 NotNow,
		failed + "Required partition not available (inactive or drain)":       NotNow,
		failed + "Socket timed out on send/recv operation":                    Unsure,
		failed + "Message receive failure":                                    Unsure,
		failed + "Connection forced closed by quiesce timeout":                Unsure,
		failed + "Unable to create job record, try again":                     Unsure,
		failed + "I/O error writing script/environment to file":               NotNow,
		"sbatch: fatal: Could not establish a configuration source":           Unsure,
		"12345": Unsure,
		"sbatch: error: Name a project and try again.\n" + failed + "Unspecified error":  Never,
		"Maintenance is temporarily postponed.\n" + failed + "Invalid qos specification": Never,
	} {
		require.Equal(t, want, Classify(said), said)
	}
	require.True(t, RefusesMemoryFlag("the --mem option is not allowed"))
	require.False(t, RefusesMemoryFlag("Memory specification can not be satisfied"))
	require.Equal(t, "No such account.; Ask the desk.", Complaint("sbatch", "Welcome\n17\nsbatch: error: No such account.\nAsk the desk.\n23\n"))
}
