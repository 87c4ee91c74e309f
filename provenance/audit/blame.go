package audit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// The most inputs that a change keeps, and that WriteBlame shows.
const (
	maxInputs   = 200
	inputsShown = 20
)

const applyLabel = "staged.apply"

// A Change is an allowed call that changed a file, or set out to, or an undo of such calls.
type Change struct {
	// Undoes is set for an undo, whose Call is a note and which has no tokens. It has the id of
	// each call, followed by " since TIME" if only its later changes were taken back.
	Undoes []string `json:"undoes,omitempty"`
	// Call is the intent, and Result nil if the outcome is unknown.
	Call   provenance.Record  `json:"call"`
	Result *provenance.Record `json:"result"`
	// Tokens runs from the root down to the one that made the call.
	Tokens []Task `json:"tokens"`
	// Inputs are what those tokens had taken in by then, latest first, each once.
	// More says that there were earlier ones.
	Inputs []Input `json:"inputs"`
	More   bool    `json:"more_inputs"`

	path string // that was asked about
}

// A Task is a link, and what its signer said that it was for.
type Task struct {
	ID      string `json:"id"`
	Purpose string `json:"purpose"`
}

// An Input is something that an agent was given, and that might have steered it.
type Input struct {
	Index int64     `json:"index"` // of its record
	Time  time.Time `json:"time"`
	Token string    `json:"token"`
	// Verb is "read", "listed", "searched", "fetched", "ran" or "called". What a
	// command read is not in the log.
	Verb   string `json:"verb"`
	Target string `json:"target"`
	Digest string `json:"digest,omitempty"` // of a file's content, if it was read whole
}

// Blame returns the last n changes, latest first, to the file at an absolute
// path or to any in the folder there. It checks no signature.
//
// A command is blamed for all that changed in its reach while it ran, which may
// be another process's doing. What was done outside Writlet is not in the log.
// A staged change counts once it is applied.
func Blame(ctx context.Context, dir, path string, n int) ([]Change, error) {
	return BlameArchived(ctx, dir, "", path, n)
}

// BlameArchived is [Blame] for changes whose records may have been moved to the folder archive.
func BlameArchived(ctx context.Context, dir, archive, path string, n int) ([]Change, error) {
	if n < 1 {
		return nil, errors.New("the number of changes must be at least 1")
	}
	records := provenance.Read(ctx, dir, provenance.Filter{Archive: archive})
	changes, err := lastChanges(records, disk.ToToken(path), n)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	if err := traceTokens(records, changes); err != nil {
		return nil, err
	}
	if err := gatherInputs(records, changes); err != nil {
		return nil, err
	}
	found := make([]Change, len(changes))
	for i, c := range changes {
		c.path = disk.ToToken(path)
		c.Inputs = c.inputs.Values()
		slices.SortFunc(c.Inputs, func(a, b Input) int {
			return cmp.Or(cmp.Compare(b.Index, a.Index), cmp.Compare(a.Target, b.Target))
		})
		c.More = len(c.Inputs) > maxInputs || c.inputs.Forgot()
		c.Inputs = c.Inputs[:min(len(c.Inputs), maxInputs)]
		found[len(changes)-1-i] = c.Change
	}
	return found, nil
}

// logRecords reads the log afresh each time that it is ranged over.
type logRecords = iter.Seq2[provenance.Record, error]

type change struct {
	Change
	// readers are its tokens, and those that they took the place of.
	readers map[string]bool
	inputs  recent.Map[string, Input]
}

// A suspect is a call whose result has yet to be read.
type suspect struct {
	*change
	isStaged bool
	// undos were logged while it ran, as when a command goes over its budget.
	undos []*change
}

func lastChanges(records logRecords, path string, n int) (changes []*change, err error) {
	intents := recent.Map[string, *suspect]{Limit: 4096}
	// Undo keeps 5,000 calls. It knows an apply by one author's intent, which may not be the one that
	// has path, so all of them go by their arguments, which name the stage.
	altered := recent.Map[string, bool]{Limit: 8192}
	stages := recent.Map[string, string]{Limit: 8192}
	nameOf := func(id string) string {
		stage, _ := stages.Get(id)
		return cmp.Or(stage, id)
	}
	applying := 0 // applies that may yet be refused, and so leave room for earlier changes
	keep := func(c *change) {
		if c.Undoes == nil {
			altered.Put(nameOf(c.Call.ID), true, 1)
		}
		changes = append(changes, c)
		changes = changes[max(0, len(changes)-applying-n):]
	}
	err = each(records, func(r *provenance.Record) error {
		c, known := intents.Get(r.Cause)
		switch {
		case r.Kind == provenance.KindIntent:
			c = &suspect{change: &change{Change: Change{Call: *r}}}
			c.isStaged = isStagedCall(r)
			intents.Put(r.ID, c, 1)
			if r.Tool == applyLabel {
				stages.Put(r.ID, string(r.Args), 1)
			}
			if !c.isStaged && alters(r, path) {
				if r.Tool == applyLabel {
					applying++
				}
				keep(c.change)
			}
		case r.Kind == provenance.KindResult && known:
			intents.Remove(r.Cause)
			c.Result = r
			if c.Call.Tool == applyLabel && alters(&c.Call, path) {
				applying--
				changes = slices.DeleteFunc(changes, func(o *change) bool { return o == c.change && isRefusedApply(r) })
			}
			if !c.isStaged && !alters(&c.Call, path) && alters(r, path) {
				keep(c.change)
				for _, undo := range c.undos {
					keep(undo)
				}
			}
		case r.Kind == provenance.KindResult && !isStagedCall(r) && alters(r, path):
			keep(&change{Change: Change{Call: *r, Result: r}}) // its intent is archived, or was too long ago
		case r.Kind == provenance.KindNote && r.Tool == noteSettled:
			changes = slices.DeleteFunc(changes, func(o *change) bool {
				if o.Result != nil || !reverses(r, &o.Call) {
					return false
				}
				applying--
				return true
			})
		case endsStaged(r):
			if !known {
				c = &suspect{change: new(change)}
				intents.Put(r.Cause, c, 1)
			}
			c.isStaged = true
		case r.Kind == provenance.KindNote:
			undo := &change{Change: Change{Call: *r, Tokens: []Task{}}}
			for _, call := range undoneBy(r) {
				id, _, _ := strings.Cut(call, " ")
				if _, ok := altered.Get(nameOf(id)); ok {
					undo.Undoes = append(undo.Undoes, call)
				} else if running, ok := intents.Get(id); ok && id == call {
					own := Change{Call: *r, Tokens: []Task{}, Undoes: []string{call}}
					running.undos = append(running.undos, &change{Change: own})
				}
			}
			if undo.Undoes != nil {
				keep(undo)
			}
		}
		return nil
	})
	return changes[max(0, len(changes)-n):], err
}

func isStagedCall(r *provenance.Record) bool {
	return strings.HasPrefix(r.Tool, "staged.") && r.Tool != applyLabel
}

// endsStaged reports whether r is a note that its command's changes did not reach the real tree.
func endsStaged(r *provenance.Record) bool {
	return r.Kind == provenance.KindNote && (r.Tool == noteHeld || r.Tool == noteDropped)
}

// isRefusedApply reports whether r is the result of an apply that left the tree as it was.
func isRefusedApply(r *provenance.Record) bool {
	return r.Tool == applyLabel && r.Outcome != nil && r.Outcome.Refunded
}

// reverses reports whether a note says that an apply, which has no result, left the tree as it was.
func reverses(note, intent *provenance.Record) bool {
	id, isUndone := strings.CutSuffix(note.Reason, ": undone")
	stage, _ := strictjson.StringMember(intent.Args, "stage")
	return isUndone && intent.Tool == applyLabel && stage == id
}

// undoneBy returns the calls that a note says were taken back, as [Change].Undoes has them.
func undoneBy(note *provenance.Record) []string {
	calls, isDone := strings.CutPrefix(note.Reason, "undone: ")
	if !isDone || note.Tool != "undo.ended" && note.Tool != "undo.recovered" {
		return nil
	}
	calls, _, _ = strings.Cut(calls, ";")
	return strings.Split(calls, ", ")
}

// alters counts a folder above path only when it is removed or moved, and not
// when it is made.
func alters(r *provenance.Record, path string) bool {
	if r.Outcome != nil && slices.ContainsFunc(r.Outcome.Changed, func(p string) bool { return atOrUnder(path, p) }) {
		return true
	}
	// An apply or a command names each file that it moves, and may delete one beside making a folder.
	moves := hasEffect(r, capability.EffectDelete) && r.Tool != applyLabel && !hasEffect(r, capability.EffectExec)
	return slices.ContainsFunc(r.Effects, func(e provenance.Effect) bool {
		takesAll := e.Dir && (moves || e.Name == "fs.delete")
		return changesFile(e) && (atOrUnder(path, e.Target) || takesAll && atOrUnder(e.Target, path))
	})
}

func changesFile(e provenance.Effect) bool { return e.Name == "fs.write" || e.Name == "fs.delete" }

// upTo passes f the records of the log as far as the last of the changes.
func upTo(records logRecords, changes []*change, f func(*provenance.Record)) error {
	last := slices.MaxFunc(changes, func(a, b *change) int { return cmp.Compare(a.Call.Index, b.Call.Index) })
	for r, err := range records {
		if err != nil || r.Index >= last.Call.Index {
			return err
		}
		f(&r)
	}
	return nil
}

func traceTokens(records logRecords, changes []*change) error {
	replaced := map[string]string{} // by a link's id, that of the one whose place it took
	known := newChains()
	defer known.close()
	err := upTo(records, changes, func(r *provenance.Record) {
		if r.Link != nil {
			known.add(r.Link)
		} else if earlier := r.InPlaceOf(); earlier != "" {
			replaced[r.Token] = earlier
		}
	})
	for _, c := range changes {
		if c.Undoes != nil {
			continue
		}
		c.readers = map[string]bool{}
		c.inputs.Limit = maxInputs
		for _, id := range known.ancestry(c.Call.Token) {
			task := Task{ID: id}
			if token := known.get(id); token.err == nil {
				task.Purpose = token.leaf().Purpose
			}
			c.Tokens = append(c.Tokens, task)
			for ; id != "" && !c.readers[id]; id = replaced[id] {
				c.readers[id] = true
			}
		}
	}
	return cmp.Or(err, known.err)
}

func gatherInputs(records logRecords, changes []*change) error {
	return upTo(records, changes, func(r *provenance.Record) {
		for _, c := range changes {
			if r.Index < c.Call.Index && c.readers[r.Token] && r.ID != c.Call.Cause {
				for _, in := range inputsOf(r) {
					c.inputs.Put(in.Verb+" "+in.Target, in, 1)
				}
			}
		}
	})
}

func inputsOf(r *provenance.Record) (inputs []Input) {
	noted := r.Kind == provenance.KindNote && (r.Tool == noteClosed || r.Tool == noteMatched)
	failedRead := r.Kind == provenance.KindCall && r.Outcome != nil && r.Outcome.Error != ""
	if r.Decision != provenance.Allowed && !noted || failedRead || r.Tool == "fs.stat" || r.Tool == "fs.lstat" {
		return nil
	}
	add := func(verb, target, digest string) {
		inputs = append(inputs, Input{r.Index, r.Time, r.Token, verb, target, digest})
	}
	for _, e := range r.Effects {
		switch {
		case noted && r.Tool == noteMatched:
			add("searched", e.Target, "")
		case e.Name == "fs.read" && e.Dir:
			add("listed", e.Target, "")
		case e.Name == "fs.read":
			add("read", e.Target, e.Digest)
		case e.Name == "net":
			add("fetched", e.Target, "")
		case e.Name == "exec":
			add("ran", cmp.Or(Style{}.command(r), e.Target), "")
		}
	}
	// A built-in tool's inputs are its effects, which have their own records.
	if len(r.Effects) == 0 && !strings.HasPrefix(r.Tool, capability.Reserved) {
		add("called", r.Tool, "")
	}
	return inputs
}

// WriteBlame writes what [Blame] found, for a person.
func WriteBlame(w io.Writer, changes []Change, style Style) error {
	p := &printer{Style: style, out: bufio.NewWriter(w)}
	for i, c := range changes {
		p.day = "" // each change shows its date
		if i > 0 {
			fmt.Fprintln(p.out)
		}
		if c.Undoes != nil {
			fmt.Fprintln(p.out, p.clock(c.Call.Time), "undo")
			fmt.Fprintln(p.out, "  record ", text(c.Call.ID))
			fmt.Fprintln(p.out, "  of     ", list(c.Undoes, text))
			continue
		}
		e := style.describe(&c.Call)
		effects := c.Call.Effects
		if c.Result != nil {
			style.finish(e, c.Result)
			if len(c.Result.Effects) > 0 {
				effects = c.Result.Effects
			}
		}
		fmt.Fprintln(p.out, p.clock(e.time), p.callLine(e))
		fmt.Fprintln(p.out, "  record ", text(e.id))
		var tasks []string
		for _, t := range c.Tokens {
			tasks = append(tasks, strings.TrimSpace(shortID(t.ID)+" "+style.prose(t.Purpose)))
		}
		fmt.Fprintln(p.out, "  by     ", strings.Join(tasks, " → "))
		if before, after := c.digests(effects); before+after != "" {
			fmt.Fprintln(p.out, "  content", shortDigest(before), "→", shortDigest(after))
		}
		p.inputs(c)
	}
	return p.out.Flush()
}

// digests returns those of the file that was asked about. A folder has none if several of its files changed.
func (c Change) digests(effects []provenance.Effect) (before, after string) {
	var file string
	for _, e := range effects {
		if e.Before+e.After == "" || c.path != "" && !atOrUnder(c.path, e.Target) {
			continue
		}
		if file == "" {
			file, before = e.Target, e.Before
		} else if e.Target != file {
			return "", ""
		}
		after = e.After
	}
	return before, after
}

func (p *printer) inputs(c Change) {
	if len(c.Inputs) == 0 {
		fmt.Fprintln(p.out, "  after   nothing that the log records")
		return
	}
	label := "after"
	for _, in := range c.Inputs[:min(len(c.Inputs), inputsShown)] {
		if in.Verb == "ran" {
			in.Target = strings.TrimSuffix(in.Target, " (in "+p.base()+")")
		}
		line := fmt.Sprintf("  %-7s %s %s %s %s",
			label, p.clock(in.Time), shortID(in.Token), text(in.Verb), p.path(in.Target))
		label = ""
		if in.Digest != "" {
			line += " " + p.paint(toneNote, shortDigest(in.Digest))
		}
		fmt.Fprintln(p.out, line)
	}
	if rest := len(c.Inputs) - inputsShown; c.More {
		fmt.Fprintf(p.out, "          and over %d more\n", rest)
	} else if rest > 0 {
		fmt.Fprintf(p.out, "          and %d more\n", rest)
	}
}

func shortDigest(digest string) string {
	return cmp.Or(text(digest[:min(len(digest), len("sha256:")+12)]), "none")
}
