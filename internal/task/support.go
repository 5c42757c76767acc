package task

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// This file is the one list of what a task file may say and Aloft cannot do.
// To support a field, delete its row here and in docs/task-files.md.

const (
	refuse = true  // running without the field would not be the task that was asked for
	warn   = false // running without the field is harmless
)

// gap is one row of the list. It yields a [Notice] when applies is true.
type gap struct {
	field   string
	applies bool
	refuse  bool
	message string
}

// The clusterGaps are for a plain launch or exec, and the jobGaps for a managed job.

const (
	useJobs  = "run it with `aloft jobs launch`"
	onlyJobs = "has no effect: it is for managed jobs; " + useJobs
)

func (f *File) clusterGaps() []gap {
	group := f.Execution == Parallel
	return []gap{
		{"execution", group, refuse, "a job group is a managed job; " + useJobs},
		{"pipeline", !group && len(f.Tasks) > 1, refuse, "a file with several tasks is a managed job; " + useJobs},
	}
}

func (t *Task) clusterGaps() []gap {
	return []gap{
		{"max_duration", t.MaxDurationSeconds > 0, refuse, "only a managed job is held to it; remove it, or " + useJobs},
		{"event_callback", t.EventCallback != "", warn, onlyJobs},
		t.poolGap(),
		{"envs." + varCheckpointBucket, t.Var(varCheckpointBucket) != "", warn, onlyJobs},
	}
}

func (t *Task) poolGap() gap {
	return gap{"pool", t.Pool != nil, refuse, "this file describes a worker pool; apply it with `aloft jobs pool apply`, or remove the section"}
}

func (r Resources) clusterGaps() []gap {
	return []gap{
		{"resources.job_recovery", r.JobRecovery != nil, warn, onlyJobs},
		{"resources.priority", r.Priority != 0, warn, onlyJobs},
	}
}

func (r Resources) jobGaps() []gap {
	return []gap{
		{"resources.autostop", r.Autostop != nil && r.Autostop.Enabled, warn, "has no effect: a managed job frees its nodes as soon as it ends"},
		{"resources.job_recovery", r.JobRecovery != nil && r.JobRecovery.UnreachableAfterSeconds > 0 && !r.mayUsePools(), warn,
			"unreachable_after has no effect except on SSH pools: elsewhere the scheduler says when a node is lost"},
	}
}

func (t *Task) gaps() []gap {
	c := t.Config
	rows := []gap{
		{"service", t.Service != nil, refuse, "serving is not supported; remove the section to run the task as a job"},
		{"volumes", len(t.Volumes) > 0 && !t.mayUseKubernetes(), refuse, "volumes are only on Kubernetes; use file_mounts, or a path that the nodes already have"},
		{"volumes", slices.ContainsFunc(t.Volumes, Volume.inWorkdir), refuse, "a volume cannot be mounted in or over the workdir; write a path such as /data or ~/data"},
		{"managed_secrets", len(t.ManagedSecrets) > 0, refuse, "secrets held by the server are not supported; list them under secrets and pass --secret"},
		{"api_server_access", t.APIServerAccess, refuse, "tasks are not given access to the server; remove it, and pass a token with --secret"},

		{"inputs", len(t.Inputs) > 0, warn, "has no effect: it only prices transfers between public clouds"},
		{"outputs", len(t.Outputs) > 0, warn, "has no effect: it only prices transfers between public clouds"},
		{"config.kubernetes", c.Kubernetes.given() && !t.mayUseKubernetes(), warn, onlyKubernetes},
		{"config.ssh", c.SSH.given(), warn, "has no effect: an SSH pool has no pods"},
		{"config.docker", len(c.DockerRunOptions) > 0 && !t.mayUseDocker(), warn, "has no effect except with an image_id on an SSH pool, under Docker or Podman"},
		{"config.nvidia_gpus", c.DisableECC, warn, "has no effect: the GPUs' settings are left as they are"},
	}
	rows = append(rows, t.bucketGaps()...)
	for _, key := range slices.Sorted(maps.Keys(c.Other)) {
		rows = append(rows, gap{"config." + key, true, warn, "has no effect: Aloft does not use this setting"})
	}
	return rows
}

func (r Resources) gaps() []gap {
	provider := r.Infra.Provider
	cloud := slices.Contains(clouds, provider)
	other := func(key string) bool { return r.Other[key] != nil }
	return []gap{
		{"resources.infra", cloud, refuse, provider + " is a public cloud, where Aloft does not run tasks; choose another place with --infra"},
		{"resources.infra", !cloud && provider != "" && !slices.Contains(runnable, provider), refuse, provider + " is not supported; pass --infra slurm, --infra k8s, --infra ssh or --infra local"},
		{"resources.instance_type", r.InstanceType != "", refuse,
			r.InstanceType + " is a public cloud's instance type; ask for cpus, memory and accelerators, or pass --instance-type none"},
		{"resources.use_spot", r.UseSpot, refuse, "spot instances are not supported; remove it, or pass --no-use-spot"},
		{"resources.volumes", other("volumes"), refuse, "a public cloud's disks are not supported; on Kubernetes, list volumes at the top of the task"},
		{"resources.accelerator_args", other("accelerator_args"), refuse, "these are for a public cloud's TPUs, which are not supported; remove them"},
		{"resources.local_disk", other("local_disk"), refuse, "a public cloud's instance storage is not supported; remove it"},

		{"resources.disk_size", r.DiskGB != 0 && r.DiskGB != DefaultDiskGB, warn, "has no effect: nodes keep the disks that they have"},
		{"resources.disk_tier", r.DiskTier != "", warn, "has no effect: nodes keep the disks that they have"},
		{"resources.ephemeral_storage", r.EphemeralGB > 0 && provider != Kubernetes, warn, onlyKubernetes},
		{"resources.network_tier", r.NetworkTier != "", warn, "has no effect: nodes keep the network that they have"},
		{"resources.labels", len(r.Labels) > 0 && provider != Kubernetes, warn, onlyKubernetes},
		{"resources.priority_class", other("priority_class"), warn, "has no effect: there are no classes; give priority a number"},
		{"resources.max_hourly_cost", other("max_hourly_cost"), warn, "has no effect: nodes have no price"},
	}
}

func (p PodConfig) given() bool {
	return p.Pod != nil || p.CustomMetadata != nil || p.ProvisionTimeout != nil || p.Queue != "" || p.RemoteIdentity != "" || p.LimitRatio != nil
}

const onlyKubernetes = "has no effect except on Kubernetes"

func (t *Task) mayUseKubernetes() bool {
	return slices.ContainsFunc(t.Candidates, func(r Resources) bool { return r.Infra.Provider == "" || r.Infra.Provider == Kubernetes })
}

func (t *Task) mayUseDocker() bool {
	return slices.ContainsFunc(t.Candidates, func(r Resources) bool { return r.mayUsePools() && (r.ImageID != "" || len(r.ImageByRegion) > 0) })
}

func (r Resources) mayUsePools() bool { return r.Infra.Provider == "" || r.Infra.Provider == SSH }

func (v Volume) inWorkdir() bool {
	at := path.Clean(v.Path) + "/"
	return at == "//" || at == "~/" || strings.HasPrefix(at, "~/sky_workdir/") || !path.IsAbs(at) && !strings.HasPrefix(at, "~/")
}
