package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// A Style says how to show records.
type Style struct {
	// Workspace, if set, is an absolute folder. Paths in it are shown relative to it.
	Workspace string
	// Color adds a terminal's colours to text.
	Color bool
}

// The most that is shown of one value, and of one list. The log has the rest.
const (
	maxShown  = 240
	maxListed = 4
)

// The names of notes.
const (
	noteBegan    = "delegation.began"
	noteWidened  = "delegation.widened"
	noteEnded    = "delegation.ended"
	noteRevoked  = "revoked"
	noteApproval = "approval"
	noteHeld     = "staged.held"      // the changes that its command lists went to a stage
	noteDropped  = "staged.dropped"   // or nowhere
	noteSettled  = "staged.recovered" // says how an apply that was killed has ended
	noteClosed   = "fs.close"         // has the digest of a file that was streamed
	noteMatched  = "grep.matched"     // has the files that a search quoted
)

// routine reports whether r is a note that tells a reader nothing new.
func routine(r *provenance.Record) bool {
	return r.Kind == provenance.KindNote && (r.Tool == noteBegan || r.Tool == noteEnded || r.Tool == noteClosed)
}

func changesLabel(r *provenance.Record) bool {
	return r.Kind == provenance.KindNote && (r.Tool == flow.NoteSet || r.Tool == flow.NoteCleared)
}

// A tone is the kind of a status. Its value is a class in the report.
type tone string

const (
	toneOK      tone = "ok"
	toneDenied  tone = "denied"
	toneFailed  tone = "failed"
	toneUnknown tone = "unknown"
	toneNote    tone = "note"
)

var colors = map[tone]string{toneOK: "32", toneDenied: "1;31", toneFailed: "33", toneUnknown: "1;33", toneNote: "2"}

func (s Style) paint(t tone, text string) string {
	if !s.Color || text == "" {
		return text
	}
	return "\x1b[" + colors[t] + "m" + text + "\x1b[0m"
}

// An entry is a call with its result, or another record, as safe text.
type entry struct {
	index            int64
	id, cause, token string
	time             time.Time
	kind             provenance.Kind
	tone             tone
	status           string // never the agent's text
	what             string
	why              string // the reason for a denial or failure
	more             string
	state            provenance.State
}

func (s Style) describe(r *provenance.Record) *entry {
	e := &entry{index: r.Index, id: r.ID, cause: r.Cause, token: r.Token, time: r.Time, kind: r.Kind, state: r.State}
	e.what = s.what(r)
	e.why = s.prose(r.Reason)
	switch {
	case r.Recovery != nil:
		e.tone, e.status = toneUnknown, "recovered"
		e.what = fmt.Sprintf("a writer stopped without sealing the records from %d on", r.Recovery.From)
	case r.Decision == provenance.Denied:
		e.tone, e.status = toneDenied, "DENIED"
		e.why = s.prose(rule(r))
	case r.Kind == provenance.KindIntent:
		e.tone, e.status = toneUnknown, "outcome unknown"
	case changesLabel(r):
		name, _ := strictjson.StringMember(r.Args, "label")
		e.tone, e.status, e.what = toneUnknown, "labelled", "label "+text(name)
		e.why = s.prose(strings.TrimPrefix(r.Reason, strconv.Quote(name)+", "))
		if r.Tool == flow.NoteCleared {
			e.status, e.why = "cleared", "by the host"
		}
	case r.Kind == provenance.KindCall || r.Kind == provenance.KindResult:
		s.finish(e, r)
	default:
		e.tone, e.status = toneNote, "note"
	}
	return e
}

// rule returns why r was denied, less what is shown beside that already.
func rule(r *provenance.Record) string {
	if len(r.Effects) == 1 {
		return strings.TrimPrefix(r.Reason, fmt.Sprintf("%s %q: ", r.Effects[0].Name, r.Effects[0].Target))
	}
	return strings.TrimPrefix(r.Reason, strings.TrimPrefix(r.Tool, capability.Reserved)+": ")
}

// finish adds to e how it ended.
func (s Style) finish(e *entry, r *provenance.Record) {
	o := cmp.Or(r.Outcome, new(provenance.Outcome))
	e.tone, e.status = toneOK, "ok"
	e.why = s.prose(o.Error)
	if o.Exit != nil && *o.Exit != 0 {
		e.tone, e.status = toneFailed, fmt.Sprint("exit ", *o.Exit)
		if o.Error == fmt.Sprint("exit status ", *o.Exit) {
			e.why = ""
		}
	} else if o.Error != "" {
		e.tone, e.status = toneFailed, "failed"
	}
	var more []string
	if o.Duration >= 100*time.Millisecond {
		more = append(more, o.Duration.Round(100*time.Millisecond).String())
	}
	if len(o.Changed) > 0 {
		more = append(more, "changed "+list(o.Changed, s.path))
	}
	e.more = strings.Join(more, "; ")
	if r.State == provenance.Recovered {
		e.state = r.State
	}
}

func (s Style) what(r *provenance.Record) string {
	name := shortName(r.Tool)
	if command := s.command(r); command != "" {
		return name + " " + command
	}
	parts := []string{name}
	effects := r.Effects
	if len(effects) > 1 && readsThenChanges(effects[0], effects[1]) {
		effects = effects[1:] // the change says enough
	}
	if len(effects) > 0 {
		parts = append(parts, list(effects, func(e provenance.Effect) string { return s.effect(e, name) }))
	}
	if args := string(r.Args); args != "" && args != "{}" && r.Tool != noteApproval {
		parts = append(parts, text(args))
	}
	if len(r.Withheld) > 0 {
		parts = append(parts, "(withheld: "+list(slices.Sorted(maps.Keys(r.Withheld)), text)+")")
	} else if r.WithheldArgs != nil {
		parts = append(parts, "(arguments withheld)")
	}
	return strings.Join(parts, " ")
}

func readsThenChanges(first, second provenance.Effect) bool {
	return first.Name == "fs.read" && changesFile(second) && first.Target == second.Target
}

// command returns a command line, if r is the start of one. The program is the
// one that ran, whatever the arguments call it.
func (s Style) command(r *provenance.Record) string {
	if r.Tool != "exec" || len(r.Effects) == 0 || r.Effects[0].Name != "exec" {
		return ""
	}
	args, _ := strictjson.Object(r.Args)
	words, _ := strictjson.Strings(args["args"])
	if len(words) == 0 {
		return ""
	}
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " '\"") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	line := strings.TrimSpace(s.path(r.Effects[0].Target) + " " + text(strings.Join(words[1:], " ")))
	if dir, _ := strictjson.String(args["dir"]); dir != "" && s.path(dir) != "." {
		line += " (in " + s.path(dir) + ")"
	}
	return line
}

// effect names the kind of effect only where the call's own name does not.
func (s Style) effect(e provenance.Effect, call string) string {
	target := s.path(e.Target)
	if e.Method != "" {
		target = text(e.Method) + " " + target
	}
	if e.Name == "secret" {
		target += " to " + text(e.Host)
	}
	if e.Name == call || e.Name == "fs.read" && strings.HasPrefix(call, "fs.") {
		return target
	}
	return text(strings.TrimPrefix(e.Name, "fs.")) + " " + target
}

func (s Style) base() string { return strings.TrimSuffix(disk.ToToken(s.Workspace), "/") }

func (s Style) path(p string) string {
	if rest, ok := strings.CutPrefix(p, s.base()); ok && s.base() != "" {
		if rest == "" || rest == "/" {
			return "."
		}
		if rest[0] == '/' {
			return text(rest[1:])
		}
	}
	return text(p)
}

// prose shortens the quoted paths in a message.
func (s Style) prose(message string) string {
	if s.base() != "" {
		base := `"` + s.base() + "/"
		message = strings.ReplaceAll(strings.ReplaceAll(message, base+`"`, `"."`), base, `"`)
	}
	return text(message)
}

// grant sums up what a link allows. It leaves out exceptions and constraints,
// so the link allows no more than it says.
func (s Style) grant(l *delegation.Link) string {
	effects := l.Scope.Effects()
	var parts []string
	add := func(verb string, items []string) {
		if len(items) > 0 {
			parts = append(parts, verb+" "+list(items, s.path))
		}
	}
	writes := effects.Write.Roots()
	add("read", slices.DeleteFunc(effects.Read.Roots(), func(p string) bool { return slices.Contains(writes, p) }))
	add("write", writes)
	if effects.AnyProgram {
		effects.Programs = []string{"any program"}
	}
	add("run", effects.Programs)
	add("reach", effects.Net)
	add("see", effects.Env)
	add("connect to", effects.Sockets)
	add("publish", effects.Publish)
	add("send", slices.Sorted(maps.Keys(effects.Secrets)))
	isReserved := func(name string) bool { return strings.HasPrefix(name, capability.Reserved) }
	add("call", slices.DeleteFunc(l.Scope.Names(), isReserved))
	rules, _ := l.Scope.Flow()
	if len(rules) > 0 {
		parts = append(parts, "less after "+list(rules, func(r capability.FlowRule) string { return text(r.Name) }))
	}
	return cmp.Or(strings.Join(parts, "; "), "no effects")
}

func list[T any](items []T, show func(T) string) string {
	var parts []string
	for _, item := range items[:min(len(items), maxListed)] {
		parts = append(parts, show(item))
	}
	if len(items) > maxListed {
		parts = append(parts, fmt.Sprint("and ", len(items)-maxListed, " more"))
	}
	return strings.Join(parts, ", ")
}

// text escapes s, and keeps both ends of a long one.
func text(s string) string {
	if len(s) <= maxShown {
		return printable.Text(s)
	}
	head, tail := maxShown*2/3, len(s)-maxShown/3
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(s[head]); i++ {
		head--
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(s[tail]); i++ {
		tail++
	}
	return printable.Text(s[:head]) + "…" + printable.Text(s[tail:])
}

func shortName(tool string) string { return text(strings.TrimPrefix(tool, capability.Reserved)) }

func shortID(id string) string { return printable.Text(id[:min(len(id), 8)]) }
