package logs

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Sieve chooses lines. It is for one goroutine.
type Sieve struct {
	rank   []byte // as in a line's prefix; nil keeps all
	needle []byte // in lower case
	wide   bool   // the needle is not ASCII

	frame, folded []byte // scratch
}

// NewSieve keeps the lines that hold a text, whatever its case and its colours. With a rank it
// drops the output of the other ranks, and of the other nodes' setup if the rank is 0.
func NewSieve(search string, rank *int) *Sieve {
	s := &Sieve{needle: []byte(strings.ToLower(search)), wide: utf8.RuneCountInString(search) != len(search)}
	if rank != nil {
		s.rank = []byte(strconv.Itoa(*rank))
	}
	return s
}

// sift returns what a terminal would show of a line, which is good until the next call, and whether it is kept.
func (s *Sieve) sift(raw []byte) (line []byte, kept bool) {
	line = bytes.TrimSuffix(raw, []byte{'\n'})
	if s.rank != nil && !s.ofRank(prefixOf(line)) {
		return nil, false
	}
	if bytes.IndexByte(line, '\r') >= 0 {
		line = s.lastFrame(line)
	}
	return line, len(s.needle) == 0 || bytes.Contains(s.fold(line), s.needle)
}

// prefixOf returns what the head agent has put before a line of a job's output, such as "(worker1, rank=1, pid=7, ip=10.0.0.2) ".
func prefixOf(line []byte) []byte {
	const longest = 320
	if len(line) == 0 || line[0] != '(' {
		return nil
	}
	end := bytes.Index(line[:min(len(line), longest)], []byte(") "))
	if end < 0 || !bytes.Contains(line[:end], []byte(" pid=")) {
		return nil
	}
	return line[:end+2]
}

func (s *Sieve) ofRank(prefix []byte) bool {
	if prefix == nil {
		return true // the agent's word, or ours, is for every rank
	}
	if _, rest, ranked := bytes.Cut(prefix, []byte(", rank=")); ranked {
		rank, _, _ := bytes.Cut(rest, []byte{','})
		return bytes.Equal(rank, s.rank)
	}
	// Setup, and a job of one node, name no rank. Only a worker has its address there.
	return bytes.Contains(prefix, []byte(", ip=")) != (string(s.rank) == "0")
}

// lastFrame returns the prefix of a line that was drawn over and over, as a progress bar is, with its last drawing.
func (s *Sieve) lastFrame(line []byte) []byte {
	prefix := prefixOf(line)
	for rest := line[len(prefix):]; ; {
		i := bytes.LastIndexByte(rest, '\r')
		if frame := rest[i+1:]; i < 0 || len(bytes.TrimSpace(s.fold(frame))) > 0 {
			s.frame = append(append(s.frame[:0], prefix...), frame...)
			return s.frame
		}
		rest = rest[:i]
	}
}

// fold returns text in lower case and without its control sequences, which is good until the next call.
func (s *Sieve) fold(text []byte) []byte {
	const escape = 0x1b
	s.folded = append(s.folded[:0], text...)
	out := s.folded
	n := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == escape && i+1 < len(text) && text[i+1] == '[' {
			i += 2
			for i < len(text) && text[i] >= ' ' && text[i] < '@' { // its parameters; the next byte ends it
				i++
			}
			continue
		}
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		out[n], n = c, n+1
	}
	if s.wide {
		return bytes.ToLower(out[:n])
	}
	return out[:n]
}
