package stage

import "slices"

// moves follows the host's files through a stage. The table forgets a path that a file was moved
// to and then deleted from, which would leave whoever moved it to answer for the deletion.
// It is worked out from the manifest's lines.
type moves struct {
	// origins has, for each path that a file has left or come to, the host's path of what is there, or "".
	origins   map[string]string
	deletions []lateDeletion
}

// A lateDeletion is of a file of the host's that had been moved to another path.
type lateDeletion struct {
	author       int
	origin, path string
	was          node
	earlier      []part // those that the path had
}

// follow takes in a line, before t does. As for a bill, a move is content that leaves one path for another.
func (m *moves) follow(t table, l line) {
	if m.origins == nil {
		m.origins = map[string]string{}
	}
	was := func(e *entry) node {
		if old := t.get(e.path()); old != nil {
			return old.After
		}
		return e.Before
	}
	type departure struct {
		from   *entry
		origin string
	}
	left := map[node][]*departure{}
	var all []*departure
	for _, e := range l.Entries {
		n := was(e)
		if !n.hasContent() || !removes(n, e.After) {
			continue
		}
		origin, isKnown := m.origins[e.path()]
		if !isKnown && e.Before.hasContent() {
			origin = e.path()
		}
		m.origins[e.path()] = ""
		d := &departure{e, origin}
		left[contentOf(n)], all = append(left[contentOf(n)], d), append(all, d)
	}
	for _, e := range l.Entries {
		if n := contentOf(e.After); len(left[n]) > 0 && contentOf(was(e)) != n {
			d := left[n][0]
			m.origins[e.path()], d.origin, left[n] = d.origin, "", left[n][1:]
		}
	}
	for _, d := range all {
		if e := d.from; d.origin != "" && d.origin != e.path() && len(e.Parts) > 0 {
			late := lateDeletion{author: e.Parts[len(e.Parts)-1].Author, origin: d.origin, path: e.path(), was: was(e)}
			if old := t.get(e.path()); old != nil {
				late.earlier = old.Parts
			}
			m.deletions = append(m.deletions, late)
		}
	}
}

// A transfer has one task answer for a deletion that the table shows as another's.
type transfer struct {
	lateDeletion
	mover string // a task
	old   node   // the content that the host has
	// displaced is the host's file at the path, if it has one. The table shows the author as deleting that.
	displaced node
}

func (m *moves) transfers(t table, tasks []string) (all []transfer) {
	for _, d := range m.deletions {
		e := t.get(d.origin)
		if e == nil || d.author < 0 || d.author >= len(tasks) {
			continue
		}
		parts := slices.DeleteFunc(e.netParts(tasks), func(p part) bool { return !e.isDeletedBy(p) })
		isOwn := func(p part) bool { return tasks[p.Author] == tasks[d.author] }
		if len(parts) == 0 || slices.ContainsFunc(parts, isOwn) {
			continue
		}
		next := transfer{lateDeletion: d, mover: tasks[parts[len(parts)-1].Author], old: contentOf(e.Before)}
		if at := t.get(d.path); at != nil && at.Before.hasContent() {
			if !slices.ContainsFunc(at.netParts(tasks), func(p part) bool { return isOwn(p) && at.isDeletedBy(p) }) {
				continue // it has filled the path again, so its net change is a write
			}
			next.displaced = contentOf(at.Before)
		}
		all = append(all, next)
	}
	return all
}
