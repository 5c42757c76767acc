package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
)

const (
	kubectlTimeout = 2 * time.Minute
	maxComplaint   = 600
)

func findKubectl() (string, error) {
	path, err := exec.LookPath("kubectl")
	if err != nil {
		return "", domain.Errorf(domain.ErrNotSupported, "kubectl is not on the server's PATH; install it, then run `aloft api stop` so that the next command starts a server that finds it")
	}
	return path, nil
}

// command is a kubectl command for this context and namespace.
func (k *access) command(args ...string) []string {
	program := []string{"kubectl"}
	if k.ownFile != "" {
		program = append(program, "--kubeconfig", k.ownFile)
	}
	return slices.Concat(program, []string{"--context", k.name, "--namespace", k.namespace}, args)
}

// kubectl runs a command, and shows it in the request's log.
func (k *access) kubectl(ctx context.Context, stdin []byte, args ...string) (err error) {
	path, err := findKubectl()
	if err != nil {
		return err
	}
	argv := k.command(args...)
	progress.Command(ctx, argv...)
	limited, cancel := context.WithTimeout(ctx, kubectlTimeout)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(limited, path, append([]string{"--request-timeout", callTimeout.String()}, argv[1:]...)...)
	// Among the defaults that Kubernetes suggests for a kuberc is that delete asks first. Unanswered, it does nothing and succeeds.
	cmd.Env = append(cmd.Environ(), "KUBERC=off")
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(stdin), &complaint, time.Second
	defer func(start time.Time) { metrics.Called("kubernetes", "kubectl "+args[0], start, metrics.OutcomeOf(err)) }(time.Now())
	err = cmd.Run()
	if err == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return k.explain(errors.New(cmp.Or(gist(complaint.String()), "kubectl: "+err.Error())))
}

// gist returns kubectl's first complaint: it makes the same for every pod.
func gist(stderr string) string {
	var kept []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		logged := len(line) > 5 && strings.ContainsAny(line[:1], "EWI") && strings.Trim(line[1:5], "0123456789") == ""
		if len(kept) > 0 && strings.HasPrefix(line, "Error from server") {
			break
		} else if line != "" && !logged && !strings.HasPrefix(line, "Warning:") {
			kept = append(kept, line)
		}
	}
	text := strings.NewReplacer(`error when creating "STDIN": `, "", `error validating "STDIN": `, "").Replace(strings.Join(kept, " "))
	if len(text) > maxComplaint {
		text = strings.ToValidUTF8(text[:maxComplaint], "") + "…"
	}
	return strings.TrimPrefix(text, "error: ")
}

// explain gives a failure of client-go or kubectl its cause and the next step. What may pass, such
// as an API server that does not answer, stays a plain error. It goes by the text, which is all that kubectl gives.
func (k *access) explain(err error) error {
	if err == nil || domain.KindOf(err) != "" || errors.Is(err, context.Canceled) {
		return err
	}
	text := err.Error()
	if failed, ok := errors.AsType[*url.Error](err); ok {
		text = failed.Err.Error()
	}
	has := func(marks ...string) bool { return mentions(text, marks...) }
	switch {
	case has("failed calling webhook"): // what follows is about the API server's call, not ours
		return fmt.Errorf("an admission webhook of the Kubernetes context %s is out of order: %s; if that lasts, tell the cluster's administrator", k.name, text)
	case has("exceeded quota"):
		return domain.Errorf(domain.ErrUnavailable, "quota exceeded in namespace %s: %s; free some of it, or ask for less", k.namespace, text)
	case has("status unknown for quota"):
		return domain.Errorf(domain.ErrUnavailable, "a quota of namespace %s has yet to be counted: %s; try again in a minute", k.namespace, text)
	case has("Unauthorized", "must be logged in", "provide credentials", "getting credentials", "tls: expired certificate", "tls: bad certificate"):
		return domain.Errorf(domain.ErrForbidden, "the credential of the Kubernetes context %s has expired or is not accepted (%s); "+
			"renew it, so that `kubectl --context %[1]s get pods` works", k.name, text)
	case has("violates PodSecurity", "failed quota", "denied the request", "denied request"):
		return domain.Errorf(domain.ErrInvalid, "namespace %s does not admit the pod: %s; meet its rules through pod_config", k.namespace, text)
	case has("because it is being terminated"):
		return domain.Errorf(domain.ErrUnavailable, "namespace %s of the Kubernetes context %s is being deleted; create it again, or set kubernetes.namespace", k.namespace, k.name)
	case has("namespaces \"" + k.namespace + "\" not found"):
		return domain.Errorf(domain.ErrInvalid, "the Kubernetes context %s has no namespace %s; create it, or set kubernetes.namespace", k.name, k.namespace)
	case has("serviceaccount \"default\" not found"): // a new namespace gets it in a moment
		return errors.New(text)
	// Admission says "forbidden" of these too, though no login or right would mend them.
	case has(" usage per Container", " usage per Pod", " limit to request ratio per ", "less than or equal to cpu limit", "less than or equal to memory limit"):
		return domain.Errorf(domain.ErrInvalid, "namespace %s does not admit a pod of this size: %s; change --cpus, --memory or "+
			"kubernetes.set_pod_resource_limits to suit what `kubectl describe limitrange` shows there", k.namespace, text)
	case has(" usage per PersistentVolumeClaim"):
		return domain.Errorf(domain.ErrInvalid, "namespace %s does not admit a volume of this size: %s; change its size", k.namespace, text)
	case has("serviceaccount \"", "RuntimeClass \"") && has("\" not found"), has("no PriorityClass with name"):
		return domain.Errorf(domain.ErrInvalid, "the pod names what the Kubernetes context %s lacks: %s; create that, or correct remote_identity or pod_config", k.name, text)
	case has("is forbidden", "(Forbidden)"):
		return domain.Errorf(domain.ErrForbidden, "forbidden in the Kubernetes context %s: %s; ask the cluster's administrator", k.name, text)
	case has("is invalid", "(Invalid)", "(BadRequest)", "strict decoding error"):
		return domain.Errorf(domain.ErrInvalid, "Kubernetes refused it: %s; mend pod_config or custom_metadata (`aloft launch --dryrun -v` prints the pod)", text)
	case has("dial tcp", "no answer", "Timeout exceeded", "deadline exceeded", "Unable to connect", "was refused", "x509:", "TLS handshake"):
		return fmt.Errorf("cannot reach the Kubernetes context %s at %s: %s", k.name, k.config.Host, text)
	}
	return fmt.Errorf("in the Kubernetes context %s: %w", k.name, err)
}

func mentions(text string, marks ...string) bool {
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) })
}
