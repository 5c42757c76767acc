package api

import (
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

// This file has a line for each route, from which /openapi.json is made.

type none = openapi.None

const (
	rawBytes       = "application/octet-stream"
	whichWorkspace = "The workspace; by default the header's"
	faultsNote     = "For a fault, `detail` in the 400 is SkyPilot's exception: an object with `type` and `message`."
)

func clusterOperations() operations {
	proxy := func(summary string) openapi.Operation {
		return openapi.Socket(summary).Note("Above `client_version` 21, each message begins with a byte: 0 for data, 1 for a ping, 2 for a latency.").
			Needs("cluster_name", "The cluster").Text("cluster_hash", "Refuses another cluster of that name").
			Count("worker", "The node's rank; 0 is the head").Count("client_version", "The client's API version")
	}
	return operations{
		"POST /launch":   openapi.Request[rest.LaunchBody, rest.Launched]("Launch a task, on a new cluster or one that exists").Note("`task` is a task file's text.").InWorkspace(),
		"POST /exec":     openapi.Request[rest.LaunchBody, rest.Launched]("Run a task on a cluster that is up, without its setup"),
		"POST /start":    openapi.Request[rest.StartBody, rest.Launched]("Start a stopped cluster"),
		"POST /stop":     openapi.Request[rest.ClusterBody, none]("Stop a cluster"),
		"POST /down":     openapi.Request[rest.ClusterBody, none]("Take a cluster down"),
		"POST /autostop": openapi.Request[rest.AutostopBody, none]("Set when an idle cluster stops or goes down").Note("An `idle_minutes` of -1 cancels that."),
		"POST /cancel":   openapi.Request[rest.CancelBody, none]("Cancel jobs on a cluster").Note("With no ids and no flag, the latest unfinished one."),

		"POST /status":              openapi.Request[rest.StatusBody, []rest.Cluster]("List clusters").Note("`cluster_names` may hold globs. A `refresh` of `FORCE` asks the sites first."),
		"POST /endpoints":           openapi.Request[rest.EndpointsBody, rest.Endpoints]("Map a cluster's ports to HOST:PORT"),
		"POST /cluster_events":      openapi.Request[rest.EventsBody, []rest.Event]("List a cluster's events").Note("`event_type` is `STATUS_CHANGE`, `DEBUG`, or both with a comma. Without `include_timestamps`, each event is only its reason, a string."),
		"POST /cluster_detail":      openapi.Request[rest.ClusterRef, rest.ClusterDetail]("Describe a cluster, with its nodes and the phases of its launch"),
		"POST /cluster_usage":       openapi.Request[rest.UsageBody, rest.Usage]("Give a cluster's use of CPUs, memory and GPUs over time"),
		"POST /cost_report":         openapi.Request[rest.CostBody, []rest.ClusterCost]("List the clusters that held nodes in a period, with their hours"),
		"POST /cost_report/summary": openapi.Request[rest.CostBody, rest.CostSummary]("Add up GPU-hours and CPU-hours by user, workspace, model and time"),
		"POST /queue":               openapi.Request[rest.QueueBody, []rest.Job]("List a cluster's jobs"),
		"POST /job_status":          openapi.Request[rest.JobsBody, map[int]*domain.JobStatus]("Map job ids to their status"),
		"POST /download_logs":       openapi.Request[rest.JobsBody, map[int]string]("Map job ids to the paths of their logs"),
		"POST /logs":                openapi.Stream[rest.LogsBody]("Read or follow the log of a cluster's job"),
		"GET /logs/:cluster/:job":   openapi.File[none]("text/plain", "Download a job's log").Note("`cluster` is its `cluster_hash`."),
		"POST /provision_logs":      openapi.Stream[rest.ProvisionLogsBody]("Read or follow the log of a cluster's latest launch or start"),

		"GET " + rest.PathSSHProxy:   proxy("Reach the SSH server of a cluster's node"),
		"GET " + rest.PathSlurmProxy: proxy("Reach the SSH server of a node on Slurm"),
		"GET " + rest.PathPodProxy:   proxy("Reach the SSH server of a pod"),
		"GET " + rest.PathSSHAccess:  openapi.Plain[none, rest.SSHAccess]("Get the keys for a cluster's nodes").Needs("cluster_name", "The cluster"),
	}
}

func jobOperations() operations {
	return operations{
		"POST /jobs/launch":   openapi.Request[rest.JobsLaunchBody, rest.JobLaunched]("Submit a managed job").Note("`task` is a task file's text. With `num_jobs` or `sweep`, the result is like that of `/jobs/retry`.").InWorkspace(),
		"POST /jobs/queue":    openapi.Request[rest.JobsQueueBody, []rest.ManagedTask]("List the tasks of managed jobs"),
		"POST /jobs/queue/v2": openapi.Request[rest.JobsQueueBody, rest.JobsPage[rest.ManagedTask]]("List a page of them, with counts").Note("With `fields`, a row has only those and `status`."),
		"POST /jobs/cancel":   openapi.Request[rest.JobsCancelBody, []int]("Cancel managed jobs").Note("The result is the ids of those told to stop."),
		"POST /jobs/events":   openapi.Request[rest.JobsEventsBody, []rest.JobEvent]("List a managed job's changes of status, newest first"),
		"POST /jobs/logs":     openapi.Stream[rest.JobsLogsBody]("Read or follow a managed job's log"),
		"POST /jobs/wait":     openapi.Request[rest.JobsWaitBody, rest.JobOutcome]("Wait for a managed job to end").Note("Without `Prefer: wait`, the request's result is the exit code."),

		"POST /jobs/sweep":       openapi.Request[rest.SweepBody, rest.SweepPage]("Show a sweep, and a page of its members"),
		"POST /jobs/retry":       openapi.Request[rest.RetryBody, rest.SweepLaunched]("Run a sweep's failed members again"),
		"POST /jobs/pool_apply":  openapi.Request[rest.WorkerPoolApplyBody, rest.WorkerPoolApplied]("Create or update a worker pool").InWorkspace(),
		"POST /jobs/pool_down":   openapi.Request[rest.WorkerPoolDownBody, none]("Take worker pools down"),
		"POST /jobs/pool_status": openapi.Request[rest.WorkerPoolStatusBody, []rest.WorkerPool]("List worker pools with their workers"),
		"POST /jobs/pool_logs":   openapi.Stream[rest.WorkerPoolLogsBody]("Read or follow the log of a worker pool, or of one of its workers"),

		"POST /jobs/detail":    openapi.Request[rest.ManagedRef, rest.JobDetail]("Tell how each attempt of a managed job went"),
		"POST /jobs/task_file": openapi.Request[rest.ManagedRef, rest.JobTaskFile]("Show a managed job's task file, with its secrets hidden"),
	}
}

func requestOperations() operations {
	const id = "The request's id, or a unique prefix"
	return operations{
		"GET /api/get": openapi.Plain[none, envelope]("Wait for a request to end").Needs("request_id", id).
			Note("If it failed, the envelope is the `detail` of a 500. With `Prefer: wait`, the reply is instead that of the route which started it."),
		"GET /api/stream": openapi.Stream[none]("Read or follow a request's log").Text("request_id", id+"; by default the latest").
			Flag("follow", "Goes on until the request ends; true by default").Count("tail", "Begins this many lines from the end").Count("offset", "Begins at this byte"),
		"GET /api/status": openapi.Plain[none, []envelope]("List requests, newest first").Texts("request_ids", "Prefixes of ids; at most 500").
			Text("cluster_name", "Only those about this cluster").
			Flag("all_status", "Lists finished ones too").Count("limit", "The most to list; 1,000 by default"),
		"POST /api/cancel": openapi.Request[rest.CancelRequestsBody, []string]("Cancel requests, or all of the caller's"),
	}
}

func taskOperations() operations {
	return operations{
		"POST /validate":        openapi.Plain[rest.DagBody, none]("Check a task file").Note(faultsNote),
		"POST " + rest.PathLint: openapi.Plain[rest.LintBody, rest.Lint]("List a task file's faults and warnings, each with its line"),
		"POST /optimize":        openapi.Request[rest.DagBody, rest.Plan]("List the places that a launch would try").InWorkspace(),
		"POST /upload": openapi.Plain[none, rest.ChunkReceipt]("Send a piece of a zip archive of a task's files").Takes(rawBytes).
			Needs("upload_id", "Names the archive").Count("chunk_index", "Which piece, from 0").Count("total_chunks", "How many there are"),
		"POST /upload/plan": openapi.File[none](rawBytes, "Ask which contents of a file tree the server lacks").Takes(rawBytes),
		"POST /upload/tree": openapi.Plain[none, rest.Uploaded]("Send a file tree with those contents").Takes(rawBytes),
	}
}

func siteOperations() operations {
	slurmNodes, pods := "List the nodes of a Slurm site", "List the nodes of a Kubernetes context or a pool"
	return operations{
		"POST /check":         openapi.Request[rest.CheckBody, rest.Checked]("Check which infrastructure can be used").InWorkspace(),
		"GET /enabled_clouds": openapi.Request[none, []string]("List what the last check enabled").Flag("expand", "Lists sites, not kinds").Text("workspace", whichWorkspace).InWorkspace(),
		"GET /sites":          openapi.Plain[none, []rest.Site]("List the sites, as the last check found them").Text("workspace", whichWorkspace).InWorkspace(),
		"POST /capacity":      openapi.Request[rest.CapacityBody, []rest.Node]("Ask the sites for their nodes and free GPUs").InWorkspace(),

		"POST /slurm_gpu_availability":               openapi.Request[rest.SlurmBody, []rest.SiteGPUs]("Count the GPUs of each Slurm site").InWorkspace(),
		"GET /slurm_node_info":                       openapi.Request[none, []rest.SlurmNode](slurmNodes).Text("slurm_cluster_name", "The site; by default the first").InWorkspace(),
		"POST /slurm_node_info":                      openapi.Request[rest.SlurmBody, []rest.SlurmNode](slurmNodes).InWorkspace(),
		"POST /realtime_kubernetes_gpu_availability": openapi.Request[rest.KubernetesBody, []rest.SiteGPUs]("Count the GPUs of each context or pool").InWorkspace(),
		"GET /kubernetes_node_info":                  openapi.Request[none, rest.KubernetesNodes]("List the nodes of the first context that answers").InWorkspace(),
		"POST /kubernetes_node_info":                 openapi.Request[rest.KubernetesBody, rest.KubernetesNodes](pods).InWorkspace(),
		"GET /all_contexts":                          openapi.Request[none, []string]("List the allowed contexts and deployed pools").Text("workspace", whichWorkspace).InWorkspace(),
		"GET /status_kubernetes":                     openapi.Request[none, rest.KubernetesStatus]("List the clusters and jobs on Kubernetes").Text("workspace", whichWorkspace).InWorkspace(),

		"GET " + rest.PathHostKeys:       openapi.Plain[none, []rest.HostKey]("List the recorded SSH host keys"),
		"POST " + rest.PathForgetHostKey: openapi.Plain[rest.ForgetHostKeyBody, rest.ForgetHostKeyBody]("Forget a host's key"),

		"POST /login": openapi.Request[rest.LoginBody, none]("Log in to a site").Note("If the site asks something, the request's log names a session of `/ssh-interactive-auth`."),
		"GET /ssh-interactive-auth": openapi.Socket("Answer a login's prompts, as a raw terminal").
			Needs("session_id", "From the request's log; open it within 60 s").Flag("decline", "Says that nobody can answer").
			Flag("questions", "Follows each question with a text message whose `echo` says if the answer may be shown"),
		"GET /logins":               openapi.Plain[none, []rest.Login]("List the caller's ways into the Slurm sites").Text("workspace", "Keeps only the sites that this workspace allows"),
		"PUT /logins/:site":         openapi.Plain[rest.SiteAccountBody, rest.Login]("Set the caller's own account at a site"),
		"DELETE /logins/:site":      openapi.Plain[none, none]("Forget that account and its key"),
		"POST /logins/:site/logout": openapi.Plain[none, none]("Drop the caller's link to a site"),
	}
}

// keyForm is the form that uploads a pool's key.
type keyForm struct {
	Name string         `json:"key_name"`
	File openapi.Upload `json:"key_file"`
}

func poolOperations() operations {
	const pools, pool = rest.PathPools, rest.PathPools + "/:pool"
	change := func(summary string) openapi.Operation {
		return openapi.Request[rest.PoolBody, rest.PoolReply](summary).
			Note("Unlike other requests, it answers with `request_id` at once, and with `Prefer: wait` with `null` when it has ended.")
	}
	return operations{
		"GET " + pools:                   openapi.Plain[none, map[string]poolfile.Pool]("Get the pools' definitions, without passwords"),
		"POST " + pools:                  openapi.Plain[map[string]poolfile.Pool, rest.PoolReply]("Define or replace pools").Note("An unknown field is refused."),
		"DELETE " + pool:                 openapi.Plain[none, rest.PoolReply]("Delete the definition of a pool that is not deployed"),
		"GET " + pools + "/hosts":        openapi.Plain[none, rest.PoolListing]("List the pools with their hosts").Text("pool", "Only this pool"),
		"GET " + pool + "/status":        openapi.Plain[none, rest.PoolStatus]("Say whether a pool takes new clusters"),
		"GET " + pools + "/keys":         openapi.Plain[none, []string]("List the uploaded keys"),
		"POST " + pools + "/keys":        openapi.Plain[keyForm, rest.PoolReply]("Upload a private key").Takes("multipart/form-data"),
		"DELETE " + pools + "/keys/:key": openapi.Plain[none, rest.PoolReply]("Delete a key that no pool uses"),
		"POST " + pool + "/drain":        openapi.Plain[rest.DrainBody, rest.PoolReply]("Keep new clusters off hosts, or undo that"),
		"POST " + pools + "/deploy":      change("Deploy the pools named, or all"),
		"POST " + pool + "/deploy":       change("Deploy a pool"),
		"POST " + pools + "/down":        change("Tear down the pool named, or all"),
		"POST " + pool + "/down":         change("Tear down a pool, or some of its hosts"),
	}
}

func volumeOperations() operations {
	return operations{
		"GET /volumes":           openapi.Request[none, []rest.Volume]("List volumes"),
		"POST /volumes/validate": openapi.Plain[rest.VolumeBody, none]("Check a volume's definition").Note(faultsNote),
		"POST /volumes/apply":    openapi.Request[rest.VolumeBody, none]("Create a volume, or register one that exists").InWorkspace(),
		"POST /volumes/delete":   openapi.Request[rest.DeleteVolumesBody, none]("Delete volumes"),
	}
}

func accountOperations() operations {
	all := operations{
		"GET /users":         openapi.Plain[none, []rest.Account]("List people"),
		"GET /users/role":    openapi.Plain[none, rest.Caller]("Say who calls, and with which credential"),
		"POST /users/create": openapi.Plain[rest.UserCreateBody, none]("Add a person"),
		"POST /users/update": openapi.Plain[rest.UserUpdateBody, none]("Change a role or a password").Note("Only admins change a role or someone else. Your own password needs `old_password`."),
		"POST /users/delete": openapi.Plain[rest.UserDeleteBody, none]("Delete a person, with their tokens"),
		"POST /users/import": openapi.Plain[rest.UserImportBody, rest.UserImport]("Add all the people of a CSV file, or none"),
		"GET /users/export":  openapi.Plain[none, rest.UserExport]("Get the people as CSV, with their passwords' hashes"),

		"POST " + rest.PathSignIn:                         openapi.Plain[rest.TokenBody, rest.NewToken]("Trade a password or a proxy's word for a personal token"),
		"POST " + rest.PathSignOut:                        openapi.Plain[none, rest.Message]("Revoke the personal token of this call"),
		"POST " + rest.PathServiceTokens + "/get-role":    openapi.Plain[rest.TokenRef, rest.TokenRole]("Get a service account's role"),
		"POST " + rest.PathServiceTokens + "/update-role": openapi.Plain[rest.TokenRef, rest.TokenRole]("Change a service account's role"),
	}
	for path, kind := range map[string]string{rest.PathPersonalTokens: "personal token", rest.PathServiceTokens: "service account token"} {
		all["GET "+path] = openapi.Plain[none, []rest.Token]("List the caller's " + kind + "s, or for an admin everyone's")
		all["POST "+path] = openapi.Plain[rest.TokenBody, rest.NewToken]("Make a " + kind).Note("`expires_in_days` of 0 is never, and null is as long as the caller's own.")
		all["POST "+path+"/rotate"] = openapi.Plain[rest.TokenRef, rest.NewToken]("Give a " + kind + " a new secret")
		all["POST "+path+"/delete"] = openapi.Plain[rest.TokenRef, rest.Message]("Revoke a " + kind)
	}
	return all
}

func workspaceOperations() operations {
	const strict = "An unknown key in `config` is refused."
	return operations{
		"GET /workspaces":                     openapi.Request[none, rest.Workspaces]("List the workspaces that the caller may enter"),
		"POST /workspaces/create":             openapi.Request[rest.WorkspaceBody, rest.Workspaces]("Create a workspace").Note(strict),
		"POST /workspaces/update":             openapi.Request[rest.WorkspaceBody, rest.Workspaces]("Replace a workspace's definition").Note(strict),
		"POST /workspaces/delete":             openapi.Request[rest.WorkspaceBody, rest.Workspaces]("Delete a workspace"),
		"POST /workspaces/batch_add_users":    openapi.Request[rest.MembersBody, rest.MembersChanged]("Add people to private workspaces"),
		"POST /workspaces/batch_remove_users": openapi.Request[rest.MembersBody, rest.MembersChanged]("Remove people from private workspaces"),
		"GET /workspaces/config":              openapi.Request[none, rest.ServerConfig]("Get all the workspaces' definitions"),
		"POST /workspaces/config":             openapi.Request[rest.ServerConfigBody, rest.ServerConfig]("Replace them all, deleting those left out").Note(strict),
		"GET " + rest.PathLimits:              openapi.Plain[none, rest.Limits]("Get the caller's limits, and how much of them is used"),
	}
}

func serverOperations() operations {
	const probeNote = "If a check fails, the same body comes in a 503."
	return operations{
		"GET /api/health":            openapi.Plain[none, rest.Health]("Get the server's version and, with a credential, whether work is picked up"),
		"GET " + rest.PathLive:       openapi.Plain[none, rest.Probe]("Say whether the process is alive").Note(probeNote),
		"GET " + rest.PathReady:      openapi.Plain[none, rest.Probe]("Say whether it can serve").Note(probeNote),
		"GET " + rest.PathOpenAPI:    openapi.File[none]("application/json", "Get this description"),
		"GET " + metrics.Path:        openapi.File[none]("text/plain", "Get the metrics, for Prometheus"),
		"POST " + rest.PathDebugDump: openapi.File[rest.DebugDumpBody]("application/zip", "Get a debug dump"),
		"POST /api/ui_link":          openapi.Plain[none, rest.SignIn]("Get a path that signs a browser in to Temporal's UI, once and within a minute"),
		"GET " + rest.PathAudit: openapi.Plain[none, []rest.AuditEntry]("List the audit log, newest first").
			Text("user", "Only this user's").Text("action", "Only this action, or a family such as `cluster`").Text("object", "Only objects with this text").
			Text("outcome", "`accepted`, `denied` or `failed`").Count("since", "Only from this time on").Count("before", "Only ids below this, for the next page").
			Count("limit", "From 1 to 10,000; 100 by default"),
	}
}

func logOperations() operations {
	window := func(summary string) openapi.Operation {
		return openapi.Plain[none, rest.LogWindow](summary).Count("from", "The lines from this offset on").
			Count("before", "The last lines before this offset; with neither, the log's last").Count("limit", "From 1 to 2,000 lines; 200 by default").
			Text("search", "Only the lines that hold this, in any case").Count("rank", "Without the lines of other ranks").
			Count("known_size", "While the log has this size and may grow, wait up to 20 s").Flag("download", "The whole log as text, in place of the JSON")
	}
	return operations{
		"GET /log/job/:job": window("Read lines of a managed job's log").Text("task", "A name or an index; by default all").
			Count("attempt", "By default all").Flag("controller", "Its waits, launches and recoveries, in place of its output"),
		"GET /log/cluster/:cluster/:job": window("Read lines of the log of a cluster's job").Note("`cluster` is its `cluster_hash`."),
		"GET /log/provision/:cluster":    window("Read lines of the log of a cluster's latest launch or start").Note("`cluster` is its `cluster_hash`."),
		"GET /log/request/:request":      window("Read lines of a request's log"),
	}
}

func dashboardOperations() operations {
	return operations{
		"POST " + rest.PathDashboardLink: openapi.Plain[none, rest.SignIn]("Get a path that signs a browser in to the dashboard, once and within a minute"),
		"GET " + rest.PathSession:        openapi.Plain[none, rest.Session]("Say who a browser is, or how it can sign in"),
		"POST " + rest.PathSession:       openapi.Plain[rest.SessionBody, rest.SessionKey]("Begin a session, with a link's code, a token, or a name and password"),
		"DELETE " + rest.PathSession:     openapi.Plain[none, none]("End the session"),
	}
}
