// Package protocol holds what the relay and its client must agree on and nobody
// else needs. Both ends are always the same build, so it has no versions.
//
// The relay writes [Greeting]; from then on its standard input and output carry
// yamux, whose streams carry HTTP/1.1 in the manner of agentapi's wire package.
//
// [PathStream] and [PathDial] open a pipe. After their reply, 101, the client
// sends plain bytes and ends them by closing its half of the stream. The relay
// sends frames, so that it can end with a reason. [PathHangUp] ends the whole
// pipe: a call of its own, since the stream may be backed up.
package protocol

import (
	"io/fs"
	"time"
)

// Greeting is the last text before the multiplexed stream.
const Greeting = "aloft-relay-ready\n"

// AgentName is the file name of the agent that has this SHA-256, in hex.
func AgentName(sum string) string { return "aloft-agent-" + sum[:16] }

// The calls. Those of agentapi.Files are served too, on the place that their query names.
const (
	PathInfo    = "/relay/info"
	PathRun     = "/relay/run"
	PathStream  = "/relay/stream"
	PathDial    = "/relay/dial"
	PathHangUp  = "/relay/hang-up"
	PathWrite   = "/relay/write"
	PathRead    = "/relay/read"
	PathAwait   = "/relay/await"
	PathRemove  = "/relay/remove"
	PathInstall = "/relay/install"

	QueryHome      = "home"
	QueryLoginHome = "login_home"
	QueryStateDir  = "state_dir"
)

// A frame is a big-endian uint32, which is a length, and that many bytes. With
// FrameLast set in it, the bytes are why the pipe failed; none means that it did not.
const (
	FrameHeader = 4
	FrameLast   = 1 << 31
)

// Info describes the account and the machine that a relay runs on.
type Info struct {
	User     string
	UID      int
	Home     string
	Hostname string
	Arch     string // as GOARCH
	Agent    string // the path of the running agent
}

// Command is a program and its arguments. No shell reads them.
type Command struct {
	Argv  []string
	Env   []string // NAME=value, added to the user's login environment
	Stdin []byte   // for a stream, what comes before the first write
	Dir   string   // empty means the home
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int // 128+N after signal N
}

// Pipe is the body of [PathStream], which reads Command, and of [PathDial], which reads Addr.
type Pipe struct {
	ID      uint32
	Command Command
	Addr    string
}

// File is the body of [PathWrite].
type File struct {
	Path string
	Data []byte
	Mode fs.FileMode
}

// Await is the body of [PathAwait].
type Await struct {
	Paths []string
	Wait  time.Duration
}
