package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/tools"
)

// admit begins an op for each author, which is nil if that has nothing to answer for. Even with an error,
// the caller ends them. Every question is put, and no waiting answer is used up while another is lacking.
func (s *Stage) admit(ctx context.Context, entries []*entry) (ops []*tools.Op, err error) {
	ops = make([]*tools.Op, len(s.authors))
	actions := s.actions(entries)
	var answered []int
	for number, action := range actions {
		if len(action.Effects) == 0 {
			continue
		}
		op, refusal := s.beginAs(pending.Sparing(ctx), s.authors[number], action)
		switch d, _ := errors.AsType[*capability.Denial](refusal); {
		case refusal == nil:
			ops[number] = op
		case errors.Is(refusal, pending.ErrSpared):
			answered = append(answered, number)
		case d != nil && d.Code == capability.CodePending:
			err = cmp.Or(err, refusal)
		default:
			return ops, refusal
		}
	}
	for _, number := range answered {
		if err == nil {
			ops[number], err = s.beginAs(ctx, s.authors[number], actions[number])
		}
	}
	return ops, err
}

// beginAs gives each task a receipt of its own, since several can draw on one budget.
func (s *Stage) beginAs(ctx context.Context, author tools.Author, action tools.Action) (*tools.Op, error) {
	return s.store.guard.BeginAs(ctx, author, s.id+"/"+taskOf(author), action)
}

// actions returns each author's. A task's tokens draw on one budget, so the last to act is charged for all.
func (s *Stage) actions(entries []*entry) []tools.Action {
	actions, tasks, payers := make([]tools.Action, len(s.authors)), make([]string, len(s.authors)), map[string]int{}
	for number, author := range s.authors {
		actions[number], tasks[number] = s.actionOf(number, entries), taskOf(author)
	}
	due := usages(tasks, entries, &s.moves)
	for _, d := range s.moves.net(s.table, entries) {
		due[tasks[d.author]][capability.FilesDeleted]++
		if !d.isShown(s.table, tasks) {
			removal := effect(capability.EffectDelete, d.path, d.was)
			removal.Before = d.was.Digest
			actions[d.author].Effects = append(actions[d.author].Effects, removal)
		}
	}
	for number, action := range actions {
		if len(action.Effects) > 0 {
			payers[tasks[number]] = number
		}
	}
	for task, payer := range payers {
		actions[payer].Usage = due[task]
	}
	return actions
}

// changesBy returns what one author did to the path, as the kinds before and after each step.
func (e *entry) changesBy(author int) (steps [][2]Kind) {
	p := e.partOf(author)
	if p.Deleted {
		steps = append(steps, [2]Kind{e.Before.Kind, Absent})
	}
	switch p.Wrote.Kind {
	case Absent:
		return steps
	case e.Before.Kind:
		return append(steps, [2]Kind{e.Before.Kind, p.Wrote.Kind})
	}
	// Whoever took the other kind of file away answers for that.
	return append(steps, [2]Kind{Absent, p.Wrote.Kind})
}

// partOf returns the zero part if the author has none.
func (e *entry) partOf(author int) part {
	for _, p := range e.Parts {
		if p.Author == author {
			return p
		}
	}
	return part{}
}

// actionOf returns all that one author has to answer for, but for its usage.
func (s *Stage) actionOf(author int, entries []*entry) tools.Action {
	action := tools.Action{Label: applyLabel, Args: fmt.Appendf(nil, `{"stage":%q}`, s.id)}
	// No effect has a mode. The usual ones are left out, since replay cannot check an approval that has a state.
	var modes strings.Builder
	action.State = func() (string, error) { return modes.String(), nil }
	for _, e := range entries {
		p := e.partOf(author)
		if p.Deleted {
			deletion := effect(capability.EffectDelete, e.path(), e.Before)
			deletion.Before = e.Before.Digest
			action.Effects = append(action.Effects, deletion)
		}
		if p.Wrote.Kind != Absent && !p.Leads {
			write := effect(capability.EffectWrite, e.path(), p.Wrote)
			write.Before, write.After = e.Before.Digest, p.Wrote.Digest
			action.Effects = append(action.Effects, write)
			if n := p.Wrote; n.Kind == File && n.Mode != 0o644 || n.Kind == Folder && n.Mode != 0o755 {
				fmt.Fprintf(&modes, "%q %o\n", e.path(), n.Mode)
			}
		}
	}
	return action
}

// taskOf names an author's task by the first token that it held. All of those are equally long.
func taskOf(author tools.Author) string {
	length := func(c delegation.Chain) int { return strings.Count(c.String(), "~") }
	first := slices.IndexFunc(author[1:], func(c delegation.Chain) bool { return length(c) == length(author[0]) })
	return author[first+1].String()
}

func (s *Stage) isOneTask(a, b int) bool {
	return a == b || taskOf(s.authors[a]) == taskOf(s.authors[b])
}

func effect(kind capability.Kind, name string, n node) tools.Effect {
	return tools.Effect{Effect: capability.Effect{Kind: kind, Target: name, Dir: n.Kind == Folder}, Size: n.Size}
}
