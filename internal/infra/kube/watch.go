package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubewatch "k8s.io/apimachinery/pkg/watch"

	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// A watch ends when nobody has asked for it in watchLinger.
	watchLinger = time.Minute
	// goneMemory is how long a deleted pod's last state and output are kept.
	goneMemory = 10 * time.Minute
	// After a failure the pause doubles from the first to the longest.
	firstPause   = 100 * time.Millisecond
	longestPause = 3 * time.Second
)

// place is a namespace of a context.
type place struct {
	Context   string
	Namespace string
}

// reach returns the way into a place as the kubeconfig has it now.
func (p *Provider) reach(at place) (*access, error) {
	k, err := p.access(at.Context)
	if err != nil {
		return nil, err
	}
	return k.in(at.Namespace), nil
}

// bell tells any number of listeners that something has changed.
type bell struct {
	mu   sync.Mutex
	next chan struct{}
}

// listen returns what is closed at the next ring.
func (b *bell) listen() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// watch knows this installation's pods in one place. It is no informer, since that hides whether it is current.
type watch struct {
	*Provider
	place
	life  context.Context
	asked time.Time     // when it was last wanted; the provider's mu guards it
	tried chan struct{} // closed once the first listing has succeeded or failed
	// deliveries holds a token for each agent on its way to a pod. A place that hangs so holds up no other.
	deliveries chan struct{}

	state sync.Mutex // guards the fields below
	pods  map[string]*sighting
	fault error // why it is not current
}

// watchOf returns the watch on a place, which it starts if need be.
func (p *Provider) watchOf(at place) *watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.watches[at]
	if w == nil {
		life, end := context.WithCancel(p.life)
		w = &watch{
			Provider: p, place: at, life: life,
			tried: make(chan struct{}), deliveries: make(chan struct{}, maxDeliveries), pods: map[string]*sighting{},
		}
		p.watches[at] = w
		go w.run()
		go w.tidy(end)
	}
	w.asked = time.Now()
	return w
}

// tidy forgets pods that are long gone, and ends the watch when it is not wanted.
func (w *watch) tidy(end func()) {
	defer end()
	for waits.Sleep(w.life, watchLinger) {
		w.state.Lock()
		for name, s := range w.pods {
			if s.gone && time.Since(s.since) > goneMemory {
				delete(w.pods, name)
			}
		}
		w.state.Unlock()

		w.mu.Lock()
		idle := time.Since(w.asked) > watchLinger
		if idle {
			delete(w.watches, w.place)
		}
		w.mu.Unlock()
		if idle {
			return
		}
	}
}

func (w *watch) run() {
	tried := sync.OnceFunc(func() { close(w.tried) })
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		k, err := w.reach(w.place)
		if err == nil {
			err = k.explain(w.follow(k, tried))
		}
		w.change(func() { w.fault = err })
		if tried(); time.Since(began) > callTimeout+longestPause {
			pause = firstPause
		}
		if !waits.Sleep(w.life, pause) {
			return
		}
	}
}

// follow lists the pods, calls listed, and applies their changes. It returns nil if it only needs to list again.
func (w *watch) follow(k *access, listed func()) error {
	mine := metav1.ListOptions{LabelSelector: labelInstallation + "=" + w.options.Installation}
	list, err := k.client.CoreV1().Pods(k.namespace).List(w.life, mine)
	if err != nil {
		return err
	}
	w.replace(list.Items)
	listed()
	for mine.ResourceVersion, mine.AllowWatchBookmarks = list.ResourceVersion, true; ; {
		began := time.Now()
		stream, err := k.patient.CoreV1().Pods(k.namespace).Watch(w.life, mine)
		if err == nil {
			err = w.apply(stream, &mine.ResourceVersion)
		}
		switch {
		case apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
			return nil
		case err != nil:
			return err
		case time.Since(began) < longestPause: // client-go makes an empty stream of a refused connection
			return errors.New("the API server ended the watch on pods")
		}
	}
}

func (w *watch) apply(stream kubewatch.Interface, version *string) error {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if *version = pod.ResourceVersion; event.Type != kubewatch.Bookmark {
			w.change(func() { w.note(pod, event.Type == kubewatch.Deleted) })
		}
	}
	return w.life.Err()
}

func (w *watch) replace(pods []corev1.Pod) {
	w.change(func() {
		present := map[string]bool{}
		for i := range pods {
			present[pods[i].Name] = true
			w.note(&pods[i], false)
		}
		for name, s := range w.pods {
			if !present[name] && !s.gone {
				s.gone, s.since = true, time.Now()
			}
		}
		w.fault = nil
	})
}

// note records a pod's new state, under the lock.
func (w *watch) note(pod *corev1.Pod, gone bool) {
	pod.ManagedFields = nil
	s := w.pods[pod.Name]
	if s == nil || s.pod.UID != pod.UID {
		s = &sighting{}
		w.pods[pod.Name] = s
	}
	s.update(pod, gone, time.Now())
	// Its output goes when it does, which may be before anyone asks.
	if pod.DeletionTimestamp != nil && !gone && s.output == nil && pod.Labels[labelRank] == "0" && s.running() {
		s.output = w.overhear(pod.Name)
	}
}

// change makes a change under the lock, and tells those who wait.
func (w *watch) change(f func()) {
	w.state.Lock()
	f()
	w.state.Unlock()
	w.news.ring()
}

// current waits for the first listing, and fails if the watch is out of touch.
func (w *watch) current(ctx context.Context) error {
	select {
	case <-w.tried:
	case <-ctx.Done():
		return ctx.Err()
	}
	w.state.Lock()
	defer w.state.Unlock()
	return w.fault
}

// look returns what is known of the named pods, and whether that is something of each.
func (w *watch) look(names ...string) (pods []sighting, all bool) {
	w.state.Lock()
	defer w.state.Unlock()
	for _, name := range names {
		if s := w.pods[name]; s != nil {
			pods = append(pods, *s)
		}
	}
	return pods, len(pods) == len(names)
}

// until waits for a condition on the pods, but no longer than the patience.
func (w *watch) until(ctx context.Context, patience time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		news := w.news.listen()
		if done() {
			return
		}
		await(ctx, news)
	}
}

// await waits for news, but only briefly: deadlines pass without any.
func await(ctx context.Context, news <-chan struct{}) { waits.For(ctx, news, time.Second) }
