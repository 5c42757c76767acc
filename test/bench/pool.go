package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

var pool = []benchmark{{"ssh-pool", sshPool}}

func sshPool(s *session) {
	if !site.Up() {
		s.needs = sitesUp
		return
	}
	hosts := []string{"h1", "h2", "h3", "h4", "h5", "h6", "h7", "h8"}
	lab := site.Get(s)
	config := lab.Config(lab.AddPoolUser(hosts...), "")
	w := harness.New(s)
	w.Patience = 5 * time.Minute // a busy machine is to give slow figures, not none
	w.Write(filepath.Join(w.Home, ".ssh", "config"), "Include "+config+"\n")
	w.Write(filepath.Join(w.Home, ".sky", "ssh_node_pools.yaml"), fmt.Sprintf("one: {hosts: [h1]}\nall: {hosts: [%s]}\n", strings.Join(hosts, ", ")))
	w.StartServer()

	// A teardown ends the login and deletes the agent, so each deploy starts from nothing.
	deploy := func(pool string) float64 {
		defer w.Run("ssh", "down", "-y", "--infra", pool)
		return toExit(w, w.Command("aloft", "ssh", "up", "--infra", pool))
	}
	const freshName = "a fresh ssh h1 true"
	fresh := func() float64 { return toExit(w, w.Command("ssh", "-F", config, "h1", "true")) }
	s.measure(measure{
		name: "SSH pool: deploy 1 host", unit: seconds, runs: 9, beside: func(floor float64) float64 { return 5 * floor },
		figure: func() float64 { return deploy("one") }, floorName: freshName, floor: fresh,
	})
	s.measure(measure{
		name: "SSH pool: deploy 8 hosts", unit: seconds, runs: 5, beside: func(floor float64) float64 { return 4 * floor },
		figure: func() float64 { return deploy("all") }, floorName: "the same for 1 host", floor: func() float64 { return deploy("one") },
	})

	w.Run("ssh", "up", "--infra", "one")
	defer w.Run("ssh", "down", "-y", "--force", "--infra", "one")
	s.measure(measure{
		name: "SSH pool: launch to first output", unit: seconds, runs: 15, beside: func(floor float64) float64 { return 2 * floor },
		figure: func() float64 {
			defer w.Run("down", "-y", "dev")
			return toOutput(w, w.Command("aloft", "launch", "-c", "dev", "--infra", "ssh/one", "echo first"), "first")
		},
		floorName: freshName, floor: fresh,
	})
}
