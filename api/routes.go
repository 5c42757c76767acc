package api

import (
	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/rest"
)

// routes fills in the table.
func (t table) routes() {
	t.serverRoutes()
	t.siteRoutes()
	t.clusterRoutes()
	t.usageRoutes()
	t.jobRoutes()
	t.workerPoolRoutes()
	t.logRoutes()
	t.storageRoutes()
	t.poolRoutes()
	t.accountRoutes()
	t.workspaceRoutes()
	t.loginRoutes()
	t.dashboardRoutes()
	t.skyRoutes()
	t.pluginRoutes()
	t.openAPIRoutes()
}

func (t table) serverRoutes() {
	s := t.server
	t.add("GET /api/health", public, s.health)
	for path, probe := range s.Health.Probes() {
		t.add("GET "+path, public, echo.WrapHandler(probe))
	}
	t.add("POST "+rest.PathDebugDump, users(aCluster).as("debug.dump"), bind(s.debugDump))
	t.add("GET /api/get", viewers(aRequest), s.getRequest)
	t.add("GET /api/stream", viewers(aRequest), s.streamRequest)
	t.add("GET /api/status", viewers(aRequest), s.listRequests)
	t.add("POST /api/cancel", users(aRequest).as("request.cancel"), bind(s.cancelCall))
	t.add("GET "+metrics.Path, admins(), echo.WrapHandler(s.Metrics))
	t.add("GET "+rest.PathAudit, admins(), s.auditLog)

	// Uploads are kept by owner, so that no call can name another's.
	t.add("POST /upload", users(nothing), s.uploadChunk)
	t.add("POST /upload/plan", users(nothing), s.uploadPlan)
	t.add("POST /upload/tree", users(nothing), s.uploadTree)
	t.add("POST /validate", viewers(nothing), s.validate)
	t.add("POST "+rest.PathLint, viewers(nothing), bind(lint))
	t.add("POST /optimize", users(aWorkspace), bind(s.optimize))
}

// siteRoutes that go to a site use the caller's own login there, and so are not for viewers.
func (t table) siteRoutes() {
	s := t.server
	t.add("POST /check", users(aWorkspace), bind(s.check))
	t.add("GET /enabled_clouds", viewers(aWorkspace), s.enabledClouds)
	t.add("GET /sites", viewers(aWorkspace), s.sites)
	t.add("POST /capacity", users(aWorkspace), bind(s.capacity))
	t.add("POST /slurm_gpu_availability", users(aWorkspace), bind(s.surveySlurm(domain.RequestSlurmGPUs)))
	t.add("GET,POST /slurm_node_info", users(aWorkspace), bind(s.surveySlurm(domain.RequestSlurmNodes)))
	t.add("POST /realtime_kubernetes_gpu_availability", users(aWorkspace), bind(s.surveyKubernetes(domain.RequestKubernetesGPUs)))
	t.add("GET,POST /kubernetes_node_info", users(aWorkspace), bind(s.surveyKubernetes(domain.RequestKubernetesNodes)))
	t.add("GET /all_contexts", viewers(aWorkspace), readWithin(s, "sky.all_contexts", s.allContexts))
	t.add("GET /status_kubernetes", viewers(aWorkspace), readWithin(s, "sky.status_kubernetes", s.kubernetesStatus))
	t.add("GET "+rest.PathHostKeys, admins(), s.listHostKeys)
	t.add("POST "+rest.PathForgetHostKey, admins().as("host-key.forget"), bind(s.forgetHostKey))

	t.add("GET /volumes", viewers(nothing), read(s, "sky.volume_list", s.listVolumes))
	t.add("POST /volumes/validate", viewers(nothing), bind(s.validateVolume))
	t.add("POST /volumes/apply", users(aVolume).as("volume.apply"), bind(s.applyVolume))
	t.add("POST /volumes/delete", users(aVolume).as("volume.delete"), bind(s.deleteVolumes))
}

func (t table) clusterRoutes() {
	s := t.server
	t.add("POST /launch", users(aCluster).as("cluster.launch"), bind(s.launch))
	t.add("POST /exec", users(aCluster).as("cluster.exec"), bind(s.exec))
	t.add("POST /start", users(aCluster).as("cluster.start"), bind(s.start))
	t.add("POST /stop", users(aCluster).as("cluster.stop"), bind(s.release(domain.RequestStop)))
	t.add("POST /down", users(aCluster).as("cluster.down"), bind(s.release(domain.RequestDown)))
	t.add("POST /autostop", users(aCluster).as("cluster.autostop"), bind(s.autostop))
	t.add("POST /cancel", users(aCluster).as("cluster.cancel"), bind(s.cancelJobs))

	t.add("POST /status", viewers(nothing), bind(s.status))
	t.add("POST /endpoints", viewers(aCluster), bind(s.endpoints))
	t.add("POST /cluster_events", viewers(aCluster), bind(s.events))
	t.add("POST /queue", viewers(aCluster), read(s, "sky.queue", s.queue))
	t.add("POST /job_status", viewers(aCluster), read(s, "sky.job_status", s.jobStatus))
	t.add("POST /download_logs", viewers(aCluster), bind(s.downloadLogs))
	t.add("POST /logs", viewers(aCluster), bind(s.streamJob))
	t.add("GET /logs/:cluster/:job", viewers(aCluster), s.downloadLog)
	t.add("POST /provision_logs", viewers(aCluster), bind(s.streamProvision))

	for _, path := range []string{rest.PathSlurmProxy, rest.PathPodProxy, rest.PathSSHProxy} {
		t.add("GET "+path, users(aCluster).as("cluster.ssh"), s.sshProxy)
	}
	t.add("GET "+rest.PathSSHAccess, users(aCluster), s.sshAccess)
}

func (t table) jobRoutes() {
	s := t.server
	t.add("POST /jobs/launch", users(aWorkspace).as("job.launch"), bind(s.launchJob))
	t.add("POST /jobs/queue", viewers(nothing), bind(s.jobsQueue("sky.jobs.queue", true)))
	t.add("POST /jobs/queue/v2", viewers(nothing), bind(s.jobsQueue("sky.jobs.queue_v2", false)))
	t.add("POST /jobs/cancel", users(aJob).as("job.cancel"), read(s, "sky.jobs.cancel", s.cancelManaged))
	t.add("POST /jobs/events", viewers(aJob), read(s, "sky.jobs.events", s.jobEvents))
	t.add("POST /jobs/detail", viewers(aJob), read(s, "aloft.jobs.detail", s.jobDetail))
	t.add("POST /jobs/task_file", viewers(aJob), read(s, "aloft.jobs.task_file", s.jobTaskFile))
	t.add("POST /jobs/logs", viewers(aJob), bind(s.streamManaged))
	t.add("POST /jobs/sweep", viewers(aJob), read(s, "aloft.jobs.sweep", s.sweepPage))
	t.add("POST /jobs/retry", users(aJob).as("job.retry"), bind(s.retrySweep))
	t.add("POST /jobs/wait", viewers(aJob), bind(s.waitForJob))
}
