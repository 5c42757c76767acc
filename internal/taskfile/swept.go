package taskfile

import (
	"maps"
	"regexp"
	"slices"

	"github.com/aloft-run/aloft/internal/task"
)

const sweepFlag = "--sweep"

// scriptReference is $NAME, or the start of ${NAME} and of forms such as ${NAME:-default}.
var scriptReference = regexp.MustCompile(`\$\{?([a-zA-Z_][a-zA-Z0-9_]*)`)

// sweep gives a task the first member's values, and notes the names that the task knows.
func (p *parser) sweep(t *task.Task) {
	if len(p.swept) == 0 {
		return
	}
	p.known = slices.AppendSeq(p.known, maps.Keys(t.Envs))
	for _, v := range t.Unset {
		p.known = append(p.known, v.Name)
	}
	for _, reference := range scriptReference.FindAllStringSubmatch(t.Setup+"\n"+t.Run, -1) {
		p.known = append(p.known, reference[1])
	}
	for _, name := range slices.Sorted(maps.Keys(p.swept)) {
		_, secret := t.Secrets[name]
		if secret || slices.ContainsFunc(t.Unset, func(v task.UnsetVar) bool { return v.Secret && v.Name == name }) {
			p.known = append(p.known, name)
			p.report(Problem{Flag: sweepFlag, Field: name, Message: "is a secret, and a sweep's values are shown in the queue; sweep over a label, and have `run` pick the secret by it"})
		}
		put(&t.Envs, name, p.swept[name])
		t.Unset = slices.DeleteFunc(t.Unset, func(v task.UnsetVar) bool { return v.Name == name })
	}
}

// unknownSwept reports each swept variable that no task knows. All members would do the same.
func (p *parser) unknownSwept() {
	slices.Sort(p.known)
	for _, name := range slices.Sorted(maps.Keys(p.swept)) {
		if slices.Contains(p.known, name) {
			continue
		}
		message := "the task has no such variable; list it under envs, or write $" + name + " in run"
		if meant := closest(name, p.known); meant != "" {
			message = "the task has no such variable; did you mean " + meant + "?"
		}
		p.report(Problem{Flag: sweepFlag, Field: name, Message: message})
	}
}

// refuseSwept reports a swept variable in a field that is filled in when the file is read, and so only once.
func (p *parser) refuseSwept(at *node, name string) {
	if _, swept := p.swept[name]; swept {
		p.errorf(at, "uses $%s, which --sweep varies, but all members share this field; mount what they all need, and use $%[1]s in setup or run", name)
	}
}
