package stage

import (
	"cmp"
	"maps"
	"slices"
)

// moves follows the host's files through a stage, to tell who deleted each. The table cannot, since
// it has only paths. It is worked out from the manifest's lines. A file is named by its origin,
// the path that it has on the host, and stays the same file when it is written over.
type moves struct {
	origins   map[string]string // by path
	places    map[string]string // the reverse
	deletions map[string]deletion
	deletedAt map[string][]string // origins, by their last path
	contents  map[string]node     // on the host, by origin
	refilled  map[string]int      // who put a new file at a path, having moved the host's away
	arrivals  map[visit]node      // what is there only because its author moved it, as the host has it
}

// A visit is the last change that an author made to a path's content.
type visit struct {
	path   string
	author int
}

// A deletion is of a file of the host's, which was removed or had another of those moved onto it.
type deletion struct {
	author  int
	origin  string
	content node // the last that it had
	// path is what the author removed to that end, and was what that held.
	path string
	was  node
}

// A pathChange gives a path other content.
type pathChange struct {
	*entry
	author    int
	was       node
	origin    string // of was, if that is the host's
	isArrival bool   // of a file of the host's
}

func (n node) isLeaf() bool { return n.Kind != Absent && n.Kind != Folder }

// follow takes in a line, before t does.
func (m *moves) follow(t table, l line, isOneTask func(a, b int) bool) {
	changes := m.changesOf(t, l)
	// Of several copies, one that replaces nothing of the host's is taken for the move.
	slices.SortStableFunc(changes, func(a, b *pathChange) int { return cmp.Compare(a.origin, b.origin) })
	filled := map[node][]*pathChange{}
	for _, c := range changes {
		delete(m.arrivals, visit{c.path(), c.author})
		if !c.After.isLeaf() {
			delete(m.refilled, c.path())
		}
		if n := contentOf(c.After); n.hasContent() {
			filled[n] = append(filled[n], c)
		}
	}
	for _, c := range changes {
		if c.origin != "" && !c.After.isLeaf() {
			m.remove(c, filled)
		}
	}
	for _, c := range changes {
		if c.After.isLeaf() && !c.isArrival {
			m.revive(c, isOneTask)
		}
	}
	// To put a file aside, fill its path and drop it, in any order, is only to write over it.
	for _, c := range changes {
		for _, origin := range []string{c.origin, c.path()} {
			d, isDeleted := m.deletions[origin]
			author, isRefilled := m.refilled[origin]
			if isDeleted && isRefilled && m.origins[origin] == "" && isOneTask(d.author, author) {
				m.put(origin, origin)
			}
		}
	}
}

func (m *moves) changesOf(t table, l line) (changes []*pathChange) {
	if m.origins == nil {
		*m = moves{
			origins: map[string]string{}, places: map[string]string{},
			deletions: map[string]deletion{}, deletedAt: map[string][]string{},
			contents: map[string]node{}, refilled: map[string]int{}, arrivals: map[visit]node{},
		}
	}
	for _, e := range l.Entries {
		name, was := e.path(), e.Before
		if old := t.get(name); old != nil {
			was = old.After
		} else if was.isLeaf() && m.origins[name] == "" {
			m.put(name, name)
			m.contents[name] = contentOf(was)
		}
		if len(e.Parts) > 0 && (contentOf(was) != contentOf(e.After) || e.Before == e.After) {
			author := e.Parts[len(e.Parts)-1].Author
			changes = append(changes, &pathChange{entry: e, author: author, was: was, origin: m.origins[name]})
		}
	}
	return changes
}

// remove follows a file that has left its path to one that was filled with its content, and
// then whatever that displaced. The first that has gone nowhere is deleted.
func (m *moves) remove(first *pathChange, filled map[node][]*pathChange) {
	for c := first; c.origin != ""; {
		n := contentOf(c.was)
		if len(filled[n]) == 0 {
			m.lift(c.origin)
			m.deletions[c.origin] = deletion{first.author, c.origin, n, first.path(), first.was}
			m.deletedAt[c.path()] = append(m.deletedAt[c.path()], c.origin)
			return
		}
		next := filled[n][0]
		filled[n], next.isArrival = filled[n][1:], true
		m.put(c.origin, next.path())
		if n == m.contents[c.origin] {
			m.arrivals[visit{next.path(), next.author}] = n
		}
		c = next
	}
}

// revive takes back a deletion if the path is again as the host has it, or the same task fills it.
func (m *moves) revive(c *pathChange, isOneTask func(a, b int) bool) {
	name := c.path()
	if m.origins[name] != "" {
		return
	}
	if c.Before == c.After {
		m.put(name, name)
		return
	}
	for _, origin := range slices.Backward(m.deletedAt[name]) {
		if d, isDeleted := m.deletions[origin]; isDeleted && isOneTask(d.author, c.author) {
			m.put(origin, name)
			return
		}
	}
	isOwnRemoval := func(p part) bool { return p.Deleted && isOneTask(p.Author, c.author) }
	if slices.ContainsFunc(c.Parts, isOwnRemoval) {
		m.refilled[name] = c.author
	}
}

func (m *moves) put(origin, name string) {
	m.lift(origin)
	delete(m.places, m.origins[name])
	delete(m.deletions, origin)
	m.origins[name], m.places[origin] = origin, name
}

func (m *moves) lift(origin string) {
	delete(m.origins, m.places[origin])
	delete(m.places, origin)
}

// net returns the deletions that stand. A file whose copy is left as a new file has only moved.
func (m *moves) net(t table, entries []*entry) (all []deletion) {
	copies := map[node]int{}
	for _, e := range entries {
		if e.After.hasContent() && m.origins[e.path()] == "" {
			copies[contentOf(e.After)]++
		}
	}
	// They go in order, so that a second try charges the same tasks.
	for _, origin := range slices.Sorted(maps.Keys(m.deletions)) {
		isBack := t.get(origin) == nil && m.origins[origin] == ""
		if d := m.deletions[origin]; !isBack && !use(copies, d.content) {
			all = append(all, d)
		}
	}
	return all
}

// passedThrough reports whether all that p wrote is a file of the host's that it moved to e, and that has left since.
func (m *moves) passedThrough(e *entry, p part) bool {
	n, isArrival := m.arrivals[visit{e.path(), p.Author}]
	return isArrival && n == p.content() && n != contentOf(e.After)
}

// isShown reports whether the table has the deletion among its task's own changes.
func (d deletion) isShown(t table, tasks []string) bool {
	isOwn := func(p part) bool { return p.Deleted && tasks[p.Author] == tasks[d.author] }
	return slices.ContainsFunc([]*entry{t.get(d.path), t.get(d.origin)}, func(e *entry) bool {
		return e != nil && slices.ContainsFunc(e.Parts, isOwn)
	})
}
