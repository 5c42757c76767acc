package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	kubeexec "k8s.io/client-go/util/exec"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	imageNeeds = "the image needs sh, cat and chmod, and must be for amd64 or arm64"
	// closeLinger lets the last bytes of a closed connection reach the pod.
	closeLinger = 2 * time.Second
	// What a shell exits with when it cannot run, or cannot find, a command.
	exitCannotRun, exitNotFound = 126, 127
)

// executor speaks SPDY, which the API server passes on untouched and so twice as fast, and WebSocket where a gateway in front refuses that.
func (k *access) executor(pod string, command []string) (remotecommand.Executor, error) {
	url := k.patient.CoreV1().RESTClient().Post().Namespace(k.namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: mainContainer, Command: command, Stdin: true, Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
	transport, upgrader, err := spdy.RoundTripperFor(k.config)
	if err != nil {
		return nil, err
	}
	upgrade := &watchedUpgrade{Upgrader: upgrader}
	first, err := remotecommand.NewSPDYExecutorForTransports(transport, upgrade, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	second, err := remotecommand.NewWebSocketExecutor(k.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(first, second, func(error) bool { return upgrade.blocked })
}

// watchedUpgrade notes whether an upgrade was refused by a gateway, or reached the API server without its headers.
type watchedUpgrade struct {
	spdy.Upgrader
	blocked bool
}

func (u *watchedUpgrade) NewConnection(response *http.Response) (httpstream.Connection, error) {
	conn, err := u.Upgrader.NewConnection(response)
	_, answered := errors.AsType[*apierrors.StatusError](err)
	u.blocked = err != nil && (!answered || apierrors.IsBadRequest(err))
	return conn, err
}

// exec runs a command in a pod's main container.
func (k *access) exec(ctx context.Context, pod string, stdin io.Reader, stdout io.Writer, command ...string) error {
	executor, err := k.executor(pod, command)
	if err != nil {
		return err
	}
	var complaint complaint
	done := make(chan error, 1)
	go func() { // neither a handshake nor a credential plugin heeds the context
		done <- executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &complaint})
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		return k.explain(fmt.Errorf("no answer: %w", ctx.Err()))
	}
	exit, ran := errors.AsType[kubeexec.CodeExitError](err)
	switch {
	case !ran:
		return k.explain(err)
	case exit.Code == exitCannotRun || exit.Code == exitNotFound:
		return domain.Errorf(domain.ErrNotSupported, "%s; %s", cmp.Or(complaint.String(), exit.Error()), imageNeeds)
	}
	return errors.New(cmp.Or(complaint.String(), exit.Error()))
}

// complaint keeps the beginning of a command's standard error.
type complaint struct {
	mu   sync.Mutex
	text []byte
}

func (c *complaint) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, p[:min(len(p), maxComplaint-len(c.text))]...)
	return len(p), nil
}

func (c *complaint) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(c.text), "")), " ")
}

// call passes a call to a pod's first process, with the agent if the pod lacks it.
func (p *Provider) call(ctx context.Context, k *access, pod string, call poddir.Call) (poddir.Answer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stdin, feed := io.Pipe()
	output, stdout := io.Pipe()
	defer output.Close()
	defer feed.Close()
	ended := make(chan error, 1)
	go func() {
		ended <- k.exec(ctx, pod, stdin, stdout, "sh", "-c", poddir.CallScript)
		stdin.Close()
		stdout.Close()
	}()

	var answer poddir.Answer
	lines := bufio.NewReader(io.LimitReader(output, 1<<20))
	if greeting, err := lines.ReadString('\n'); err == nil {
		input, err := p.callInput(call, strings.TrimSpace(greeting))
		if err != nil {
			return answer, err
		}
		_, _ = input.WriteTo(feed) // if it fails, the exec says why
		feed.Close()
	}
	text, _ := io.ReadAll(lines)
	output.Close()
	if err := <-ended; err != nil {
		return answer, err
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return answer, fmt.Errorf("the pod gave no answer: %w", err)
	}
	if answer.Error != "" {
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

// callInput returns what [poddir.CallScript] is to read, given what it has said.
func (p *Provider) callInput(call poddir.Call, greeting string) (*net.Buffers, error) {
	var agent []byte
	if arch, needed := strings.CutPrefix(greeting, poddir.Need); needed && (arch == "amd64" || arch == "arm64") {
		var err error
		if agent, call.Digest, err = p.agents.load(p.options.Agent, arch); err != nil {
			return nil, err
		}
	} else if greeting != poddir.Have {
		return nil, domain.Errorf(domain.ErrNotSupported, "the pod says %.80q; %s", greeting, imageNeeds)
	}
	line, err := json.Marshal(call)
	return &net.Buffers{append(line, '\n'), agent}, err
}

// agentCache holds each agent that has been asked for, with its digest.
type agentCache struct {
	mu     sync.Mutex
	byArch map[string]cachedAgent
}

type cachedAgent struct {
	program []byte
	digest  string
}

func (c *agentCache) load(find func(arch string) (string, error), arch string) (program []byte, digest string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.byArch[arch]; ok {
		return cached.program, cached.digest, nil
	}
	path, err := find(arch)
	if err == nil {
		program, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, "", err
	}
	sum := sha256.Sum256(program)
	if digest = hex.EncodeToString(sum[:]); c.byArch == nil {
		c.byArch = map[string]cachedAgent{}
	}
	c.byArch[arch] = cachedAgent{program, digest}
	return program, digest, nil
}

// Dial implements [infra.Site]. It goes through exec, since a pod's address is of no use outside its cluster.
func (s *site) Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	k, err := s.reach(s.placeOf(a))
	if err != nil {
		return nil, errors.New(err.Error()) // the kubeconfig may be mended
	}
	near, far := net.Pipe()
	life, hangUp := context.WithCancel(s.life)
	ended := make(chan error, 1)
	go func() {
		defer hangUp()
		ended <- k.exec(life, podName(a, rank), far, far, poddir.Agent, poddir.PipeArg)
		far.Close()
	}()

	stop := context.AfterFunc(ctx, hangUp)
	greeting := make([]byte, len(poddir.PipeReady))
	_, err = io.ReadFull(near, greeting)
	if stop() && err == nil && bytes.Equal(greeting, []byte(poddir.PipeReady)) {
		return &execConn{near, hangUp}, nil
	}
	hangUp()
	near.Close()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("no answer from pod %s in the Kubernetes context %s: %w", podName(a, rank), s.name, ctx.Err())
	}
	// Never final: whether the pod has ended is for the watch to say, and a credential can be renewed.
	return nil, errors.New(cmp.Or(<-ended, errors.New("the agent has hung up")).Error())
}

// execConn is a connection that an exec carries.
type execConn struct {
	net.Conn
	hangUp func()
}

func (c *execConn) Close() error {
	time.AfterFunc(closeLinger, c.hangUp)
	return c.Conn.Close()
}
