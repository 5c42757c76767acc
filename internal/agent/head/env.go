package head

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/sched"
	"github.com/aloft-run/aloft/internal/agentapi"
)

// rankSpec returns what the node in slots[rank] is to run for one stage of j.
func (h *Head) rankSpec(j agentapi.Job, stage agentapi.Stage, slots []sched.Slot, rank int) agentapi.RankSpec {
	env := map[string]string{"PYTHONUNBUFFERED": "1"}
	maps.Copy(env, j.Envs)
	maps.Copy(env, j.Secrets)

	script, family := j.Setup, "SKYPILOT_SETUP_"
	if stage == agentapi.StageRun {
		script, family = j.Run, "SKYPILOT_"
		env["SKYPILOT_INTERNAL_JOB_ID"] = strconv.Itoa(j.ID)
	}
	maps.Copy(env, h.placeVariables(family, slots, rank, int(math.Ceil(j.GPUs))))
	env["SKYPILOT_TASK_ID"] = j.TaskID
	env["SKYPILOT_USER"] = j.User
	spec := agentapi.RankSpec{
		ID:     agentapi.RankID{Job: j.ID, Stage: stage},
		Script: script, Request: j.Request, Env: env, Secrets: slices.Collect(maps.Values(j.Secrets)),
	}
	if m := j.Managed; m != nil {
		spec.Attempt, spec.Signal = new(m.AttemptID()), m.Warning()
		spec.Borrowed = len(j.Slots) > 0
		env["ALOFT_ATTEMPT"] = strconv.Itoa(m.Attempt)
		env["SKYPILOT_MANAGED_JOB_ID"] = strconv.Itoa(m.JobID)
		env["SKYPILOT_TASK_IDS"] = strings.Join(m.TaskIDs, "\n")
	}
	if stage == agentapi.StageFetch || stage == agentapi.StageFlush {
		return bucketSpec(spec, j.Buckets)
	}
	return spec
}

// placeVariables tells a process in slots[rank] where it runs. Some of the names start with family.
func (h *Head) placeVariables(family string, slots []sched.Slot, rank, gpus int) map[string]string {
	ips := make([]string, len(slots))
	for i, slot := range slots {
		ips[i] = h.nodes[slot.Node].IP
	}
	env := map[string]string{
		family + "NODE_RANK":         strconv.Itoa(rank),
		family + "NODE_IPS":          strings.Join(ips, "\n"),
		family + "NUM_GPUS_PER_NODE": strconv.Itoa(gpus),
		"SKYPILOT_NUM_NODES":         strconv.Itoa(len(slots)),
		"SKYPILOT_CLUSTER_INFO":      clusterInfo(h.config),
	}
	// AMD's HIP obeys this variable too. ROCR_VISIBLE_DEVICES is left alone: it
	// renumbers the devices first, so setting both would pick the wrong ones.
	if devices := h.nodes[slots[rank].Node].GPUs; len(devices) > 0 {
		var visible []string
		for _, g := range slots[rank].GPUs {
			visible = append(visible, devices[g])
		}
		env["CUDA_VISIBLE_DEVICES"] = strings.Join(visible, ",")
	}
	return env
}

func clusterInfo(c agentapi.Config) string {
	orNull := func(s string) *string {
		if s == "" {
			return nil
		}
		return &s
	}
	data, _ := json.Marshal(struct { // strings always encode
		Name   string  `json:"cluster_name"`
		Cloud  string  `json:"cloud"`
		Region *string `json:"region"`
		Zone   *string `json:"zone"`
	}{c.ClusterName, c.Cloud, orNull(c.Region), orNull(c.Zone)})
	return string(data)
}

// everywhere returns the slots of a setup: every node, with all of its GPUs.
func (h *Head) everywhere() []sched.Slot {
	slots := make([]sched.Slot, len(h.nodes))
	for i, n := range h.nodes {
		slots[i].Node = i
		for g := range n.GPUs {
			slots[i].GPUs = append(slots[i].GPUs, g)
		}
	}
	return slots
}

func nodeName(node int) string {
	if node == 0 {
		return "head"
	}
	return "worker" + strconv.Itoa(node)
}

// prefix returns what starts each line of a rank in the log.
func (h *Head) prefix(j agentapi.Job, stage agentapi.Stage, node, rank, pid int) string {
	var ip string
	if node > 0 {
		ip = ", ip=" + h.nodes[node].IP
	}
	switch {
	case stage == agentapi.StageFetch || stage == agentapi.StageFlush:
		return fmt.Sprintf("(buckets%s) ", ip)
	case stage == agentapi.StageSetup:
		return fmt.Sprintf("(setup pid=%d%s) ", pid, ip)
	case len(h.nodes) == 1:
		return fmt.Sprintf("(%s, pid=%d) ", cmp.Or(j.Name, "task"), pid)
	default:
		return fmt.Sprintf("(%s, rank=%d, pid=%d%s) ", nodeName(node), rank, pid, ip)
	}
}
