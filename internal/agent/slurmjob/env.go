package slurmjob

import (
	"slices"
	"strconv"
	"strings"
)

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(s, p) })
}

// isSlurms reports whether a variable is one that srun takes for an option, or sets for a step.
func isSlurms(setting string) bool { return hasPrefix(setting, "SLURM_", "SRUN_", "PMI_", "PMIX_") }

func slurmVariables(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(s string) bool { return !isSlurms(s) })
}

// stepEnvironment leaves srun only those Slurm variables that find the job. The
// rest, such as SLURM_CPUS_PER_TASK or SLURM_LABELIO, would act as options.
func stepEnvironment(batch []string) []string {
	return slices.DeleteFunc(slices.Clone(batch), func(s string) bool {
		return isSlurms(s) && !hasPrefix(s, "SLURM_JOB_", "SLURM_JOBID=", "SLURM_NODELIST=", "SLURM_NNODES=", "SLURM_CONF",
			"SLURM_CLUSTER_NAME=", "SLURM_WORKING_CLUSTER=", "SLURM_STEPMGR=", "SLURM_JWT=", "SLURM_SACK_")
	})
}

// ofTheNode are the Slurm variables that describe the node, and not the step.
var ofTheNode = []string{
	"SLURM_NODEID", "SLURM_PROCID", "SLURM_GTIDS", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_TOPOLOGY_ADDR", "SLURM_TOPOLOGY_ADDR_PATTERN",
}

// taskEnvironment is what a batch script would have if it ran on this node. It
// starts from the step's, which has the node's GPUs and a container's own variables.
// Of two settings of one variable, the later counts.
func taskEnvironment(step, batchSlurm []string) []string {
	env := append(slices.DeleteFunc(slices.Clone(step), isSlurms), batchSlurm...)
	for _, s := range step {
		if slices.Contains(ofTheNode, variableName(s)) {
			env = append(env, s)
		} else if gpus, found := strings.CutPrefix(s, "SLURM_STEP_GPUS="); found {
			env = append(env, "SLURM_JOB_GPUS="+gpus)
		}
	}
	return env
}

// deviceIDs returns the ids of a node's count GPUs. Where Slurm does not set
// CUDA_VISIBLE_DEVICES, it hides or renumbers the others, so ours count from 0.
func deviceIDs(visible string, count int) []string {
	ids := strings.FieldsFunc(visible, func(r rune) bool { return r == ',' })
	if len(ids) >= count && visible != "NoDevFiles" {
		return ids[:count]
	}
	ids = make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}
