package kube

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/kube/transcript"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// outputSilence is how long a kubelet may send nothing of a finished pod's output.
	outputSilence = 10 * time.Second
	outputTries   = 3
	// hearingPatience is how long a hearing gets to catch up once its pod is over.
	hearingPatience = 3 * time.Second
)

// hearing is the reading of a pod's output while it ends.
type hearing struct {
	transcript.Transcript
	done chan struct{}
}

func (w *watch) overhear(pod string) *hearing {
	h := &hearing{done: make(chan struct{})}
	go func() {
		defer close(h.done)
		if k, err := w.reach(w.place); err == nil {
			_ = k.readOutput(w.life, pod, true, &h.Transcript) // what it has got by then is all there is
		}
	}()
	return h
}

func (k *access) readOutput(ctx context.Context, pod string, follow bool, into *transcript.Transcript) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := outputSilence
	if follow {
		silence = goneMemory
	}
	timer := time.AfterFunc(silence, cancel)
	defer timer.Stop()
	stream, err := k.patient.CoreV1().Pods(k.namespace).GetLogs(pod, &corev1.PodLogOptions{Container: mainContainer, Follow: follow}).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return into.Read(stream, func() { timer.Reset(silence) })
}

// Remains implements [infra.Site]. It reads what the head pod has printed, and its termination message.
func (s *site) Remains(ctx context.Context, a domain.Allocation) (agentapi.Records, error) {
	said := new(transcript.Transcript)
	if len(a.Nodes) == 0 {
		return said.Records(""), nil
	}
	w := s.watchOf(s.placeOf(a))
	if err := w.current(ctx); err != nil {
		return nil, err
	}
	if seen, known := w.look(podName(a, 0)); known {
		var err error
		if said, err = w.outputOf(ctx, a, seen[0]); err != nil {
			return nil, err
		}
	}
	// Under cgroup v2 the kernel kills the agent with the task, and so before it can journal that.
	if strings.HasPrefix(a.Reason, oomKilled) {
		return said.Records(a.Reason), nil
	}
	return said.Records(""), nil
}

// outputOf fails only while the API server is out of reach. A kubelet that is gone has taken the output with it.
func (w *watch) outputOf(ctx context.Context, a domain.Allocation, head sighting) (*transcript.Transcript, error) {
	said := new(transcript.Transcript)
	if head.output != nil {
		select {
		case <-head.output.done:
		case <-time.After(hearingPatience):
		}
		said = &head.output.Transcript
	}
	exit := head.container().State.Terminated
	if exit == nil {
		return said, nil
	}
	if head.output == nil && !head.gone {
		k, err := w.reach(w.place)
		if err != nil {
			return nil, err
		}
		for try := 1; ; try++ {
			err := k.readOutput(ctx, head.pod.Name, false, said)
			if err == nil {
				break
			}
			if _, unreachable := k.pods(ctx, labelAllocation, a.ID); unreachable != nil {
				return nil, unreachable
			}
			if try == outputTries || domain.KindOf(k.explain(err)) != "" || errors.Is(err, context.Canceled) {
				w.options.Log.Warn("cannot read the output of a finished pod", zap.String("pod", head.pod.Name), zap.Error(err))
				break
			}
			waits.Sleep(ctx, firstPause<<try)
		}
	}
	return said, said.Read(strings.NewReader(exit.Message), func() {})
}
