// Package poddir is what the server and the agent in a Kubernetes pod agree on: the
// pod's folder, the scripts that get the agent there, and what the pod prints.
// It holds no code of the daemon, so the server may import it.
package poddir

import "github.com/aloft-run/aloft/internal/agentapi"

// The pod's own folder, which is writable whatever the image, and what is in it.
const (
	Root    = "/aloft"
	Agent   = Root + "/agent"
	Home    = Root + "/home"
	State   = Root + "/state"
	Temp    = Root + "/tmp"
	Control = Root + "/control" // the first process's socket
	Waiter  = Root + "/waiter"  // the process id of the shell that runs WaitScript
)

// TerminationLog is the file whose content Kubernetes keeps in the pod's status.
const TerminationLog = "/dev/termination-log"

// The agent's commands.
const (
	// FirstArg is the pod's first process.
	FirstArg = "pod"
	// CallArg passes a [Call] from standard input to the first process, and prints its [Answer].
	CallArg = "pod-call"
	// PipeArg writes PipeReady, and then joins standard input and output to the agent's port.
	PipeArg = "pod-pipe"
)

// PipeReady is what a pipe writes before the agent's bytes.
const PipeReady = "ready\n"

// How a pod's first process ends, apart from passing on the agent's exit code.
const (
	// ExitUnclaimed says that it was sent no agent for an hour, and so frees its GPUs.
	ExitUnclaimed = 75
	// ExitHalted follows [Call.Halt].
	ExitHalted = 76
)

// WaitScript is the pod's command. It waits for the agent and becomes it. SIGWINCH, which harms no process,
// makes it look at once. In an image without sleep it reads a pipe that nothing writes to.
// Kubernetes would turn $$ into $.
const WaitScript = `trap : WINCH; trap 'exit 143' TERM INT
echo ${$} >` + Waiter + ` || exit
aloft_waits=0
until [ -x ` + Agent + ` ]; do
  [ $((aloft_waits += 1)) -le 3600 ] || exit 75
  if command -v sleep >/dev/null; then sleep 1 & else : | read -r _ <>/proc/self/fd/0 & fi
  [ -x ` + Agent + ` ] || wait $!
done
[ -z "$!" ] || kill $! 2>/dev/null
exec ` + Agent + ` ` + FirstArg

// What [CallScript] prints first, on a line.
const (
	Have = "have"
	Need = "need " // and the machine's GOARCH
)

// CallScript is run through exec. It says whether it needs the agent, reads a [Call] on one line and
// then, if it does, the agent up to the end of its input. It ends with the call's [Answer].
// Its last line keeps a shell from becoming the last command, which can cut standard input short.
const CallScript = `agent=` + Agent + `
if [ -x $agent ]; then
  echo ` + Have + `
  IFS= read -r call || exit
else
  arch=$(cat /proc/sys/kernel/arch 2>/dev/null || uname -m 2>/dev/null || cat /proc/cpuinfo) || exit
  case $arch in
    x86_64 | *vendor_id*fpu*) echo ` + Need + `amd64 ;;
    aarch64 | arm64 | *"CPU architecture: 8"*) echo ` + Need + `arm64 ;;
    *) echo "` + Need + `${arch%%[!a-z0-9_]*}" ;;
  esac
  IFS= read -r call || exit
  agent=$agent.$$
  cat >$agent || exit
  chmod 755 $agent || exit
fi
printf '%s\n' "$call" | $agent ` + CallArg + `
exit $?`

// Call is a request to the pod's first process. Each may be repeated.
type Call struct {
	// Digest is that of the agent which follows the call, as SHA-256 in hex. It puts itself in place only if it matches.
	Digest string `json:"digest,omitempty"`
	// Start starts the node's agent. The first process chooses its folders and its port.
	Start *agentapi.Config `json:"start,omitempty"`
	// Lasting lists folders on volumes that outlive the pod. The first that can be written is used.
	Lasting []string `json:"lasting,omitempty"`
	// Halt ends the pod at once, with its records printed.
	Halt bool `json:"halt,omitempty"`
}

// Answer is the reply to a [Call].
type Answer struct {
	Port  string `json:"port,omitempty"` // where the agent listens
	Error string `json:"error,omitempty"`
}
