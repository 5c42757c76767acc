package e2e

import (
	"bytes"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"sync/atomic"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

func TestGigabyteOfOutput(t *testing.T) {
	const count, width = 1 << 20, 1023
	printOnWorker(t, 128<<20, fmt.Sprintf(`awk 'BEGIN { pad = sprintf("%%%ds", ""); for (i = 0; i < %d; i++) printf "%%07d%%s\n", i, pad }'`, width-7, count),
		func(to io.Writer, prefix []byte) {
			pad := bytes.Repeat([]byte(" "), width-7)
			for i := range count {
				fmt.Fprintf(to, "%s%07d%s\n", prefix, i, pad)
			}
		})
}

func TestOneHugeLine(t *testing.T) {
	const megabytes = 100
	printOnWorker(t, 75<<20, fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x`, megabytes<<20), func(to io.Writer, prefix []byte) {
		fmt.Fprintf(to, "%s", prefix)
		megabyte := bytes.Repeat([]byte("x"), 1<<20)
		for range megabytes {
			fmt.Fprintf(to, "%s", megabyte)
		}
		fmt.Fprintln(to)
	})
}

// printOnWorker runs a script on a worker, so that its output passes through two agents,
// the server and the CLI. The peak memory of each may rise by most, which leaves room
// for buffers and garbage but not for the output. want writes the log that should come of it.
func printOnWorker(t *testing.T, most int64, script string, want func(to io.Writer, prefix []byte)) {
	needLinux(t)
	w := newWorld(t)
	start := newGate(w, "start")
	got := &digest{sum: crc32.NewIEEE()}
	// With a secret, so that the output is also searched for it.
	cmd := w.Command("aloft", launch("dev", "--num-nodes", "2", "--secret", "TOKEN=xxxxxxxy",
		fmt.Sprintf("if [ $SKYPILOT_NODE_RANK = 1 ]; then %s; %s; fi", start, script))...)
	cmd.Stdout = got
	cli := w.Spawn(cmd)
	start.await(1)

	watched := map[string]int{"server": w.Server().PID, "head": agentPID(w, 0), "worker": agentPID(w, 1), "CLI": cli.PID()}
	before, peak := map[string]int64{}, map[string]int64{}
	for name, pid := range watched {
		before[name] = harness.Memory(pid, "status", "VmHWM")
		require.Positive(t, before[name], name)
	}
	start.open()
	// It waits for progress rather than for the end, which a slow disk may put off.
	for !cli.Ended() {
		seen := got.size.Load()
		w.Until("more output", func() bool {
			for name, pid := range watched {
				peak[name] = max(peak[name], harness.Memory(pid, "status", "VmHWM"))
			}
			return cli.Ended() || got.size.Load() > seen+32<<20
		})
	}
	cli.Exits(0)
	for name := range watched {
		t.Logf("the %s's peak went from %s to %s", name, humanize.IBytes(uint64(before[name])), humanize.IBytes(uint64(peak[name])))
		require.Less(t, peak[name]-before[name], most, name)
	}

	whole := &digest{sum: crc32.NewIEEE()}
	want(whole, rankPrefix.Find(got.opening))
	require.Equal(t, whole.size.Load(), got.size.Load())
	require.Equal(t, whole.sum.Sum32(), got.sum.Sum32())
}

// digest stands for more output than a test should hold.
type digest struct {
	size    atomic.Int64
	sum     hash.Hash32
	opening []byte
}

func (d *digest) Write(p []byte) (int, error) {
	d.opening = append(d.opening, p[:min(len(p), 100-len(d.opening))]...)
	d.size.Add(int64(len(p)))
	return d.sum.Write(p)
}
