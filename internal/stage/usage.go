package stage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// A bill is the net change that one task made, under any of its tokens. Its nodes have no mode.
type bill struct {
	deleted map[node]int
	written []write
}

// A write is content that a task left at a path.
type write struct {
	node
	task, path string
	onto       node // what it replaced, unless that counts as deleted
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

// usages returns what each task pays, given the name of each author's. A task pays for its own net
// change even where another wrote over that, or any touch by its parent would lift its budget.
func usages(tasks []string, entries []*entry, transfers []transfer) map[string]delegation.Usage {
	bills, arrivals := billsOf(tasks, entries)
	for _, t := range transfers {
		t.charge(bills, tasks)
	}
	gone := goneFrom(entries)
	for _, w := range waiveMoves(bills, tasks, maps.Clone(gone)) {
		// A move takes a file from the host all the same if it is onto one, unless that moved on in turn.
		for gone[w.onto] > 0 && len(arrivals[w.onto]) > 0 {
			n := w.onto
			w, arrivals[n] = arrivals[n][0], arrivals[n][1:]
		}
		if gone[w.onto] > 0 {
			bills[w.task].deleted[w.onto]++
		}
	}
	all := map[string]delegation.Usage{}
	for task, b := range bills {
		all[task] = delegation.Usage{}
		for _, count := range b.deleted {
			all[task][capability.FilesDeleted] += int64(count)
		}
		for _, n := range b.written {
			all[task][capability.BytesWritten] += n.Size
		}
	}
	return all
}

// charge moves a deletion to the bill of the task that made it.
func (t transfer) charge(bills map[string]*bill, tasks []string) {
	mover, deleter := bills[t.mover], bills[tasks[t.author]]
	use(mover.deleted, t.old)
	deleter.deleted[t.old]++
	if !t.displaced.hasContent() {
		return
	}
	mover.written = slices.DeleteFunc(mover.written, func(w write) bool { return w.path == t.path && w.node == t.old })
	// The file that was there is the mover's to pay for, unless another had deleted it first.
	hadDeleted := func(p part) bool { return p.Deleted && tasks[p.Author] == tasks[t.author] }
	isOthers := func(p part) bool { return p.Deleted && p.Wrote.Kind == Absent }
	if slices.ContainsFunc(t.earlier, hadDeleted) || !use(deleter.deleted, t.displaced) {
		return
	}
	if !slices.ContainsFunc(t.earlier, isOthers) {
		mover.deleted[t.displaced]++
	}
}

// billsOf also returns the writes that the tree is left with, by their content.
func billsOf(tasks []string, entries []*entry) (bills map[string]*bill, arrivals map[node][]write) {
	bills, arrivals = map[string]*bill{}, map[node][]write{}
	for _, task := range tasks {
		bills[task] = &bill{deleted: map[node]int{}}
	}
	for _, e := range entries {
		old := contentOf(e.Before)
		known := []node{old} // to leave one of these is only to change a mode
		parts, onto := e.netParts(tasks), old
		if slices.ContainsFunc(parts, e.isDeletedBy) {
			onto = node{}
		}
		for _, p := range parts {
			b, left := bills[tasks[p.Author]], p.content()
			if e.isDeletedBy(p) {
				b.deleted[old]++
			}
			if left.Kind != Absent && !p.Leads && !slices.Contains(known, left) {
				w := write{left, tasks[p.Author], e.path(), onto}
				b.written, known = append(b.written, w), append(known, left)
				if left == contentOf(e.After) {
					arrivals[left] = append(arrivals[left], w)
				}
			}
			if !p.OnlyMode || left.Kind != Absent {
				onto = left
			}
		}
	}
	return bills, arrivals
}

// isDeletedBy reports whether a task's net part takes a file from the host.
func (e *entry) isDeletedBy(p part) bool {
	return p.Deleted && removes(e.Before, p.content()) && e.Before.Kind != Folder
}

// goneFrom counts the host's files that are no longer at their paths, by their content.
func goneFrom(entries []*entry) map[node]int {
	gone := map[node]int{}
	for _, e := range entries {
		if old := contentOf(e.Before); old.hasContent() && old != contentOf(e.After) {
			gone[old]++
		}
	}
	return gone
}

// waiveMoves makes a file that only moved free, as the file tools do. That is one whose content is
// written to one path and gone from another. It moves once, however many tasks it passed through.
// The result has the writes for which a deletion was waived.
func waiveMoves(bills map[string]*bill, tasks []string, gone map[node]int) (moved []write) {
	// Tasks go in order, since a receipt holds only for the same usage. Their own moves come first.
	for _, task := range tasks {
		b := bills[task]
		// Of several copies, one that replaced nothing is taken for the move.
		slices.SortStableFunc(b.written, func(x, y write) int { return cmp.Compare(x.onto.Kind, y.onto.Kind) })
		b.written = slices.DeleteFunc(b.written, func(w write) bool {
			if gone[w.node] == 0 || !use(b.deleted, w.node) {
				return false
			}
			gone[w.node]--
			moved = append(moved, w)
			return true
		})
	}
	for _, task := range tasks {
		b := bills[task]
		b.written = slices.DeleteFunc(b.written, func(w write) bool {
			if !use(gone, w.node) {
				return false
			}
			hasDeleted := func(other string) bool { return bills[other].deleted[w.node] > 0 }
			if i := slices.IndexFunc(tasks, hasDeleted); i >= 0 {
				bills[tasks[i]].deleted[w.node]--
				moved = append(moved, w)
			}
			return true
		})
	}
	return moved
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
