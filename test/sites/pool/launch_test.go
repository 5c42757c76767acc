//go:build sites

package pool_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// firstMessage opens SkyPilot's route, and returns what comes or why nothing does.
func (l *lab) firstMessage(query string) string {
	token, err := localserver.Token(config.Home(l.AloftHome))
	require.NoError(l.t, err)
	url := "ws" + strings.TrimPrefix(l.Server().Endpoint, "http") + rest.PathPodProxy + "?cluster_name=dev" + query
	ws, reply, err := new(websocket.Dialer).Dial(url, http.Header{"Authorization": {"Bearer " + token}})
	require.NoError(l.t, err)
	defer reply.Body.Close()
	defer ws.Close()
	require.NoError(l.t, ws.SetReadDeadline(time.Now().Add(l.Patience)))
	_, message, err := ws.ReadMessage()
	if err != nil {
		return err.Error()
	}
	return string(message)
}

// greetingTask has each rank listen, and greet the other.
const greetingTask = `
num_nodes: 2
workdir: .
setup: hostname >~/set-up-on
run: |
  ips=($SKYPILOT_NODE_IPS)
  nc -dl 8077 >heard &
  until echo "$(cat greeting) from rank $SKYPILOT_NODE_RANK" | nc -N "${ips[1 - SKYPILOT_NODE_RANK]}" 8077; do sleep 0.1; done
  wait
  echo "rank $SKYPILOT_NODE_RANK heard $(cat heard)"
`

func TestTheLifeOfATwoNodeCluster(t *testing.T) {
	l := newLab(t, "h1", "h2", "h3")
	l.deploy("h1", "h2", "h3")
	require.Regexp(t, "(?s)lab.*not enforced", l.Run("check", "ssh").Stdout, "the hosts have no cgroups")
	require.Contains(t, harness.Decode[[]string](t, l.Call(http.MethodGet, "/all_contexts", nil, rest.HeaderPrefer, rest.PreferWait)), "ssh-lab")

	l.Write("greeting", "hello")
	shown := l.Run(small("launch", "-c", "dev", l.Write("task.yaml", greetingTask))...).Stdout
	require.Contains(t, shown, "rank 0 heard hello from rank 1\n")
	require.Contains(t, shown, "rank 1 heard hello from rank 0\n")
	cluster := l.Cluster("dev")
	require.Equal(t, []string{"SSH", "ssh-lab"}, []string{cluster.Cloud, cluster.Region})
	require.EqualValues(t, 2, l.Scrape().Sum("aloft_scheduler_call_seconds_count", "scheduler=ssh", "call=start", "outcome=ok"))

	ssh := func(node, command string) harness.Result {
		return l.Spawn(l.Command("ssh", "-F", filepath.Join(l.AloftHome, "ssh_config"), node, command)).Wait()
	}
	var hosts []string
	for rank, node := range []string{"dev", "dev-worker1"} {
		r := ssh(node, "hostname; exit 3")
		require.Equal(t, 3, r.Code, r.String())
		hosts = append(hosts, r.Stdout)
		require.Equal(t, l.site.Addr(strings.TrimSpace(r.Stdout)), cluster.NodeIPs[rank])
		require.Equal(t, "SSH-2.0-aloft-agent\r\n", l.firstMessage(fmt.Sprint("&worker=", rank)))
	}
	require.Contains(t, l.firstMessage("&worker=2"), "out of range")
	shell := l.StartOnTerminal("ssh", "dev")
	shell.Send("stty size; exit 4\r")
	require.Contains(t, shell.Exits(4).Stdout, "40 160")

	// A stopped cluster takes no room, and comes back only where its files are.
	l.Run("stop", "-y", "dev")
	require.Contains(t, l.firstMessage(""), "not up")
	l.Run("launch", "-c", "whole", "--infra", "ssh", "--cpus", fmt.Sprint(l.host("h1").CPUs), "--memory", "0.1", "--num-nodes", "3", "true")
	l.Exits(1, "start", "-y", "dev")
	l.Run("down", "-y", "whole")
	l.Run("start", "-y", "dev")
	for rank, node := range []string{"dev", "dev-worker1"} {
		require.Equal(t, hosts[rank]+hosts[rank], ssh(node, "hostname; cat ~/set-up-on").Stdout)
	}
}

// groupTask takes a whole host, and lists the addresses of a peer.
const groupTask = `---
name: %s
resources: {infra: ssh/lab, cpus: %v, memory: 0.1}
run: echo "$(hostname -i) sees $ALOFT_TASK_%s_IPS and $(cat "$ALOFT_GROUP_DIR/%s")"
`

func TestAJobGroupOnHostsThatShareNoDisk(t *testing.T) {
	l := newLab(t, "h1", "h2")
	l.deploy("h1", "h2")
	cpus := l.host("h1").CPUs
	l.Write("group.yaml", "name: both\nexecution: parallel\n"+fmt.Sprintf(groupTask, "a", cpus, "B", "b")+fmt.Sprintf(groupTask, "b", cpus, "A", "a"))
	shown := l.Run("jobs", "launch", "group.yaml").Stdout
	h1, h2 := l.site.Addr("h1"), l.site.Addr("h2")
	require.Contains(t, shown, fmt.Sprintf("%s sees %s and %[2]s\n", h1, h2))
	require.Contains(t, shown, fmt.Sprintf("%s sees %s and %[2]s\n", h2, h1))
}

// giveGPUs puts an nvidia-smi that lists these models on the user's PATH.
func (l *lab) giveGPUs(host string, models ...string) {
	script := "#!/bin/sh\n" + `[ "$*" = "--query-gpu=index,name --format=csv,noheader" ] || exit 2` + "\n"
	for i, model := range models {
		script += fmt.Sprintf("echo '%d, %s'\n", i, model)
	}
	require.NoError(l.t, os.Chmod(l.Write(l.home(host, "bin/nvidia-smi"), script), 0o755))
	l.Write(l.home(host, ".profile"), "PATH=$HOME/bin:$PATH\n")
}

func TestClustersShareAHostByGPUIndex(t *testing.T) {
	const h100, a100, l4 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB", "NVIDIA L4"
	l := newLab(t, "h5", "h6")
	l.giveGPUs("h5", h100, h100, h100)
	l.giveGPUs("h6", l4, a100)
	up := l.deploy("h5", "h6")
	require.Regexp(t, "(?i)h6.*(mix|different|more than one)", up)
	require.Regexp(t, "h6.*(L4.*A100|A100.*L4)", up)

	// The default CPUs and memory of one must leave room for the others.
	launch := func(name, gpus string) *harness.Process {
		return l.Start("launch", "-c", name, "--infra", "ssh/lab", "--gpus", gpus, `echo "$(hostname) [$CUDA_VISIBLE_DEVICES]"`)
	}
	seat := func(p *harness.Process) (host string, indices []string) {
		words := strings.Fields(p.Exits(0).Stdout)
		return words[len(words)-2], strings.Split(strings.Trim(words[len(words)-1], "[]"), ",")
	}
	one, two, mixed := launch("one", "H100"), launch("two", "H100:2"), launch("mixed", "A100")
	hostOfOne, ofOne := seat(one)
	hostOfTwo, ofTwo := seat(two)
	require.Equal(t, []string{"h5", "h5"}, []string{hostOfOne, hostOfTwo})
	require.Len(t, ofOne, 1)
	require.ElementsMatch(t, []string{"0", "1", "2"}, slices.Concat(ofOne, ofTwo))
	require.Contains(t, mixed.Exits(0).Stdout, "h6 [1]")
	require.Contains(t, l.Run(small("launch", "-c", "none", `echo "[${CUDA_VISIBLE_DEVICES-all}]"`)...).Stdout, "[]")

	launch("late", "H100").Exits(1)
	gpus := l.Run("show-gpus", "--infra", "ssh/lab").Stdout
	require.Regexp(t, `H100.* 0 of 3`, gpus)
	require.Regexp(t, `L4.* 1 of 1`, gpus)
	l.Run("down", "-y", "one", "none")
	_, freed := seat(launch("late", "H100"))
	require.Equal(t, ofOne, freed)
}

func TestConcurrentLaunchesNeverOversubscribe(t *testing.T) {
	l := newLab(t, "h3", "h4")
	l.deploy("h3", "h4")
	cpus := l.host("h3").CPUs
	require.Equal(t, l.site.Exec("h3", "nproc"), fmt.Sprint(cpus))
	launch := func(name string, nodes int, share float64, more ...string) *harness.Process {
		return l.Start(append([]string{"launch", "-c", name, "--infra", "ssh/lab", "--num-nodes", fmt.Sprint(nodes),
			"--cpus", fmt.Sprint(share * cpus), "--memory", "0.1", "hostname"}, more...)...)
	}

	var launches []*harness.Process
	for i := range 7 {
		launches = append(launches, launch(fmt.Sprint("c", i), 1, 0.5))
	}
	on := map[string][]string{}
	for i, p := range launches {
		if r := p.Wait(); r.Code == 0 {
			words := strings.Fields(r.Stdout)
			host := words[len(words)-1]
			on[host] = append(on[host], fmt.Sprint("c", i))
		} else {
			require.Regexp(t, "(?i)free|busy|in use", r.Stderr)
		}
	}
	require.Len(t, on["h3"], 2)
	require.Len(t, on["h4"], 2)

	// With room for both of its nodes on one host only, a cluster gets none, and holds none while it waits.
	l.Run("down", "-y", on["h3"][0], on["h3"][1])
	pair := launch("pair", 2, 0.5, "--retry-until-up")
	pair.ExpectStderr("Trying again")
	require.Contains(t, launch("whole", 1, 1).Exits(0).Stdout, " h3\n", "every CPU of a host can be had")
	l.Run("down", "-y", "pair", "whole", on["h4"][0])
	pair.Wait()
	shown := launch("pair", 2, 0.5).Exits(0).Stdout
	require.Contains(t, shown, " h3\n")
	require.Contains(t, shown, " h4\n")
}

func TestATaskUnderApptainer(t *testing.T) {
	l := newLab(t, "h5", "h6")
	bin := filepath.Dir(l.site.Apptainer)
	if _, err := l.site.Try("h6", "runuser", "-u", l.user.Name, "--", l.site.Apptainer, "--version"); err != nil { // in a folder that the site hides
		l.Spawn(l.Command("cp", "-a", filepath.Dir(bin), l.home("h6", "apptainer"))).Exits(0)
		bin = l.user.Home + "/apptainer/bin"
	}
	l.Write(l.home("h6", ".profile"), "PATH=$PATH:"+bin+"\n")
	image := l.site.BuildImage("h6", l.user)
	l.deploy("h5", "h6")
	require.Contains(t, l.Run("check", "ssh").Stdout, "apptainer")

	l.Write("data.txt", "synced")
	launch := l.Run(small("launch", "-c", "boxed", "--workdir", ".", "--image-id", image, `echo "$(hostname) in $(cat /image), $(cat data.txt)"`)...)
	require.Contains(t, launch.Stdout, "h6 in tiny, synced", "only h6 has a runtime")
	require.Equal(t, "tiny\n", l.Run("ssh", "boxed", "--", "cat /image").Stdout)
	require.Regexp(t, "nosuch.sif.*no such file", l.Exits(1, small("launch", "-c", "missing", "--image-id", l.user.Home+"/nosuch.sif", "echo never")...).Stderr)

	l.Run("exec", "-d", "boxed", "sleep 600")
	l.AwaitJob("boxed", 2, domain.JobRunning)
	l.Run("ssh", "down", "-y", "--force")
	l.Until("the container to be gone", func() bool {
		left, _ := l.site.Try("h6", "pgrep", "--euid", l.user.Name) // it fails when it finds none
		return left == ""
	})
}
