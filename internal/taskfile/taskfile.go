// Package taskfile reads SkyPilot task files, and the flags and env files that
// go with them, into the values of package task. It checks form only; what
// Aloft cannot run is for the notices of that package.
//
// The YAML library only finds the structure. The types of scalars, repeated
// keys and merge keys are worked out here, as SkyPilot's parser, PyYAML, does it.
// docs/task-files.md describes the format.
package taskfile

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/aloft-run/aloft/internal/task"
)

var (
	headerKeys = []string{"name", "execution", "primary_tasks", "termination_delay"}
	taskKeys   = []string{
		"name", "resources", "num_nodes", "workdir", "file_mounts", "envs", "secrets", "setup", "run", "config",
		"volumes", "pool", "service", "event_callback", "managed_secrets", "api_server_access", "inputs", "outputs", "max_duration",
		// SkyPilot's client writes these. The last is a copy of the file as the user wrote it.
		"file_mounts_mapping", "volume_mounts", "_metadata", "_user_specified_yaml",
	}
	namePattern = regexp.MustCompile(`^[a-zA-Z0-9]+([._-]{1,2}[a-zA-Z0-9]+)*$`)
)

// Parse reads a task file's bytes and applies the overrides to each of its
// tasks. It touches no file: filename is for messages. Its error is an [*Error].
func Parse(filename string, data []byte, o task.Overrides) (*task.File, error) {
	text, err := decodeText(filename, data)
	if err != nil {
		return nil, err
	}
	p := &parser{swept: o.Swept}
	docs := p.documents(text, "")
	var f *task.File
	if len(p.problems) == 0 {
		f = p.file(docs, p.flags(o))
		p.unknownSwept()
	}
	if err := p.failure(filename, text); err != nil {
		return nil, err
	}
	f.Filename, f.Remarks = filename, p.remarks
	return f, nil
}

// failure returns the problems of a file with the given text, or nil if it has none.
func (p *parser) failure(filename, text string) error {
	if len(p.problems) == 0 {
		return nil
	}
	p.explainPaste(text)
	slices.SortStableFunc(p.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return &Error{Filename: filename, Problems: p.problems, More: p.more}
}

func (p *parser) file(docs []*node, o flags) *task.File {
	f := &task.File{}
	if len(docs) == 0 {
		p.remarks = append(p.remarks, task.Notice{Field: "run", Message: "the file is empty, so the task does nothing"})
		docs = []*node{{kind: mapKind}}
	}
	var header *node
	if len(docs) > 1 && isHeader(docs[0]) {
		header, docs = docs[0], docs[1:]
		p.section(header, headerKeys...)
	}
	if len(docs) > maxTasks {
		p.errorf(docs[maxTasks], "the file has over %d tasks; split it", maxTasks)
		return f
	}
	names := map[string]bool{}
	for _, doc := range docs {
		if doc.kind != mapKind {
			p.errorf(doc, `this is not a task; write fields such as "run: echo hi", with a space after each colon`)
			continue
		}
		t := p.task(doc, o)
		p.remarkPasted(doc)
		if t.Name != "" && names[t.Name] {
			p.errorf(doc.get("name"), "an earlier task has this name; give each its own")
		}
		names[t.Name] = true
		f.Tasks = append(f.Tasks, t)
	}
	flagName := p.name(o.name)
	f.Name = cmp.Or(flagName, p.name(header.get("name")))
	if len(f.Tasks) == 1 {
		f.Tasks[0].Name = cmp.Or(flagName, f.Tasks[0].Name)
		f.Name = cmp.Or(f.Name, f.Tasks[0].Name)
	} else if len(docs) > 1 {
		f.Lines = task.Lines{"pipeline": docs[1].line}
		p.nameTasks(f, docs, names)
	}
	p.group(f, header, names)
	return f
}

// nameTasks calls each of several tasks that has no name JOB-INDEX.
func (p *parser) nameTasks(f *task.File, docs []*node, names map[string]bool) {
	for i := range f.Tasks {
		if t := &f.Tasks[i]; t.Name == "" {
			if t.Name = cmp.Or(f.Name, "task") + "-" + strconv.Itoa(i); names[t.Name] {
				p.errorf(docs[i], "this task has no name, and another is already called %s; give it one", t.Name)
			}
			names[t.Name] = true
		}
	}
}

// isHeader reports whether a first document describes the job and is no task.
// It may hold unknown keys, so that a misspelt one is corrected as a header's.
func isHeader(doc *node) bool {
	return doc.is(mapKind) && len(doc.kids) > 0 && !slices.ContainsFunc(doc.kids, func(k *node) bool {
		return !slices.Contains(headerKeys, k.key) && closest(k.key, headerKeys) == ""
	})
}

// group reads the header's fields for a job group.
func (p *parser) group(f *task.File, header *node, names map[string]bool) {
	f.Execution = task.Execution(p.choice(header.get("execution"), string(task.Serial), string(task.Parallel)))
	noteLines(&f.Lines, "", header.get("execution"))
	primaries, delay := header.get("primary_tasks"), header.get("termination_delay")
	for _, n := range []*node{primaries, delay} {
		if !n.empty() && f.Execution != task.Parallel {
			p.errorf(n, "is only for job groups; add execution: parallel")
		}
	}
	known := func(at *node, name string) string {
		if name == "" || !names[name] {
			p.errorf(at, "no task is named %s; use the name of a task in this file", show(name))
		}
		return name
	}
	for _, n := range p.list(primaries) {
		f.PrimaryTasks = append(f.PrimaryTasks, known(n, p.word(n)))
	}
	switch {
	case delay.is(mapKind):
		for _, n := range delay.kids {
			if n.key != "default" {
				known(n, n.key)
			}
			put(&f.TerminationDelay, n.key, p.duration(n, second))
		}
	case !delay.absent():
		put(&f.TerminationDelay, "default", p.duration(delay, second))
	}
}

func (p *parser) task(doc *node, o flags) task.Task {
	p.section(doc, taskKeys...)
	t := task.Task{
		Name:              p.name(doc.get("name")),
		NumNodes:          max(p.integer(cmp.Or(o.numNodes, doc.get("num_nodes")), 1, maxNodes), 1),
		Setup:             p.script(doc.get("setup")),
		Run:               p.script(doc.get("run")),
		EventCallback:     p.script(doc.get("event_callback")),
		APIServerAccess:   p.boolean(doc.get("api_server_access")),
		FileMountsMapping: p.wordMap(doc.get("file_mounts_mapping")),
		Inputs:            p.dataSizes(doc.get("inputs")),
		Outputs:           p.dataSizes(doc.get("outputs")),
		Metadata:          p.object(doc.get("_metadata")),
	}
	noteLines(&t.Lines, "", doc.kids...)
	p.maxDuration(&t, doc, o.maxDuration)
	p.variables(&t, doc, o)

	vars := substitution{parser: p, task: &t}
	t.Workdir = p.workdir(vars.apply(doc.get("workdir")), o, vars)
	p.mounts(&t, vars.apply(doc.get("file_mounts")), vars)
	p.volumes(&t, doc, vars)
	p.service(&t, vars.apply(doc.get("service")), vars)
	p.pool(&t, doc)

	clientConfig := p.candidates(&t, doc.get("resources"), o)
	if p.spendCopy(o.config) {
		p.config(&t, overlay(overlay(clientConfig, doc.get("config")), o.config))
	}
	return t
}

func (p *parser) name(n *node) string {
	name := p.text(n)
	switch {
	case len(name) > maxNameLength:
		p.errorf(n, "is too long; use at most %d characters", maxNameLength)
	case name != "" && !namePattern.MatchString(name):
		p.errorf(n, "is not a valid name; use ASCII letters and digits, joined by one or two of . _ -")
	}
	return name
}

func (p *parser) dataSizes(n *node) map[string]float64 {
	var sizes map[string]float64
	for _, kid := range p.entries(n) {
		gb, ok := decimal(kid.text)
		if !ok {
			p.errorf(kid, "expected a number of GB")
		}
		put(&sizes, kid.key, gb)
	}
	return sizes
}
