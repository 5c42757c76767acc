package slurmtext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// mark begins our part of each line of sinfo and squeue.
const mark = "|aloft|"

// Sinfo is the command whose output [ParsePartitions] reads. Nodes that are alike share a line.
// The first column is there only to carry the mark: --Format has suffixes, but no prefix.
var Sinfo = []string{"sinfo", "--local", "--exact", "--Format=Available:" + mark +
	",Partition:|,Available:|,Time:|,DefaultTime:|,Size:|,StateComplete:|,CPUs:|,Memory:|,Gres:|,GresUsed:|,StateCompact:|,NodeList:|"}

const sinfoColumns = 12

// Partition is one of a site's queues.
type Partition struct {
	Name    string
	Default bool
	State   string // up, down, drain or inactive
	MaxTime Limit
	// DefaultTime is what a job gets that asks for none. Zero is MaxTime.
	DefaultTime Limit
	// MinNodes and MaxNodes bound one job. A MaxNodes of zero is no bound.
	MinNodes, MaxNodes int
	Groups             []NodeGroup
}

// NodeGroup is nodes that are alike in all that we ask about.
type NodeGroup struct {
	Names    []string
	State    string // such as "mixed" or "idle+drain"
	Brief    string // the state as plain sinfo shows it, such as "mix" or "drain"
	CPUs     int
	MemoryMB int
	GPUs     []GPUs
	Used     []GPUs
}

// outOfService are the parts of a node's state with which it starts no ordinary job.
var outOfService = []string{
	"blocked", "down", "drain", "error", "external", "fail", "future", "invalid", "invalid_reg", "maintenance",
	"reboot_issued", "reserved", "unknown",
}

// InService reports whether the nodes take new jobs. Those that are off to save power do, and so do
// those that are coming back, which Slurm marks as not responding until they have booted.
func (g NodeGroup) InService() bool {
	parts := strings.Split(g.State, "+")
	silent := slices.Contains(parts, "not_responding") && !slices.Contains(parts, "powering_up")
	return !silent && !slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(outOfService, part) })
}

// Free returns how many GPUs of each entry of GPUs a new job could get on one of the nodes.
func (g NodeGroup) Free() []int {
	free := make([]int, len(g.GPUs))
	if !g.InService() {
		return free
	}
	untold := Count(g.Used, "") // in use, and not yet put down to a type
	for i, have := range g.GPUs {
		free[i] = have.Count
		if j := slices.IndexFunc(g.Used, func(u GPUs) bool { return u.Type == have.Type }); j >= 0 {
			free[i] = max(0, have.Count-g.Used[j].Count)
			untold -= g.Used[j].Count
		}
	}
	for i := range free {
		taken := min(free[i], untold)
		free[i], untold = free[i]-taken, untold-taken
	}
	return free
}

// FreeCPUs is like Free, where the nodes' state tells. [SinfoMixed] has the others.
func (g NodeGroup) FreeCPUs() (count int, known bool) {
	switch {
	case !g.InService() || strings.HasPrefix(g.State, "allocated"):
		return 0, true
	case strings.HasPrefix(g.State, "idle"):
		return g.CPUs, true
	}
	return 0, false
}

// SinfoMixed is the command whose output [ParseIdleCPUs] reads: a line for each node that is partly in use.
var SinfoMixed = []string{"sinfo", "--local", "--Node", "--states=mixed", "--Format=Available:" + mark + ",CPUsState:|,NodeList:|"}

// ParseIdleCPUs reads the output of [SinfoMixed], and returns each node's idle CPUs.
func ParseIdleCPUs(output string) (map[string]int, error) {
	table, err := rows(output, 2)
	idle := map[string]int{}
	for _, row := range table {
		if counts := strings.Split(row[0], "/"); len(counts) == 4 { // allocated, idle, other, total
			idle[strings.TrimRight(row[1], "| ")] = number(counts[1])
		}
	}
	return idle, err
}

// rows returns the columns of each marked line but the header. The header is the
// proof that the command answered: without it, no rows would not mean none.
func rows(output string, columns int) ([][]string, error) {
	var all [][]string
	for line := range strings.Lines(output) {
		if _, ours, marked := strings.Cut(line, mark); marked {
			row := strings.SplitN(ours, "|", columns)
			if len(row) < columns || !strings.HasSuffix(line, "\n") {
				return nil, fmt.Errorf("its line %.200q is cut short", line)
			}
			for i := range row {
				row[i] = strings.TrimSpace(row[i])
			}
			all = append(all, row)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("it did not print the table that was asked for")
	}
	return all[1:], nil
}

// ParsePartitions reads the output of [Sinfo]. The default partition comes first, then the others by name.
func ParsePartitions(output string) ([]Partition, error) {
	table, err := rows(output, sinfoColumns)
	if err != nil {
		return nil, err
	}
	var all []Partition
	for _, row := range table {
		p, err := parsePartition(row)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(all, func(o Partition) bool { return o.Name == p.Name }); i >= 0 {
			all[i].Groups = append(all[i].Groups, p.Groups...)
		} else {
			all = append(all, p)
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(all, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(rank[a.Default], rank[b.Default]), cmp.Compare(a.Name, b.Name))
	})
	return all, nil
}

func parsePartition(row []string) (Partition, error) {
	p := Partition{State: strings.ToLower(row[1])}
	p.Name, p.Default = strings.CutSuffix(row[0], "*")
	var maxErr, defaultErr error
	p.MaxTime, maxErr = ParseLimit(row[2])
	p.DefaultTime, defaultErr = ParseLimit(row[3])
	least, most, isRange := strings.Cut(row[4], "-")
	if !isRange {
		most = least
	}
	p.MinNodes, p.MaxNodes = number(least), number(most)
	names, namesErr := ExpandHosts(strings.TrimRight(row[11], "| "))
	if len(names) > 0 {
		p.Groups = []NodeGroup{{
			Names: names, State: strings.ToLower(row[5]), Brief: row[10], CPUs: number(row[6]), MemoryMB: number(row[7]),
			GPUs: ParseGRES(row[8]), Used: parseUsed(row[9]),
		}}
	}
	return p, errors.Join(maxErr, defaultErr, namesErr)
}

// number reads a count, and gives 0 for words such as "infinite". For 1024 sinfo prints 1K, and for 1536, 1.50K.
func number(text string) int {
	text = strings.TrimSuffix(text, "+")
	if short, scaled := strings.CutSuffix(text, "K"); scaled {
		k, _ := strconv.ParseFloat(short, 64)
		return int(k * 1024)
	}
	n, _ := strconv.Atoi(text)
	return n
}
