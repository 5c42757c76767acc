package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aloft-run/aloft/plugin"
)

//go:embed guardrails.js
var script string

// limits are the plugin's parameters.
type limits struct {
	// MaxGPUs caps what one task of anyone but an admin asks for, over all its nodes.
	MaxGPUs float64 `yaml:"max_gpus" json:"max_gpus"`
	// IdleMinutes is when a cluster is taken down whose task does not speak of autostop.
	IdleMinutes int `yaml:"idle_minutes" json:"idle_minutes"`
}

func load(_ context.Context, host plugin.Host, l limits) (*plugin.Plugin, error) {
	if l.MaxGPUs <= 0 || l.IdleMinutes <= 0 {
		return nil, errors.New("give max_gpus and idle_minutes, each above 0")
	}
	host.Log.Info("guarding", "max_gpus", l.MaxGPUs)
	return &plugin.Plugin{
		Name: "guardrails", Version: "1.0.0", Policy: l.apply, Script: script,
		Routes: []plugin.Route{{Method: http.MethodGet, Path: "/plugins/guardrails/limits", Role: plugin.RoleViewer, Handler: l}},
	}, nil
}

func (l limits) apply(_ context.Context, launch *plugin.Launch) error {
	for i := range launch.Tasks {
		t := &launch.Tasks[i]
		if launch.User.Role != plugin.RoleAdmin {
			t.Candidates = slices.DeleteFunc(t.Candidates, func(r plugin.Resources) bool {
				return r.AcceleratorCount*float64(t.NumNodes) > l.MaxGPUs
			})
		}
		if len(t.Candidates) == 0 {
			return fmt.Errorf("a task may have at most %v GPUs; ask for fewer GPUs or nodes", l.MaxGPUs)
		}
		for j := range t.Candidates {
			if r := &t.Candidates[j]; r.Autostop == nil && launch.Kind == plugin.KindLaunch {
				r.Autostop = &plugin.Autostop{Enabled: true, IdleMinutes: l.IdleMinutes, Down: true}
			}
		}
	}
	return nil
}

func (l limits) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // the client may be gone
		limits
		Capped bool `json:"capped"`
	}{l, plugin.Caller(r.Context()).Role != plugin.RoleAdmin})
}
