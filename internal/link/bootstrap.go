package link

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay/protocol"
	"github.com/aloft-run/aloft/internal/shell"
)

//go:embed bootstrap.sh
var bootstrapScript string

const (
	sessionBuffer = 64 << 10
	uploadPiece   = 256 << 10
)

var architectures = map[string]string{"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

// bootstrap turns a shell into the relay, and returns the relay's output. Only
// lines that start with this login's mark count; all else is the startup files' noise.
func (l *login) bootstrap(s session) (io.Reader, error) {
	site, first := l.options.Site, l.options.AgentDir
	if first != "" && first[0] != '/' && !strings.HasPrefix(first+"/", "~/") || strings.ContainsFunc(first, unicode.IsControl) {
		return nil, domain.Errorf(domain.ErrInvalid, "%q cannot be the agent's folder on %s; give a path that starts with / or ~/", first, site)
	}
	mark := rand.Text()
	// The blank lines are for a startup file that reads an answer. A failed write shows as the end of the output.
	_, _ = fmt.Fprintf(s.stdin, "\n\n\n\n{\nmark=%s first=%s\n%s}\n", mark, shell.Quote(first), bootstrapScript)

	out := bufio.NewReaderSize(s.stdout, sessionBuffer)
	var (
		noise protocol.Tail
		agent []byte
		unfit []string
	)
	for {
		line, err := out.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			_, _ = noise.Write(line)
			if err := s.ended(); err != nil {
				return nil, err
			}
			return nil, domain.Errorf(domain.ErrInvalid, "the session on %s ended before the agent started%s; check that `ssh %s sh` gives a shell",
				site, printable(noise.Suffix()+s.stderr.Suffix()), shell.Line(append(l.route.flags(), l.route.Host)...))
		}
		if agent != nil && strings.HasSuffix(string(line), protocol.Greeting) {
			if first != "" && len(unfit) > 0 {
				progress.Warn(l.ctx, "on %s the agent is not in the folder that was set: %s", site, unfit[0])
			}
			return out, nil
		}
		message, ours := strings.CutPrefix(string(line), mark+" ")
		if !ours {
			_, _ = noise.Write(line)
			continue
		}
		l.terminal.close()
		l.watch(stepTimeout, "the agent did not start on %s", site)
		switch verb, detail, _ := strings.Cut(printable(strings.TrimSpace(message)), " "); verb {
		case "machine":
			if agent, err = l.agentFor(detail); err != nil {
				return nil, err
			}
			sum := sha256.Sum256(agent)
			_, _ = fmt.Fprintf(s.stdin, "%s %x %d\n", protocol.AgentName(hex.EncodeToString(sum[:])), sum, len(agent))
		case "send":
			for piece := range slices.Chunk(agent, uploadPiece) {
				l.watch(stepTimeout, "%s took no more of the agent", site)
				if _, err := s.stdin.Write(piece); err != nil {
					break
				}
			}
		case "unfit":
			unfit = append(unfit, detail)
		case "lacks":
			return nil, domain.Errorf(domain.ErrNotSupported, "%s has no %s; Aloft needs coreutils or busybox there", site, detail)
		case "nowhere":
			return nil, domain.Errorf(domain.ErrInvalid, "no folder on %s can hold and run Aloft's agent:\n  %s\nSet the site's agent folder to one where you may write and run programs",
				site, strings.Join(unfit, "\n  "))
		}
	}
}

// agentFor returns the program for a machine, given as `uname -s` and `uname -m`.
func (l *login) agentFor(machine string) ([]byte, error) {
	system, hardware, _ := strings.Cut(machine, " ")
	arch := architectures[hardware]
	if system != "Linux" || arch == "" {
		return nil, domain.Errorf(domain.ErrNotSupported, "%s runs %s; Aloft needs Linux on x86-64 or ARM64 there", l.options.Site, machine)
	}
	path, err := l.options.Agent(arch)
	if err != nil {
		return nil, err
	}
	agent, err := os.ReadFile(path)
	if err != nil {
		return nil, domain.Errorf(domain.ErrInternal, "cannot read the agent for %s: %v; install Aloft again", arch, err)
	}
	return agent, nil
}
