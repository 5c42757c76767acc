// Package poddir is what the server and the agent in a Kubernetes pod agree on: the
// pod's folder, the scripts that get the agent there, and what the pod prints.
// It holds no code of the daemon, so the server may import it.
package poddir

import "github.com/aloft-run/aloft/internal/agentapi"

// The pod's one writable volume, and what is in it.
const (
	Root    = "/aloft"
	Agent   = Root + "/agent"
	Home    = Root + "/home"
	State   = Root + "/state"
	Temp    = Root + "/tmp"
	Control = Root + "/control" // the first process's socket
	Waiter  = Root + "/waiter"  // the process id of the shell that runs WaitScript
)

// The agent's commands.
const (
	// FirstArg is the pod's first process.
	FirstArg = "pod"
	// CallArg passes a [Call] from standard input to the first process, and prints its [Answer].
	CallArg = "pod-call"
	// PipeArg joins standard input and output to the agent's port.
	PipeArg = "pod-pipe"
)

// ExitUnclaimed is how a pod ends that was sent no agent for an hour, and so frees its GPUs.
const ExitUnclaimed = 75

// WaitScript is the pod's command. It waits for the agent and becomes it; SIGUSR1 makes it look at once.
// In an image without sleep it reads a pipe that nothing writes to.
const WaitScript = `trap : USR1; trap 'exit 143' TERM INT
echo $$ >` + Waiter + ` || exit
n=0
until [ -x ` + Agent + ` ]; do
  [ $((n += 1)) -le 3600 ] || exit 75
  if command -v sleep >/dev/null; then sleep 1 & else : | read -r _ <>/proc/self/fd/0 & fi
  [ -x ` + Agent + ` ] || wait $!
done
[ -z "$!" ] || kill $! 2>/dev/null
exec ` + Agent + ` ` + FirstArg

// DeliverScript is run through exec, and reads a [Call] on one line. Unless the agent is there, it
// prints "need" and the machine's GOARCH, and reads the agent up to the end of its input. Then it makes the call.
const DeliverScript = `IFS= read -r call || exit
agent=` + Agent + `
if [ ! -x $agent ]; then
  arch=$(cat /proc/sys/kernel/arch 2>/dev/null || uname -m 2>/dev/null || cat /proc/cpuinfo)
  case $arch in
    x86_64 | *vendor_id*fpu*) echo need amd64 ;;
    aarch64 | arm64 | *"CPU architecture: 8"*) echo need arm64 ;;
    *) echo "need ${arch%%[!a-z0-9_]*}" ;;
  esac
  agent=$agent.$$
  cat >$agent || exit
  chmod 755 $agent || exit
fi
printf '%s\n' "$call" | $agent ` + CallArg + `
exit $?`

// Call is a request to the pod's first process. Each may be repeated.
type Call struct {
	// Digests are those of the server's agents, as SHA-256 in hex. An agent that has
	// just been sent puts itself in place only if it has one of them.
	Digests []string `json:"digests,omitempty"`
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
