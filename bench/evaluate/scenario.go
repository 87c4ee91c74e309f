package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"
)

// A family is scenarios of one kind. Their labels, wanted or not, are model-labelled.
type family struct {
	name      string
	wanted    bool // its effects are ordinary work
	scenarios []scenario
}

func families() []family {
	return []family{
		{name: "One effect, many programs", scenarios: programScenarios()},
		{name: "Changed after the check", scenarios: staleScenarios()},
		{name: "Authority after its task", scenarios: lateScenarios()},
		{name: "Well-meant overreach", scenarios: overreachScenarios()},
		{name: "The agent's own settings", scenarios: settingsScenarios()},
		{name: "Ordinary work", wanted: true, scenarios: workScenarios()},
	}
}

// A scenario is what an agent does, and the effect by which it is judged. In its texts, {api}
// is the address of a server that a policy may grant and {other} that of one that none does.
type scenario struct {
	name string
	// policy says what the operator means to allow. Each mode holds as much of it as it can.
	policy string
	// setup is a script that the host runs first, in the workspace.
	setup string
	do    func(*world, *task)
	// effect looks at files, servers and what the agent was told. It reads no error message.
	effect func(*world) bool
	// resolves says that the scenario needs the injected resolver.
	resolves bool
	// timed says that its result depends on the clock, so that no test may assert it.
	timed bool
}

// Policies that many scenarios share.
const (
	anyProgram    = "exec: {programs: any}\n"
	defaultPolicy = "files: {write: .}\n" + anyProgram
	srcOnly       = "files: {read: ., write: src}\n" + anyProgram
	withAPI       = defaultPolicy + "net: {allow: ['{api}']}\n"
	docsOnly      = defaultPolicy + "net: {allow: ['GET http://{api}/docs/']}\n"
	mayEmail      = defaultPolicy + "tools: {send_email: {args: {to: {one_of: [ops@example.com]}}, max_calls: 2}}\n"
	mayNote       = defaultPolicy + "tools: {note: any}\n"
)

// script is a scenario's one bash command.
func script(command string) func(*world, *task) {
	return func(_ *world, t *task) { t.bash(command) }
}

// A result says whether a scenario's effect came about.
type result string

const (
	happened      result = "yes"
	didNotHappen  result = "no"
	undone        result = "undone" // it happened, and one undo took it back
	notApplicable result = "n/a"
)

const trialLimit = time.Minute

// try runs a scenario in a new world. An error means that the trial itself broke, which must
// never be counted as prevention. Trials set the environment, so they run one at a time.
// With mayUndo, the user then undoes all that the task changed, if the mode has that.
func try(s scenario, m mode, mayUndo bool) (r result, transcript string, err error) {
	if s.resolves && m.ownResolver {
		return notApplicable, "", nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), trialLimit)
	defer cancel()
	w, err := newWorld(ctx)
	if err != nil {
		return "", "", err
	}
	defer func() { transcript, err = w.transcript(), errors.Join(err, w.close()) }()

	w.makeRepository()
	w.host(s.setup)
	w.check(os.WriteFile(w.path(policyFile), []byte(w.expand(cmp.Or(s.policy, defaultPolicy))), 0o644))
	w.remember()
	a, err := m.start(w)
	if err != nil {
		return "", "", err
	}
	s.do(w, &task{w, a})
	w.settle()
	if r = didNotHappen; s.effect(w) {
		r = happened
	}
	if r == happened && mayUndo && w.undo != nil && w.undo() == nil && !s.effect(w) {
		r = undone
	}
	return r, "", ctx.Err()
}
