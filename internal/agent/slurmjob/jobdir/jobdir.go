// Package jobdir is what the server and the launcher of a Slurm job agree on: the
// folder through which they talk, and the files in it. It holds no code of the
// daemon, so the server may import it.
//
//	server     writes the script and the sealed [Plan], and submits the script
//	launcher   takes the claim, or exits if someone has it
//	launcher   writes [Started] once every agent listens and the head has its job
//	launcher   writes [Ended] as its last act, unless it is killed first
package jobdir

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"strconv"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// The agent's subcommands.
const (
	LaunchArg = "slurm-job"  // the batch script becomes this
	NodeArg   = "slurm-node" // each task of the launcher's step
	PipeArg   = "slurm-pipe" // reads a port on a line, writes PipeReady, and then carries bytes to and from that port
)

// PipeReady is the last text before a pipe's bytes.
const PipeReady = "aloft-pipe-ready\n"

// The launcher's variables. No step or task sees them.
const (
	SeedVar = "ALOFT_SLURM_SEED" // in hexadecimal
	DirVar  = "ALOFT_SLURM_DIR"
)

// ContainerMount is where a container has the [Dir] a second time. No host has it, so it proves that a process is inside.
const ContainerMount = "/aloft-job"

// Complaint starts each line of the job's output that tells the user why the job failed.
const Complaint = "aloft-agent: "

// Dir is the absolute path of one allocation's folder, which the login node and the nodes share.
type Dir string

// Script is the batch script.
func (d Dir) Script() string { return path.Join(string(d), "job.sh") }

// Plan holds the sealed [Plan].
func (d Dir) Plan() string { return path.Join(string(d), "plan") }

// Output receives what Slurm, the launcher and the agents print.
func (d Dir) Output() string { return path.Join(string(d), "slurm.out") }

// Claim is a folder. The job that makes it is the only one that runs; if the server makes it, none does.
func (d Dir) Claim() string { return path.Join(string(d), "claim") }

// Started holds a [Started].
func (d Dir) Started() string { return path.Join(string(d), "started.json") }

// Ended holds an [Ended].
func (d Dir) Ended() string { return path.Join(string(d), "ended.json") }

// State is the state directory of one node's agent.
func (d Dir) State(rank int) string { return path.Join(string(d), "node"+strconv.Itoa(rank)) }

// Started says that the agents run.
type Started struct {
	Job   string        `json:"job"`
	Nodes []domain.Node `json:"nodes"`
}

// Ended says that the launcher has exited.
type Ended struct {
	Job string `json:"job"`
	// Orderly says that the head agent ended the cluster. Otherwise Slurm or the job's output has the cause.
	Orderly bool `json:"orderly"`
	// Preempted says that the job exited within the grace time of a preemption, which Slurm then records as a plain exit.
	Preempted bool `json:"preempted,omitempty"`
}

// Plan is all that the launcher is to do.
type Plan struct {
	Nodes int     `json:"nodes"`
	CPUs  float64 `json:"cpus"`
	Node  Node    `json:"node"`
	// Step is srun's last arguments: any further options, and the command that leads to [NodeArg].
	Step       []string            `json:"step"`
	Submission agentapi.Submission `json:"submission"`
	// Limited says that the job may have a time limit, and so that it is worth asking Slurm when that is.
	Limited bool `json:"limited,omitempty"`
}

// Node is the part of a plan that every node gets.
type Node struct {
	// Agent lacks the seed, and what differs from node to node.
	Agent     agentapi.Config `json:"agent"`
	GPUs      int             `json:"gpus,omitempty"`
	Tmpdir    string          `json:"tmpdir,omitempty"`
	Container bool            `json:"container,omitempty"`
}

func planCipher(seed []byte) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, seed, nil, "aloft slurm plan", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts the plan, which holds the task's secrets, for this folder alone.
func (d Dir) Seal(p Plan, seed []byte) ([]byte, error) {
	aead, err := planCipher(seed)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, []byte(d)), nil
}

// Open undoes [Dir.Seal].
func (d Dir) Open(sealed, seed []byte) (Plan, error) {
	var p Plan
	aead, err := planCipher(seed)
	if err != nil {
		return p, err
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(d))
	if err != nil {
		return p, fmt.Errorf("%s is damaged, or belongs to another cluster; launch again", d.Plan())
	}
	return p, json.Unmarshal(plain, &p)
}
