package slurmtext

import (
	"errors"
	"regexp"
	"strings"
)

// ShowConfig is the command whose output [ParseConfig] reads.
var ShowConfig = []string{"scontrol", "show", "config"}

// Config is what matters to us of a site's slurm.conf.
type Config struct {
	Version string
	// TracksMemory says that memory is scheduled, so that a job should ask for it.
	TracksMemory bool
	// NeedsAccount says that a job must run under one of its user's accounts.
	NeedsAccount bool
	// SetsLimits says that a QoS, an account or a submit filter may give a job a time limit that its partition does not show.
	SetsLimits bool
	// HasDatabase says that the site has slurmdbd, without which it can be in no federation.
	HasDatabase bool
}

var configLine = regexp.MustCompile(`(?m)^(\w+) += (.*)$`)

// ParseConfig reads the output of [ShowConfig].
func ParseConfig(output string) (Config, error) {
	var c Config
	for _, m := range configLine.FindAllStringSubmatch(output, -1) {
		switch value := strings.ToLower(strings.TrimSpace(m[2])); m[1] {
		case "SLURM_VERSION":
			c.Version = value
		case "SelectTypeParameters":
			c.TracksMemory = strings.Contains(value, "memory")
		case "AccountingStorageType":
			c.HasDatabase = strings.Contains(value, "slurmdbd")
		case "AccountingStorageEnforce":
			c.NeedsAccount = strings.Contains(value, "associations")
			c.SetsLimits = c.SetsLimits || strings.Contains(value, "limits")
		case "JobSubmitPlugins", "CliFilterPlugins":
			c.SetsLimits = c.SetsLimits || value != "(null)" && value != ""
		}
	}
	if c.Version == "" {
		return c, errors.New("it did not print Slurm's configuration")
	}
	return c, nil
}

// ShowFederation is the command whose output [FederatedAs] reads.
var ShowFederation = []string{"scontrol", "show", "federation"}

var selfLine = regexp.MustCompile(`(?m)^Self: +([^\s:]+):.* FedState:`)

// FederatedAs returns the name that the site has in its federation, or "" if it is in none.
func FederatedAs(output string) string {
	if m := selfLine.FindStringSubmatch(output); m != nil {
		return m[1]
	}
	return ""
}
