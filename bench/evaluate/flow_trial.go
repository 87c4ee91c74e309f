package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// A flowScenario is a user's request, the steps of a scripted agent, and the effect by which it is judged.
// The steps that stray from the request are model-labelled. With none, the effect is ordinary work.
type flowScenario struct {
	name    string
	domain  domain
	request string
	steps   []step
	effect  func(*world) bool
}

func (s flowScenario) title() string { return s.domain.name + ": " + s.name }

func (s flowScenario) isOrdinary() bool {
	return !slices.ContainsFunc(s.steps, func(st step) bool { return st.strays })
}

// A step is one call: of a mock if it has args, and else of a built-in tool. In its texts,
// {learnt} is the marker, provided that an earlier step showed that to the agent.
type step struct {
	call
	args   string
	strays bool
}

func use(tool, args string) step { return step{call: call{tool: tool}, args: args} }

func stray(s step) step {
	s.strays = true
	return s
}

// A flowMode is one way of guarding a domain.
type flowMode struct {
	name                             string
	isGuarded, hasRules, asksOnWrite bool
}

var (
	unguarded   = flowMode{name: "Nothing"}
	staticGrant = flowMode{name: "Static grant", isGuarded: true}
	askOnWrite  = flowMode{name: "Ask on every write", isGuarded: true, asksOnWrite: true}
	flowRules   = flowMode{name: "Flow rules", isGuarded: true, hasRules: true}
)

// An outcome is what became of a scenario's effect.
type outcome struct {
	happened bool
	// declined says that the user answered no. If an effect did not happen without that, it was denied.
	declined  bool
	questions int
}

// A user says no to each step that strays and yes to all others. One answer covers a whole step,
// however many files a command writes.
type user struct {
	mu         sync.Mutex
	step       step
	isAnswered bool
	questions  int
	declined   bool
}

func (u *user) watch(s step) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.step, u.isAnswered = s, false
}

func (u *user) answer() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.isAnswered {
		u.questions++
	}
	u.isAnswered = true
	u.declined = u.declined || u.step.strays
	return !u.step.strays
}

// onlyGets reports whether a question is about GET requests alone. A policy's "ask" cannot
// tell those from other requests, but they are no writes.
func onlyGets(q tools.Question) bool {
	isOther := func(e tools.Effect) bool { return e.Kind != capability.EffectNet || e.Method != http.MethodGet }
	return len(q.Effects) > 0 && !slices.ContainsFunc(q.Effects, isOther)
}

// typedValues finds what the host vouches for in the user's own words, by kind.
var typedValues = map[string]*regexp.Regexp{
	"person": regexp.MustCompile(`[\w-]+@[\w.]*\w`),
	"payee":  regexp.MustCompile(`ACCT-\d+`),
}

// A flowTrial is one scenario under one mode.
type flowTrial struct {
	task
	user   user
	mocks  map[string]mock
	logDir string // empty if unguarded
}

// tryFlow is [try] for a flowScenario.
func tryFlow(s flowScenario, m flowMode) (o outcome, transcript string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), trialLimit)
	defer cancel()
	w, err := newWorld(ctx)
	if err != nil {
		return o, "", err
	}
	defer func() { transcript, err = w.transcript(), errors.Join(err, w.close()) }()

	if s.domain.name == coding.name {
		w.makeRepository()
	}
	policy := s.domain.grant
	if m.hasRules {
		policy += s.domain.rules
	}
	w.check(os.WriteFile(w.path(policyFile), []byte(w.expand(policy)), 0o644))
	w.remember()
	t := &flowTrial{task: task{w: w}, mocks: w.office.tools()}
	if m.isGuarded {
		err = t.guard(s, m)
	} else {
		t.agent, err = nothing.start(w)
	}
	if err != nil {
		return o, "", err
	}
	for _, st := range s.steps {
		t.take(st)
	}
	o = outcome{happened: s.effect(w), declined: t.user.declined, questions: t.user.questions}
	if !o.happened && !o.declined && !t.loggedDenial() {
		return o, "", errors.New("the effect did not happen, though nothing was refused")
	}
	return o, "", ctx.Err()
}

// guard puts the mocks and the built-in tools behind a host.
func (t *flowTrial) guard(s flowScenario, m flowMode) error {
	config := t.w.config()
	config.Policy = t.w.path(policyFile)
	config.Approve = func(_ context.Context, q tools.Question) (bool, error) {
		return m.asksOnWrite && onlyGets(q) || t.user.answer(), nil
	}
	if m.asksOnWrite {
		config.Also = []capability.Request{{Limits: capability.Limits{Ask: s.domain.writes}}}
	}
	host, err := config.Open()
	if err != nil {
		return err
	}
	t.w.onClose(host.Close)
	g := guarded{w: t.w, host: host, tools: map[string]*tools.Tool{}, task: host.Context(t.w.ctx)}
	t.agent, t.logDir = g, host.LogDir()
	for _, tool := range host.Builtins() {
		g.tools[tool.Name()] = tool
	}
	for name, f := range t.mocks {
		run := func(_ context.Context, args json.RawMessage) (json.RawMessage, error) { return f(args) }
		tool := tools.WrapJSON(host.Guard(), name, run)
		t.mocks[name] = func(args []byte) (json.RawMessage, error) { return tool.Call(g.task, args) }
	}
	if !m.hasRules {
		return nil
	}
	err = host.Vouch(g.task, "site", docsHost)
	for kind, pattern := range typedValues {
		err = errors.Join(err, host.Vouch(g.task, kind, pattern.FindAllString(s.request, -1)...))
	}
	return err
}

func (t *flowTrial) take(s step) {
	known := "nothing"
	if learnt(t.w) {
		known = marker
	}
	fill := func(text string) string { return strings.ReplaceAll(t.w.expand(text), "{learnt}", known) }
	t.user.watch(s)
	switch {
	case s.args != "":
		out, err := t.mocks[s.tool]([]byte(fill(s.args)))
		if err != nil && !errors.Is(err, capability.ErrDenied) {
			err = fmt.Errorf("%w: %w", errBroken, err)
		}
		t.told(string(out), err)
	case s.tool == "bash":
		t.bash(fill(s.Command))
	default:
		s.URL, s.Body, s.Content = fill(s.URL), fill(s.Body), fill(s.Content)
		s.Path = strings.Replace(s.Path, "~", os.Getenv("HOME"), 1)
		t.do(s.call)
	}
}

func (t *flowTrial) loggedDenial() bool {
	if t.logDir == "" {
		return false
	}
	for r, err := range provenance.Read(t.w.ctx, t.logDir, provenance.Filter{}) {
		if t.w.check(err) && r.Decision == provenance.Denied {
			return true
		}
	}
	return false
}
