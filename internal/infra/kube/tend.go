package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	maxDeliveries = 16
	maxFailures   = 20
	// deliveryTimeout lets the agent through a link of 1 Mbit/s.
	deliveryTimeout = 2 * time.Minute
	// A pod's events are fetched at a tenth of its age, within these bounds.
	eventsSoonest = 2 * time.Second
	eventsLatest  = 30 * time.Second
)

// starting is how the start of a pod's agent stands.
type starting struct {
	begun bool
	port  string // once it listens
	// These count only once tries have failed for a while.
	err      error // of the last
	failures int   // of those made while the API server was in reach
	refused  bool  // the image or the user's rights will not do
}

func (s starting) hopeless() bool { return s.refused || s.failures >= maxFailures }

// event is the kubelet's latest word on a pod.
type event struct {
	reason, message string
	warning         bool
	fetched         time.Time
}

func (e event) String() string {
	if strings.HasPrefix(e.message, e.reason) { // Pulling: Pulling image
		return e.message
	}
	return words(e.reason, e.message)
}

// tend begins, in the background, whatever a waiting allocation needs: agents for the pods that run, and news of one that is slow to.
func (w *watch) tend(a domain.Allocation) {
	w.state.Lock()
	defer w.state.Unlock()
	asked := false
	for rank, name := range podNames(a) {
		switch s := w.pods[name]; {
		case s == nil:
		case s.running() && !s.agent.begun:
			s.agent.begun = true
			go w.startAgent(a, rank, s, s.pod)
		case s.stage == stageCreating && !asked:
			asked = true
			if age := time.Since(s.since); age > eventsSoonest && time.Since(s.event.fetched) > min(max(age/10, eventsSoonest), eventsLatest) {
				s.event.fetched = time.Now()
				go w.fetchEvent(s, s.pod)
			}
		}
	}
}

// startAgent tries for as long as the pod runs.
func (w *watch) startAgent(a domain.Allocation, rank int, s *sighting, pod *corev1.Pod) {
	began := time.Now()
	for pause, wanted := firstPause, true; wanted; pause = min(2*pause, longestPause) {
		port, err := w.deliver(a, rank, pod)
		// An exec into a pod that is ending fails in many ways, and the watch is about to say why.
		settled := err != nil && time.Since(began) > quietStart
		w.change(func() {
			if s.agent.port, s.agent.err = port, nil; settled {
				// A credential that has expired, or a kubeconfig that is being edited, is no verdict on the task.
				s.agent.err, s.agent.refused = err, domain.KindOf(err) == domain.ErrNotSupported ||
					domain.KindOf(err) == domain.ErrForbidden && strings.Contains(err.Error(), "pods/exec")
				if w.fault == nil && domain.KindOf(err) == "" {
					s.agent.failures++
				}
			}
			wanted = err != nil && s.running() && !s.agent.hopeless()
		})
		wanted = wanted && waits.Sleep(w.life, pause)
	}
}

func (w *watch) deliver(a domain.Allocation, rank int, pod *corev1.Pod) (port string, err error) {
	select {
	case w.deliveries <- struct{}{}:
		defer func() { <-w.deliveries }()
	case <-w.life.Done():
		return "", w.life.Err()
	}
	ctx, cancel := context.WithTimeout(w.life, deliveryTimeout)
	defer cancel()
	k, err := w.reach(w.place)
	if err != nil {
		return "", err
	}
	seed, err := w.options.Seed(ctx, a.ClusterID)
	if err != nil {
		return "", err
	}
	answer, err := w.call(ctx, k, pod.Name, poddir.Call{
		Start:   &agentapi.Config{Seed: seed, Rank: rank, ClusterName: a.ClusterName, Cloud: title, Region: w.Context},
		Lasting: strings.FieldsFunc(pod.Annotations[annotationLasting], func(r rune) bool { return r == '\n' }),
	})
	return answer.Port, err
}

// fetchEvent learns what a pod's status does not say: whether it pulls, or fails to mount. Without the right to, it learns nothing.
func (w *watch) fetchEvent(s *sighting, pod *corev1.Pod) {
	k, err := w.reach(w.place)
	if err != nil {
		return
	}
	list, err := k.client.CoreV1().Events(k.namespace).List(w.life, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		return
	}
	events := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.Reason == "Scheduled" || e.Reason == "FailedScheduling" })
	if len(events) == 0 {
		return
	}
	// Timestamps have whole seconds; an event's name ends in its nanoseconds.
	slices.SortFunc(events, func(e, f corev1.Event) int { return strings.Compare(f.Name, e.Name) })
	last := slices.MaxFunc(events, func(e, f corev1.Event) int { return e.LastTimestamp.Compare(f.LastTimestamp.Time) })
	w.change(func() {
		s.event.reason, s.event.message, s.event.warning = last.Reason, last.Message, last.Type == corev1.EventTypeWarning
	})
}
