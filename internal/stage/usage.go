package stage

import (
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// A bill is the net change that one task made, under any of its tokens. Its nodes have no mode.
type bill struct {
	deleted map[node]int // only to tell its own moves; see [moves] for the charge
	written []node
}

func contentOf(n node) node {
	n.Mode = 0
	return n
}

// content returns what its author last wrote, whoever's file that has since given a mode.
func (p part) content() node {
	if p.OnlyMode {
		return p.Own
	}
	return contentOf(p.Wrote)
}

// usages returns the bytes that each task pays for, given the name of each author's. It pays for its own net
// change even where another wrote over that, or any touch by its parent would lift its budget.
func usages(tasks []string, entries []*entry, m *moves) map[string]delegation.Usage {
	bills := billsOf(tasks, entries, m)
	waiveMoves(bills, tasks, entries)
	all := map[string]delegation.Usage{}
	for task, b := range bills {
		all[task] = delegation.Usage{}
		for _, n := range b.written {
			all[task][capability.BytesWritten] += n.Size
		}
	}
	return all
}

func billsOf(tasks []string, entries []*entry, m *moves) map[string]*bill {
	bills := map[string]*bill{}
	for _, task := range tasks {
		bills[task] = &bill{deleted: map[node]int{}}
	}
	for _, e := range entries {
		old := contentOf(e.Before)
		known := []node{old} // to leave one of these is only to change a mode
		for _, p := range e.netParts(tasks) {
			b, left := bills[tasks[p.Author]], p.content()
			if p.Deleted && removes(old, left) && old.Kind != Folder {
				b.deleted[old]++
			}
			if left.Kind != Absent && !p.Leads && !slices.Contains(known, left) && !m.passedThrough(e, p) {
				b.written, known = append(b.written, left), append(known, left)
			}
		}
	}
	return bills
}

// waiveMoves makes a file that only moved free, as the file tools do. That is one whose content is
// written to one path and gone from another. It moves once, however many tasks it passed through.
func waiveMoves(bills map[string]*bill, tasks []string, entries []*entry) {
	gone := map[node]int{}
	for _, e := range entries {
		if old := contentOf(e.Before); old.hasContent() && old != contentOf(e.After) {
			gone[old]++
		}
	}
	// Tasks go in order, so that a second try charges the same ones. Their own moves come first.
	for _, task := range tasks {
		b := bills[task]
		b.written = slices.DeleteFunc(b.written, func(n node) bool {
			return gone[n] > 0 && use(b.deleted, n) && use(gone, n)
		})
	}
	for _, task := range tasks {
		b := bills[task]
		b.written = slices.DeleteFunc(b.written, func(n node) bool { return use(gone, n) })
	}
}

// use takes one n from counts, if they have one.
func use(counts map[node]int, n node) bool {
	if counts[n] == 0 {
		return false
	}
	counts[n]--
	return true
}

// netParts returns one part for each task, the latest last.
func (e *entry) netParts(tasks []string) (net []part) {
	for _, p := range e.Parts {
		if i := slices.IndexFunc(net, func(o part) bool { return tasks[o.Author] == tasks[p.Author] }); i >= 0 {
			p.Deleted = p.Deleted || net[i].Deleted
			if earlier := net[i].content(); p.OnlyMode && (p.Own.Kind == Absent || earlier == contentOf(p.Wrote)) {
				p.Own = earlier
			}
			net = slices.Delete(net, i, i+1)
		}
		net = append(net, p)
	}
	return net
}
