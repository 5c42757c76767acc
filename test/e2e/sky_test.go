package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// The fields without which the client's models refuse a row.
const (
	skyClusterFields = "name launched_at status autostop to_down cluster_hash cluster_ever_up user_hash user_name workspace nodes"
	skyJobFields     = "job_id job_name username user_hash submitted_at resources status log_path metadata"
	skyHandleFields  = "cluster_name cluster_name_on_cloud launched_nodes launched_resources stable_internal_external_ips stable_ssh_ports ssh_user"
)

type skyLaunched struct {
	JobID  int `json:"job_id"`
	Handle json.RawMessage
}

type skyCluster struct {
	Name, Status string
	LaunchedAt   int    `json:"launched_at"`
	UserHash     string `json:"user_hash"`
	Handle       json.RawMessage
	Credentials  json.RawMessage
}

func TestSkyPilotsClient(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	june, january := skyClient{w, "53"}, skyClient{w, "26"}

	health := strict[rest.Health](t, june.replay("api-info")["/api/health"].value, "status api_version version commit user")
	require.Equal(t, rest.Healthy, health.Status)
	require.JSONEq(t, `{"default": {"Local": ["compute"]}}`, june.replay("check")["/check"].value)
	require.JSONEq(t, `["local"]`, june.replay("show-gpus")["/enabled_clouds"].value)
	require.JSONEq(t, `{}`, june.ask("/list_accelerator_counts", `{"gpus_only": true}`).value)

	refused := january.replay("launch")["/launch"]
	require.Equal(t, "NotSupportedError", refused.exception)
	require.Contains(t, refused.message, "upgrade SkyPilot")
	require.Empty(t, w.Cluster("demo"))

	skyLaunchesACluster(t, june)
	skyRunsJobsOnIt(t, june, january)
	skyUploadsFiles(t, june, january)
	skyManagesAJob(t, june, january)
	skyUsesAPool(t, june, january)

	require.JSONEq(t, "null", june.replay("down")["/down"].value)
	require.Empty(t, w.Cluster("demo"))
	costs := strictRows[struct{ Resources json.RawMessage }](t, june.ask("/cost_report", `{"days": 30, "cluster_names": ["demo"]}`).value,
		"name launched_at duration num_nodes resources total_cost")
	require.JSONEq(t, skyLocalResources, string(costs[0].Resources))
	require.Contains(t, january.ask("/cost_report", `{}`).message, "upgrade SkyPilot")
}

const skyLocalResources = `{"infra": "ssh/local", "instance_type": "2CPU--2GB", "cpus": 2, "memory": 2}`

func skyLaunchesACluster(t *testing.T, sky skyClient) {
	launch := sky.replay("launch")
	require.Contains(t, launch["/launch"].log, "rich_start")
	require.Contains(t, launch["/launch"].log, "Cluster demo is up")
	launched := strict[skyLaunched](t, launch["/launch"].value, "job_id handle")
	require.Equal(t, 1, launched.JobID)
	require.Regexp(t, `hi\n.*Job finished \(status: SUCCEEDED\)`, launch["/logs"].log)
	require.Equal(t, "0", launch["/logs"].value)

	cluster := strictRows[skyCluster](t, launch["/status"].value, skyClusterFields+" resources_str handle credentials")[0]
	require.Equal(t, "fcd1e5cf", cluster.UserHash, "as the client knows its user")
	require.JSONEq(t, string(launched.Handle), string(cluster.Handle))
	handle := strict[struct {
		Resources json.RawMessage `json:"launched_resources"`
		IPs       [][2]string     `json:"stable_internal_external_ips"`
		Ports     []int           `json:"stable_ssh_ports"`
	}](t, string(cluster.Handle), skyHandleFields)
	require.JSONEq(t, skyLocalResources, string(handle.Resources))

	// The SSH entry that the client writes goes through the proxy to the head, and from there to this address.
	ws, reply, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(sky.w.Endpoint(), "http")+rest.PathPodProxy+"?cluster_name=demo&worker=0&client_version=53",
		http.Header{"Authorization": {"Bearer " + sky.w.Token()}})
	require.NoError(t, err)
	defer reply.Body.Close()
	defer ws.Close()
	_, banner, err := ws.ReadMessage()
	require.NoError(t, err)
	require.Contains(t, string(banner), "\x00SSH-2.0")
	login := strict[struct {
		User string `json:"ssh_user"`
		Key  string `json:"ssh_private_key_content"`
	}](t, string(cluster.Credentials), "ssh_user ssh_private_key_content")
	key, err := ssh.ParsePrivateKey([]byte(login.Key))
	require.NoError(t, err)
	access := harness.Decode[rest.SSHAccess](t, sky.w.Call(http.MethodGet, rest.PathSSHAccess+"?cluster_name=demo", nil))
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(access.HostKey))
	require.NoError(t, err)
	node, err := ssh.Dial("tcp", net.JoinHostPort(handle.IPs[0][1], strconv.Itoa(handle.Ports[0])),
		&ssh.ClientConfig{User: login.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(hostKey)})
	require.NoError(t, err)
	require.NoError(t, node.Close())
}

func skyRunsJobsOnIt(t *testing.T, june, january skyClient) {
	exec := june.replay("exec", "run: echo hi", "run: printf unfinished; exit 3")
	require.Equal(t, 2, strict[skyLaunched](t, exec["/exec"].value, "job_id handle").JobID)
	require.Regexp(t, `unfinished\n.*status: FAILED`, exec["/logs"].log)
	require.Equal(t, "100", exec["/logs"].value)
	require.Equal(t, "0", june.replay("logs")["/logs"].value)
	require.Equal(t, "102", june.replay("logs", `"job_id":1`, `"job_id":99`)["/logs"].value)
	jobs := strictRows[rest.Job](t, june.replay("queue")["/queue"].value, skyJobFields)
	require.Equal(t, []domain.JobStatus{domain.JobFailed, domain.JobSucceeded}, []domain.JobStatus{jobs[0].Status, jobs[1].Status})

	missing := june.replay("failing")["/exec"]
	require.Equal(t, "ClusterDoesNotExist", missing.exception)
	require.Contains(t, missing.message, "`sky status`")
	require.Equal(t, "NotSupportedError", june.replay("failing", "disk_size: 256", "use_spot: true")["/exec"].exception)

	require.JSONEq(t, `{"1": "~/sky_logs/demo/job-1"}`, june.ask("/download_logs", `{"cluster_name": "demo", "job_ids": ["1"]}`).value)
	download := june.call(http.MethodPost, "/download", []byte(`{"folder_paths": ["~/sky_logs/demo/job-1"]}`))
	archive, err := zip.NewReader(strings.NewReader(download.Body), int64(len(download.Body)))
	require.NoError(t, err)
	log, err := fs.ReadFile(archive, download.Header.Get("X-Home-Path")[1:]+"/sky_logs/demo/job-1/run.log")
	require.NoError(t, err)
	require.Contains(t, string(log), "hi\n")

	old := january.replay("status")["/status"]
	require.Contains(t, old.log, "upgrade SkyPilot")
	require.Equal(t, skyCluster{Name: "demo", Status: "UP", LaunchedAt: int(june.w.Cluster("demo").LaunchedAt), UserHash: "fcd1e5cf", Handle: json.RawMessage("null")},
		strictRows[skyCluster](t, old.value, skyClusterFields)[0])
}

func skyUploadsFiles(t *testing.T, june, january skyClient) {
	upload := func(route, id, content string) {
		var data bytes.Buffer
		archive := zip.NewWriter(&data)
		file, err := archive.Create("home/user/proj/f")
		require.NoError(t, err)
		_, err = file.Write([]byte(content))
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		receipt := june.w.Call(http.MethodPost, route+"?user_hash=fcd1e5cf&chunk_index=0&total_chunks=1&upload_id="+id, data.Bytes())
		require.JSONEq(t, `{"status": "completed"}`, receipt.Body)
	}
	exec := func(sky skyClient, blob string) *skyOutcome {
		return sky.ask("/exec", `{"cluster_name": "demo", "file_mounts_blob_id": `+blob+
			`, "task": "workdir: /home/user/proj\nfile_mounts_mapping: {/home/user/proj: /home/user/proj}\nrun: cat f"}`)
	}
	output := func(o *skyOutcome) string {
		return june.ask("/logs", fmt.Sprintf(`{"cluster_name": "demo", "job_id": %d}`, strict[skyLaunched](t, o.value, "job_id").JobID)).log
	}
	first := strings.Repeat("a", 64)
	exists := func() string { return june.call(http.MethodGet, "/upload_v2/blob?blob_id="+first, nil).Body }
	require.JSONEq(t, `{"exists": false}`, exists())
	require.Contains(t, exec(june, strconv.Quote(first)).message, "has not been uploaded")
	upload("/upload_v2", first, "first version")
	require.JSONEq(t, `{"exists": true}`, exists())

	upload("/upload", "sky-2026-01-02-03-04-05-678901-0a1b2c3d", "second version")
	old := exec(january, "null")
	require.Nil(t, unpickle(t, strict[struct{ Handle string }](t, old.value, "handle").Handle))
	require.Contains(t, output(old), "second version")
	require.Contains(t, output(exec(june, strconv.Quote(first))), "first version", "files that are changed back are not sent again")
}

func skyManagesAJob(t *testing.T, june, january skyClient) {
	gate := newGate(june.w, "managed")
	launch := january.replay("jobs-launch", "run: echo hi; sleep 600", "run: echo hi; "+gate.String())["/jobs/launch"]
	require.Nil(t, unpickle(t, strict[struct{ Handle string }](t, launch.value, "job_id handle").Handle))
	june.w.AwaitTask(1, domain.TaskRunning)
	june.w.Until("the job's first line", func() bool { return strings.Contains(june.replay("jobs-logs")["/jobs/logs"].log, "hi\n") })
	require.Equal(t, "TimeoutError", june.ask("/jobs/wait", `{"job_id": 1, "timeout": 0}`).exception)

	status := june.replay("status")
	require.JSONEq(t, `{"default": {}}`, status["/workspaces"].value)
	require.Equal(t, "default", *strict[rest.OwnWorkspace](t, status["/users/me/workspace"].value, "workspace accessible").Workspace)
	require.Equal(t, "NotSupportedError", status["/serve/status"].exception)
	require.Contains(t, status["/serve/status"].message, "no SkyServe")
	for _, queue := range []*skyOutcome{status["/jobs/queue/v2"], june.replay("jobs-queue")["/jobs/queue/v2"]} {
		page := strict[struct{ Jobs json.RawMessage }](t, queue.value, "jobs total total_no_filter status_counts")
		rows := strictRows[rest.ManagedTask](t, string(page.Jobs),
			"job_id task_id workspace job_name task_name resources submitted_at job_duration recovery_count status metadata")
		require.Equal(t, "demo-job", rows[0].JobName)
		require.Equal(t, domain.TaskRunning, rows[0].Status)
	}

	require.Equal(t, "Job 1 is being cancelled.\n", june.replay("jobs-cancel")["/jobs/cancel"].log)
	require.Equal(t, "103", june.ask("/jobs/logs", `{"job_id": 1}`).value)
}

func skyUsesAPool(t *testing.T, june, january skyClient) {
	applied := june.ask("/jobs/pool_apply", `{"pool_name": "wp", "mode": "rolling", "task": "resources: {infra: local}\nservice: {pool: {workers: 1}}"}`)
	require.Empty(t, applied.message)
	launch := june.replay("jobs-launch", `"pool":null`, `"pool":"wp"`, "; sleep 600", "")["/jobs/launch"]
	require.Equal(t, []int{2}, strict[rest.SweepLaunched](t, launch.value, "job_id").JobIDs)
	require.Equal(t, "0", june.ask("/jobs/wait", `{"job_id": 2}`).value)

	for sky, handle := range map[skyClient]string{june: "null", january: `"gAROLg=="`} {
		pool := strictRows[struct {
			Workers json.RawMessage `json:"replica_info"`
		}](t, sky.replay("jobs-queue")["/jobs/pool_status"].value, "name status active_versions uptime policy requested_resources_str target_num_replicas replica_info")[0]
		worker := strictRows[struct{ Handle json.RawMessage }](t, string(pool.Workers), "replica_id status version launched_at infra resources_str used_by")[0]
		require.JSONEq(t, handle, string(worker.Handle))
	}
	require.NotContains(t, june.replay("status")["/status"].value, "wp-worker", "`sky down --all` would take it")
	require.Empty(t, june.ask("/jobs/pool_down", `{"pool_names": ["wp"], "all": false, "purge": false}`).message)
}
