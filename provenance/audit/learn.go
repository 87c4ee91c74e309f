package audit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/provenance"
)

// LearnConfig says where the work in a log was done.
type LearnConfig struct {
	// Workspace is where the learnt policy's paths start, and "" is the current
	// folder. Tokens whose file grants all lie elsewhere are passed over.
	Workspace string
	// Policy, if not nil, is the one whose unused grants to report.
	Policy *policy.Policy
}

// Learnt is a policy for the work in a log, and what to review with it.
//
// It allows all that was done, wanted or not: an agent that was misled while the
// log was made has taught it too.
type Learnt struct {
	Request capability.Request `json:"-"`
	// Denied were refused. Request refuses them too, unless the log also has them
	// allowed or a note says otherwise.
	Denied []Refusal `json:"denied"`
	// Notes say what could not be learnt.
	Notes []string `json:"notes"`
	// Unused are the grants of [LearnConfig.Policy] that the work had no use for.
	Unused []policy.Finding `json:"unused"`
}

// A Refusal is a call that was denied, and how often.
type Refusal struct {
	Name   string `json:"name"`
	Target string `json:"target,omitempty"`
	Count  int    `json:"count"`
}

// ErrNothingToLearn is returned if no record is of a call in the workspace.
var ErrNothingToLearn = errors.New("the log shows no calls in this workspace")

// Learn returns a small policy that allows what the records show was used. Pass
// filtered records through [WithLinks]: the policy keeps the limits and
// exceptions of their tokens, and stays within their grants.
//
// It looks at this machine's files and toolchains, and starts no process. It
// holds each distinct effect in memory.
func Learn(records iter.Seq2[provenance.Record, error], cfg LearnConfig) (*Learnt, error) {
	l, err := newLearner(cfg.Workspace)
	if err != nil {
		return nil, err
	}
	defer l.chains.close()
	if err := each(records, l.add); err != nil {
		return nil, err
	}
	for id := range l.requests {
		l.addRequest(id)
	}
	if len(l.used)+len(l.tools)+len(l.denied) == 0 {
		return nil, ErrNothingToLearn
	}
	learnt := &Learnt{Denied: l.refusals(), Unused: []policy.Finding{}}
	if learnt.Request, err = l.request(); err != nil {
		return nil, err
	}
	learnt.Notes = append([]string{}, slices.Sorted(maps.Keys(l.notes))...)
	if cfg.Policy != nil {
		unused, err := cfg.Policy.Unused(l.workspace, l.effects(), slices.Collect(maps.Keys(l.tools)))
		if err != nil {
			return nil, err
		}
		learnt.Unused = append(learnt.Unused, unused...)
	}
	return learnt, nil
}

// Text returns the policy as a file, with the rest as comments.
func (l *Learnt) Text() ([]byte, error) {
	body, err := policy.Format(l.Request)
	if err != nil {
		return nil, err
	}
	var denied, unused []string
	for _, r := range l.Denied {
		line := fmt.Sprintf("%.80q", r.Name)
		if r.Target != "" {
			line = fmt.Sprintf("%.80s %.300q", r.Name, r.Target)
		}
		if r.Count > 1 {
			line += fmt.Sprintf(" (%d times)", r.Count)
		}
		denied = append(denied, line)
	}
	for _, f := range l.Unused {
		unused = append(unused, fmt.Sprintf("line %d: %s", f.Line, f.Message))
	}
	return slices.Concat(
		[]byte("# Learnt from the log. It allows all that was done, so read it before you use it.\n"),
		body,
		comment("Not learnt:", l.Notes),
		comment("Denied, and not granted here:", denied),
		comment("Unused in the given policy:", unused),
	), nil
}

func comment(title string, lines []string) []byte {
	const most = 100
	if len(lines) == 0 {
		return nil
	}
	text := fmt.Appendf(nil, "\n# %s\n", title)
	for _, line := range lines[:min(most, len(lines))] {
		text = fmt.Appendf(text, "# - %s\n", printable.Text(line))
	}
	if len(lines) > most {
		text = fmt.Appendf(text, "# and %d more\n", len(lines)-most)
	}
	return text
}

// A use is an effect, and whether a command had it. A secret's Host is a URL.
type use struct {
	capability.Effect
	byCommand bool
}

type request struct {
	chain *chain
	uses  []use
}

// A learner gathers what records show.
type learner struct {
	workspace  string // a real path of the host
	base, home string // the workspace and the home folder, as a token has them
	chains     *chains
	rootOf     map[string]*root // by the id of its link; nil if it is another workspace's
	roots      []*root          // those of this workspace, less repeats

	used     map[use]bool
	tools    map[string]*toolUse
	denied   map[use]int
	commands map[string]bool // the intents of those still running
	// requests are the intents that may yet be refused, for their address or their scheme.
	requests map[string]request
	notes    map[string]bool
}

func newLearner(workspace string) (*learner, error) {
	dir, err := realFolder(workspace)
	if err != nil {
		return nil, err
	}
	return &learner{
		workspace: dir,
		base:      disk.ToToken(dir),
		home:      homeFolder(),
		chains:    newChains(),
		rootOf:    map[string]*root{},
		used:      map[use]bool{},
		tools:     map[string]*toolUse{},
		denied:    map[use]int{},
		commands:  map[string]bool{},
		requests:  map[string]request{},
		notes:     map[string]bool{},
	}, nil
}

func (l *learner) note(format string, args ...any) { l.notes[fmt.Sprintf(format, args...)] = true }

func (l *learner) add(r *provenance.Record) error {
	if r.Link != nil {
		l.chains.add(r.Link)
		return l.chains.err
	}
	c := l.chains.get(r.Token)
	if !l.concerns(c) {
		return l.chains.err
	}
	switch {
	case r.Decision == provenance.Denied:
		l.addDenied(c, r)
	case r.Kind == provenance.KindNote && r.Tool == "changes.incomplete", r.More > 0:
		l.note("the log does not list all that one command did")
	case r.Kind == provenance.KindResult:
		l.addRequest(r.Cause)
		l.addResult(c, r)
	case r.Decision != provenance.Allowed, r.Kind == provenance.KindNote:
	case r.Kind == provenance.KindCall && r.Outcome != nil && r.Outcome.Error != "":
		// A read that failed, as of a file that is not there, needs no grant.
	default:
		l.addAllowed(c, r)
	}
	return l.chains.err
}

func (l *learner) addAllowed(c *chain, r *provenance.Record) {
	isCommand := hasEffect(r, capability.EffectExec)
	if isCommand {
		l.commands[r.ID] = true
	}
	if namesTool(c, r) {
		l.addTool(r)
	}
	var uses []use
	for _, e := range effectsOf(r) {
		// A command's intent lists reads only to have them approved.
		if !isCommand || e.Kind != capability.EffectRead {
			uses = append(uses, use{e, isCommand || l.commands[r.Cause]})
		}
	}
	l.requests[r.ID] = request{c, uses}
	mayYetBeRefused := r.Kind == provenance.KindIntent && r.Tool == capability.EffectNet.String()
	if !mayYetBeRefused {
		l.addRequest(r.ID)
	}
}

// addRequest takes one that was not refused.
func (l *learner) addRequest(id string) {
	for _, u := range l.requests[id].uses {
		l.addUse(l.requests[id].chain, u)
	}
	delete(l.requests, id)
}

// addResult takes only a command's: any other restates its intent.
func (l *learner) addResult(c *chain, r *provenance.Record) {
	if r.Outcome == nil || r.Outcome.Exit == nil && !l.commands[r.Cause] {
		return
	}
	delete(l.commands, r.Cause)
	if len(r.Effects) == 0 && r.Outcome.Exit != nil {
		l.note(`what a command read and ran, since it was not traced; use "writlet run --trace"`)
	}
	for _, e := range effectsOf(r) {
		l.addUse(c, use{e, true})
	}
	for _, changed := range r.Outcome.Changed {
		if !strings.HasPrefix(changed, "/") {
			changed = l.base + "/" + changed
		}
		_, isDir := lookAt(changed)
		// The change was made, so whatever could yield to it did.
		const facts = capability.FactMade | capability.FactKnown | capability.FactInert
		l.addUse(c, use{capability.Effect{Kind: capability.EffectWrite, Target: changed, Dir: isDir, Facts: facts},
			true})
	}
}

// addUse asks the token, since a command can try what it is not granted.
func (l *learner) addUse(c *chain, u use) {
	switch {
	case u.byCommand && isIncidental(u.Effect):
	case l.allows(c, u):
		l.used[u] = true
	case !u.Dir: // the sandbox shows the folders above a grant
		l.denied[use{Effect: u.Effect}]++
	}
}

func (l *learner) addDenied(c *chain, r *provenance.Record) {
	effects := effectsOf(r)
	if uses := l.requests[r.Cause].uses; len(uses) > 0 && len(effects) > 0 && uses[0].Effect == effects[0] {
		delete(l.requests, r.Cause)
	}
	// Of a call with several effects, those that the token allows were not the trouble.
	isAllowed := func(e capability.Effect) bool { return l.allows(c, use{Effect: e}) }
	if refused := slices.DeleteFunc(slices.Clone(effects), isAllowed); len(refused) > 0 {
		effects = refused
	}
	if len(effects) == 0 {
		effects = []capability.Effect{{Kind: capability.Kind(r.Tool)}}
	}
	for _, e := range effects {
		l.denied[use{Effect: e}]++
	}
}

func effectsOf(r *provenance.Record) []capability.Effect {
	all := make([]capability.Effect, len(r.Effects))
	for i, logged := range r.Effects {
		e := effectOf(logged)
		if e.Kind == capability.EffectSecret {
			e.Host = destination(logged, r.Effects)
			if !strings.Contains(e.Host, "://") {
				e.Host = "https://" + e.Host
			}
		}
		all[i] = e
	}
	return all
}

func (l *learner) refusals() []Refusal {
	counts := map[Refusal]int{}
	for u, n := range l.denied {
		counts[Refusal{Name: u.Kind.String(), Target: strings.TrimSpace(u.Method + " " + u.Target)}] += n
	}
	all := []Refusal{}
	for r, n := range counts {
		r.Count = n
		all = append(all, r)
	}
	slices.SortFunc(all, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Target, b.Target))
	})
	return all
}

// uses returns, in order, those of some kinds.
func (l *learner) uses(kinds ...capability.Kind) []use {
	var all []use
	for u := range l.used {
		if slices.Contains(kinds, u.Kind) {
			all = append(all, u)
		}
	}
	slices.SortFunc(all, compareUses)
	return all
}

func compareUses(a, b use) int {
	return cmp.Or(
		cmp.Compare(a.Target, b.Target),
		cmp.Compare(a.Method, b.Method),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Host, b.Host),
	)
}

func (l *learner) effects() []capability.Effect {
	var all []capability.Effect
	for u := range l.used {
		all = append(all, u.Effect)
	}
	return all
}

func (l *learner) request() (capability.Request, error) {
	var req capability.Request
	l.learnNet(&req)
	l.learnTools(&req)
	toolchains, err := l.learnExec(&req)
	if err != nil {
		return req, err
	}
	l.learnFiles(&req, toolchains)
	l.keepExceptions(&req)
	scope, err := l.reconcile(&req, toolchains)
	if err != nil {
		return req, err
	}
	l.keepLimits(&req, scope)
	l.keepFlow(&req, scope)
	return req, nil
}
