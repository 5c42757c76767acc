package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

const day = 24 * time.Hour

var defaultAges = config.Retention{}.Ages()

// expire runs as if some time had passed, and returns the blobs that are to go.
func (s *stage) expire(later time.Duration, ages config.Ages) (counts map[string]int, blobs []string) {
	return must(s.Expire(s.ctx, time.Now().Add(later), ages, func(blob string) { blobs = append(blobs, blob) })), blobs
}

// upload stores contents, each named by its hash, as package uploads does. It returns the blobs that it wrote.
func (s *stage) upload(id string, hashes ...string) (blobs []string) {
	owner, tree, pack := s.users[0].ID, "trees/"+uuid.NewString(), "packs/"+uuid.NewString()
	if _, has, err := s.UseUpload(s.ctx, owner, id); must(has, err) {
		return nil
	}
	var borrowed []string
	var objects []domain.Object
	for _, hash := range hashes {
		if found := must(s.UseObjects(s.ctx, owner, []string{hash})); len(found) > 0 {
			borrowed = append(borrowed, found[0].Pack)
		} else {
			objects = append(objects, domain.Object{Hash: hash, Pack: pack, Size: 1})
		}
	}
	s.ok(s.AddUpload(s.ctx, domain.Upload{Owner: owner, ID: id, CreatedAt: time.Now()}, tree, objects, borrowed))
	if len(objects) == 0 {
		return []string{tree}
	}
	return []string{tree, pack}
}

func (s *stage) launch(cluster string, uploads ...string) domain.Request {
	r := domain.Request{ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: s.users[0], Workspace: domain.DefaultWorkspace, ClusterName: cluster}
	return must(s.AdmitOrder(s.ctx, Admission{Request: r, Spec: specWith(uploads...), Log: "admitted\n"}, anyone))
}

func TestEachKindExpiresAtItsAge(t *testing.T) {
	s := newStage(t)
	uploaded := s.upload("code", "a")
	job := s.run(s.launch("dev", "code"))
	printed := s.print(job)
	s.exit(job, 0)
	s.vacate(job.ClusterID, domain.ClusterTerminated)
	id := s.letIn(s.submit(domain.ManagedJob{Name: "train"}))
	run := s.run(s.attempt(id, 0))
	printedToo := s.print(run)
	s.conclude(id, 0, domain.TaskSucceeded)
	before := s.job(id)

	counts, _ := s.expire(1000*day, config.Ages{Requests: -1, ClusterEvents: -1, ClusterDebugEvents: -1, JobEvents: -1, Logs: -1, Tasks: -1, Uploads: -1})
	require.Empty(t, counts, "negative is for ever")
	counts, _ = s.expire(day-time.Hour, defaultAges)
	require.Empty(t, counts)
	counts, _ = s.expire(day+time.Hour, defaultAges)
	require.Equal(t, map[string]int{"requests": 3, "tasks": 2}, counts)
	require.Empty(t, must(s.Task(s.ctx, before.Tasks[0].SpecID)).Task.Run)
	counts, blobs := s.expire(8*day, defaultAges)
	require.Equal(t, map[string]int{"uploads": 1, "packs": 1}, counts)
	require.Equal(t, uploaded, blobs)
	require.Equal(t, printed, s.text(job.Log()))

	counts, blobs = s.expire(31*day, defaultAges)
	require.Equal(t, map[string]int{"job events": 4, "cluster events": 8, "logs": 3, "clusters": 1}, counts)
	require.ElementsMatch(t, []string{printed, printedToo}, blobs)
	require.Equal(t, before, s.job(id), "it stays in the queue")
	require.Equal(t, expiredLog, s.text(before.Log()))
	require.Equal(t, []Run{{Attempt: 1, Log: run.Log(), Settled: true}}, must(s.Runs(s.ctx, id, 0)))
	require.Equal(t, expiredLog, s.text(run.Log()))
	counts, _ = s.expire(31*day, defaultAges)
	require.Empty(t, counts)
}

func TestAnUploadThatALaunchIsAboutToUseStays(t *testing.T) {
	s := newStage(t)
	owner := s.users[0].ID
	s.upload("whole", "a")
	s.upload("earlier", "b")
	idle := s.upload("idle", "c")
	s.sql(`UPDATE uploads SET used_at = 1`)
	s.sql(`UPDATE packs SET used_at = 1`)

	// One client is told that it need send nothing, and another that it need not send b.
	require.Empty(t, s.upload("whole", "a"))
	promised := must(s.UseObjects(s.ctx, owner, []string{"b"}))
	_, blobs := s.expire(minUploadAge, config.Ages{})
	require.Subset(t, blobs, idle)
	require.Len(t, blobs, 3, "and the list of the earlier upload")
	require.Len(t, must(s.UseObjects(s.ctx, owner, []string{"a", "b", "c"})), 2)
	s.ok(s.AddUpload(s.ctx, domain.Upload{Owner: owner, ID: "later"}, "trees/later", nil, []string{promised[0].Pack}))

	err := s.AddUpload(s.ctx, domain.Upload{Owner: owner, ID: "too late"}, "trees/x", nil, idle[1:])
	require.ErrorContains(t, err, "run the command again")
	require.Equal(t, 2, s.rows("uploads"))
}

func TestExpiryWorksInSmallBatches(t *testing.T) {
	s := newStage(t)
	const many = 2*batchRows + 7
	job := s.run(s.launch("dev"))
	var hashes []string
	for i := range many {
		s.print(job)
		hashes = append(hashes, fmt.Sprint(i))
	}
	s.exit(job, 0)
	s.upload("big", hashes...)

	rows := func() int { return s.rows("log_segments") + s.rows("objects") }
	for _, r := range s.rules(defaultAges) {
		for more := true; more; {
			before := rows()
			more = must(s.expireSome(s.ctx, r, at(time.Now().Add(day)), new(batch)))
			require.LessOrEqual(t, before-rows(), batchRows)
		}
	}
	require.Zero(t, s.rows("objects"))
	require.Equal(t, expiredLog, s.text(job.Log()))
	require.True(t, must(s.Job(s.ctx, job.ClusterID, job.ID)).Settled(), "so nobody collects it again")
}

func TestExpiryScansNoTable(t *testing.T) {
	sqliteOnly(t)
	s := newStage(t)
	for _, r := range s.rules(defaultAges) {
		for _, query := range []string{r.search(), r.recheck()} {
			plan := must(all(s.read(s.ctx), func(step *string) []any { return []any{new(int), new(int), new(int), step} },
				"EXPLAIN QUERY PLAN "+query, 0, 0, 0, 0))
			require.NotContains(t, strings.Join(plan, "\n"), "SCAN", query)
		}
	}
}

func TestUnnamedBlobs(t *testing.T) {
	s := newStage(t)
	named := append(s.upload("code", "a"), s.print(s.run(s.launch("dev"))), "trees/owner/old")
	s.ok(s.AddUpload(s.ctx, domain.Upload{Owner: s.users[0].ID, ID: "old"}, "", nil, nil))
	strays := []string{"logs/x", "packs/owner/x", "trees/owner/code"}
	require.Equal(t, strays, must(s.UnnamedBlobs(s.ctx, slices.Concat(named, strays))))
}

func TestAWaitingCallbackKeepsItsJobWhole(t *testing.T) {
	s := newStage(t)
	s.ok(s.SetCallbacks(s.ctx, true))
	id := s.submit(domain.ManagedJob{})
	s.cancel(id)
	for _, status := range []domain.TaskStatus{domain.TaskPending, domain.TaskCancelled} {
		s.expire(1000*day, config.Ages{})
		due := must(s.DueCallbacks(s.ctx, 10))
		require.Len(t, due, 1)
		require.Equal(t, status, due[0].Status)
		require.Equal(t, specWith().Task, must(s.Task(s.ctx, s.job(id).Tasks[0].SpecID)).Task)
		s.ok(s.FinishCallback(s.ctx, due[0], ""))
	}
	s.expire(1000*day, config.Ages{})
	require.Zero(t, s.rows("job_events"))
}

// needs reads all that the live clusters and jobs could ask for. An upload's id lists the hashes of its contents.
func (s *stage) needs() (seen []string) {
	note := func(v any) { seen = append(seen, fmt.Sprintf("%+v", v)) }
	task := func(id string) {
		spec := must(s.Task(s.ctx, id))
		require.NotEmpty(s.t, spec.Task.Run)
		for _, upload := range slices.Sorted(maps.Values(spec.Uploads)) {
			tree, found, err := s.UseUpload(s.ctx, s.users[0].ID, upload)
			require.True(s.t, must(found, err))
			objects := must(s.UseObjects(s.ctx, s.users[0].ID, strings.Split(upload, "")))
			require.Len(s.t, objects, len(upload))
			note(tree)
			note(objects)
		}
	}
	request := func(id string) { note(s.text(must(s.Request(s.ctx, id)).Log())) }
	for _, c := range must(s.Clusters(s.ctx, ClusterFilter{})) {
		note(must(s.Events(s.ctx, c.ID, nil, 1000)))
		request(c.LaunchRequest)
		if c.TaskID != "" {
			task(c.TaskID)
		}
		if c.Allocation != nil {
			request(c.Allocation.RequestID)
		}
		for _, r := range must(s.OpenOrders(s.ctx, c.ID)) {
			request(r.ID)
			task(r.TaskID)
		}
		for _, job := range must(s.Jobs(s.ctx, c.ID, JobFilter{})) {
			if note(job.Status); !job.Settled() {
				note(s.text(job.Log()))
			}
			if !job.Status.Finished() {
				task(must(s.Request(s.ctx, job.RequestID)).TaskID)
			}
		}
	}
	for _, id := range must(s.ManagedJobIDs(s.ctx, ManagedFilter{Open: true})) {
		note(must(s.JobEvents(s.ctx, id, nil, 1000)))
		note(s.text(domain.ManagedLog(id)))
		for _, t := range s.job(id).Tasks {
			task(t.SpecID)
			for _, a := range must(s.Attempts(s.ctx, id, t.Index, 0)) {
				request(a.RequestID)
				note(must(s.Events(s.ctx, a.ClusterID, nil, 1000)))
			}
			for _, run := range must(s.Runs(s.ctx, id, t.Index)) {
				note(s.text(run.Log))
			}
		}
	}
	return seen
}

func TestExpiryTakesNothingLiveAndInTheEndAllElse(t *testing.T) {
	onStages(t, func(t *rapid.T, s *stage) {
		var written, discarded []string
		var jobs []int
		upload := func(t *rapid.T) string {
			id := pick(t, "a", "ab", "bc", "c")
			written = append(written, s.upload(id, strings.Split(id, "")...)...)
			return id
		}
		cluster := func(t *rapid.T) domain.Cluster { return pick(t, must(s.Clusters(s.ctx, ClusterFilter{}))...) }
		t.Repeat(map[string]func(*rapid.T){
			"launch": func(t *rapid.T) {
				r := s.launch(pick(t, "x", "y"), upload(t))
				if rapid.Bool().Draw(t, "carried out") {
					written = append(written, s.print(s.run(*must(s.TakeOrder(s.ctx, r.ClusterID)))))
				}
			},
			"exit": func(t *rapid.T) {
				s.exit(pick(t, must(s.Jobs(s.ctx, cluster(t).ID, JobFilter{Unfinished: true}))...), pick[int64](t, 0, 5))
			},
			"vacate": func(t *rapid.T) { s.vacate(cluster(t).ID, pick(t, domain.ClusterStopped, domain.ClusterTerminated)) },
			"submit": func(t *rapid.T) {
				jobs = append(jobs, s.submit(domain.ManagedJob{Tasks: make([]domain.ManagedTask, pick(t, 1, 2))}, upload(t)))
			},
			"advance": func(t *rapid.T) {
				id := pick(t, jobs...)
				for range pick(t, 1, 2, 3) {
					if run := s.advance(t, id); run != nil {
						written = append(written, s.print(*run))
					}
				}
			},
			"expire": func(t *rapid.T) {
				age := func() time.Duration { return pick[time.Duration](t, 0, 0, -1) }
				before := s.needs()
				_, blobs := s.expire(day, config.Ages{
					Requests: age(), ClusterEvents: age(), ClusterDebugEvents: age(), JobEvents: age(), Logs: age(), Tasks: age(), Uploads: age(),
				})
				require.Equal(t, before, s.needs())
				for _, blob := range blobs {
					require.NotContains(t, strings.Join(before, " "), blob)
				}
				discarded = append(discarded, blobs...)
			},
		})

		for _, c := range must(s.Clusters(s.ctx, ClusterFilter{})) {
			s.vacate(c.ID, domain.ClusterTerminated)
		}
		for _, id := range jobs {
			s.cancel(id)
		}
		_, blobs := s.expire(day, config.Ages{})
		require.ElementsMatch(t, written, append(discarded, blobs...))
		for _, from := range []string{
			"requests", "job_events", "cluster_events", "uploads", "packs", "objects", "task_uploads", "clusters WHERE job_id = 0",
			"tasks WHERE NOT expired OR id NOT IN (SELECT task_id FROM managed_tasks)",
		} {
			require.Zero(t, s.rows(from), from)
		}
		require.Equal(t, len(jobs)+s.rows("cluster_jobs"), s.rows("log_segments"), "a sentence for each")
	})
}

func TestTheCensusKnowsOnlyWhatIsOver(t *testing.T) {
	s := newStage(t)
	job := s.run(s.launch("dev"))
	known := func(name, allocation, cluster string) [2]bool {
		return [2]bool{must(s.ReleasedAllocation(s.ctx, name, allocation)) != nil, must(s.TerminatedCluster(s.ctx, name, cluster)) != nil}
	}
	a, c := job.AllocationID[:8], job.ClusterID[:8]
	require.Equal(t, [2]bool{false, false}, known("dev", a, c))
	s.vacate(job.ClusterID, domain.ClusterStopped)
	require.Equal(t, [2]bool{true, false}, known("dev", a, c))
	s.vacate(job.ClusterID, domain.ClusterTerminated)
	require.Equal(t, [2]bool{true, true}, known("dev", a, c))
	require.Equal(t, [2]bool{false, false}, known("other", a, c))
	require.Equal(t, [2]bool{false, false}, known("dev", c, a))
	s.run(s.launch("dev"))
	require.Equal(t, [2]bool{false, false}, known("dev", "", ""), "a prefix that fits two")

	require.Equal(t, []UsedSite{{Owner: s.users[0].ID, Kind: "local"}}, must(s.UsedSites(s.ctx)))
	s.ok(s.SetNeedsLogin(s.ctx, s.users[0].ID, "local", "", true))
	require.Empty(t, must(s.UsedSites(s.ctx)))
}
