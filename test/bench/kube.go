package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

var kube = []benchmark{
	{"kube-launch", onKube(kubeLaunch)},
	{"kube-many", onKube(kubeMany)},
	{"kube-ssh", atTwoSizes(onKube(kubeSSH))},
	{"kube-calls", onKube(kubeCalls)},
}

// kubeLab is a world that has a namespace of the Kubernetes test site.
type kubeLab struct {
	*harness.World
	site      *kubesite.Site
	namespace string
}

func onKube(run func(*session, kubeLab)) func(*session) {
	return func(s *session) {
		if !kubesite.Up() {
			s.needs = sitesUp
			return
		}
		l := kubeLab{site: kubesite.Get(s)}
		l.namespace, l.World = l.site.Namespace(), s.world()
		l.site.Equip(l.World, l.namespace)
		l.Config("kubernetes: {image: " + kubesite.Busybox + "}\n")
		l.Run(onPods("launch", "-c", "dev", "true")...)
		run(s, l)
	}
}

func onPods(args ...string) []string {
	return append(args, "--infra", "k8s", "--cpus", "0.05", "--memory", "0.1")
}

func (l kubeLab) kubectl(args ...string) *exec.Cmd { return l.Command(l.site.KubectlPath, args...) }

// barePods is the seconds from `kubectl create` until that many pods run and, for one, until `kubectl logs` shows its output.
func (l kubeLab) barePods(count int) float64 {
	var manifest strings.Builder
	for i := range count {
		fmt.Fprintf(&manifest, `---
{apiVersion: v1, kind: Pod, metadata: {name: bare-%d, labels: {bare: "yes"}}, spec: {restartPolicy: Never, containers: [{name: c, image: %s,
 resources: {requests: {cpu: 50m}}, command: [sh, -c, "trap exit TERM; echo first; sleep 600 & wait"]}]}}
`, i, kubesite.Busybox)
	}
	// The watch is there first, so that its start is not counted.
	watch := l.Spawn(l.kubectl("get", "pods", "--watch", `--output=jsonpath={.metadata.name} {.status.phase}{"\n"}`))
	defer watch.Kill()
	watch.Expect("dev-")
	defer func() { l.Spawn(l.kubectl("delete", "pods", "--selector=bare")).Exits(0) }()

	offbeat()
	create, start := l.kubectl("create", "--validate=false", "--filename=-"), time.Now()
	create.Stdin = strings.NewReader(manifest.String())
	l.Spawn(create).Exits(0)
	for i := 0; i < count; {
		if strings.Contains(watch.Stdout(), fmt.Sprintf("bare-%d Running", i)) {
			i++
			continue
		}
		require.Less(l.T, time.Since(start), l.Patience, "the bare pods do not run")
		time.Sleep(5 * time.Millisecond)
	}
	if count > 1 {
		return time.Since(start).Seconds()
	}
	return time.Since(start).Seconds() + toOutput(l.World, l.kubectl("logs", "bare-0"), "first")
}

func (l kubeLab) launch(nodes int) float64 {
	offbeat()
	defer l.Run("down", "-y", "one")
	return toOutput(l.World, l.Command("aloft", onPods("launch", "-c", "one", "--num-nodes", strconv.Itoa(nodes), "echo first")...), "first")
}

func kubeLaunch(s *session, l kubeLab) {
	s.measure(measure{
		name: "Kubernetes: launch to first output", unit: seconds, runs: 20, beside: func(floor float64) float64 { return floor + 1.5 },
		figure:    func() float64 { return l.launch(1) },
		floorName: "kubectl create to the pod's first output", floor: func() float64 { return l.barePods(1) },
	})
}

func kubeMany(s *session, l kubeLab) {
	s.measure(measure{
		name: "Kubernetes: 16 pods to first output", unit: seconds, runs: 5, beside: func(floor float64) float64 { return floor + 3 },
		figure:    func() float64 { return l.launch(16) },
		floorName: "kubectl create to 16 running pods", floor: func() float64 { return l.barePods(16) },
	})
}

func kubeSSH(s *session, l kubeLab) {
	pod := strings.TrimSpace(l.Spawn(l.kubectl("get", "pods", "--output=name")).Exits(0).Stdout)
	throughput(s, lab{World: l.World}, "Kubernetes: SSH proxy", 200, "kubectl exec", func(command string) *exec.Cmd {
		return l.kubectl("exec", "--stdin", pod, "--", "sh", "-c", command+"; exit $?")
	})
}

// ownCalls counts what the API server has let in under a flow schema of this name.
const ownCalls = "aloft-bench"

var ownCallsMetric = regexp.MustCompile(`apiserver_flowcontrol_dispatched_requests_total\{flow_schema="` + ownCalls + `".*\} (\d+)`)

func kubeCalls(s *session, l kubeLab) {
	// The tenant's calls in this namespace get a schema of their own, by which the API server counts them.
	l.site.Feed(fmt.Sprintf(`---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: %s}, spec: {matchingPrecedence: 500, priorityLevelConfiguration: {name: global-default},
 rules: [{subjects: [{kind: User, user: {name: tenant}}], resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: [%s], clusterScope: true}]}]}}`,
		ownCalls, l.namespace), "apply", "--filename=-")
	s.Cleanup(func() { l.site.Kubectl("delete", "flowschema", ownCalls) })
	l.Run("down", "-y", "dev")
	l.Spawn(l.kubectl("config", "use-context", "tenant")).Exits(0)
	l.Patience = 5 * time.Minute

	count := func() float64 {
		found := ownCallsMetric.FindStringSubmatch(l.site.Kubectl("get", "--raw", "/metrics"))
		require.NotNil(s, found, "the API server has not counted the launch")
		n, _ := strconv.ParseFloat(found[1], 64) // it is digits
		return n
	}
	jobs := 0
	perMinute := func(wanted int) float64 {
		for ; jobs < wanted; jobs++ {
			l.Submit(onPods("sleep 3600")...)
		}
		l.Until("the jobs to run", func() bool {
			running := 0
			for _, task := range harness.JSON[[]rest.ManagedTask](l.World, "jobs", "queue") {
				if task.Status == domain.TaskRunning {
					running++
				}
			}
			return running == wanted
		})
		before := count()
		time.Sleep(time.Minute)
		return count() - before
	}
	one := perMinute(1)
	s.measure(measure{
		name: "Kubernetes: API calls a minute, 40 jobs", unit: number, runs: 1,
		beside: func(floor float64) float64 { return floor + 1 }, // the watch is renewed now and then
		figure: func() float64 { return perMinute(40) }, floorName: "the same with 1 job", floor: func() float64 { return one },
	})
}
