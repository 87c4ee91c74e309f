package undo

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// A tree is what a sequence of events has shown of the file system: for each name that they
// touched or passed through, where it was before them and where it is after. So an undo deals
// only in net changes, and a folder that moved is one change. It does no I/O.
type tree struct {
	root  *node
	nodes []*node // parents' origins before their children's
	files map[identity]*file
}

// A slot is a name in a folder. The zero slot is nowhere.
type slot struct {
	parent *node
	name   string
}

// A node is a name of a file, followed through renames.
type node struct {
	slot        // zero once it is removed
	origin slot // zero if it was not there before the events
	file   *file
	// made says that the events made the name. A node with neither that nor an origin is foreign:
	// someone else made it meanwhile.
	made bool
	// dropped says that someone else removed it meanwhile.
	dropped bool
	last    string // its path when it was removed

	children map[string]*node
	vacated  map[string]bool // names that were some child's origin

	found state // what is on disk, once a plan has looked
}

// A file is an inode of any type. A folder that was only passed through has none.
type file struct {
	names []*node
	made  bool
	old   state // from before the events
	first int64 // the time of the first of them

	// The events that wrote to it and that set its metadata.
	writes, metas []*event
	// copy is an object with its old content, and link one that is the inode itself.
	copy, link string
	copySize   int64
	wasKept    bool // the moment for a copy has passed

	// What it should be now: the inode id, and unless a call among writers may have changed it
	// since, like known. If it could not be seen, it should be no newer than unseen.
	id      identity
	known   state
	unseen  int64
	writers []*journal
	// disturbed says that someone else changed it between or during the events.
	disturbed bool
}

func (n *node) isPresent() bool  { return n.parent != nil }
func (n *node) isOriginal() bool { return n.origin.parent != nil }
func (n *node) isForeign() bool  { return !n.made && !n.isOriginal() }

// isChanged reports whether the events left a change here.
func (n *node) isChanged() bool {
	if n.made || n.isForeign() {
		return n.isPresent()
	}
	return n.slot != n.origin && !n.dropped || n.file != nil && len(n.file.writes)+len(n.file.metas) > 0
}

// path returns where a node is, or was last.
func (n *node) path() string {
	if !n.isPresent() {
		return n.last
	}
	return n.parent.path() + "/" + n.name
}

// oldPath returns where an original node was.
func (n *node) oldPath() string {
	if !n.isOriginal() {
		return ""
	}
	return n.origin.parent.oldPath() + "/" + n.origin.name
}

// sorted returns a folder's children in the order of their names.
func (n *node) sorted() []*node {
	return slices.SortedFunc(maps.Values(n.children), func(a, b *node) int { return cmp.Compare(a.name, b.name) })
}

// replay returns the tree of some calls' events, given those of other calls that ran meanwhile.
func replay(own, others []*event) *tree {
	t := &tree{root: &node{}, files: map[identity]*file{}}
	byTime := func(a, b *event) int { return cmp.Compare(a.time, b.time) }
	slices.SortStableFunc(own, byTime)
	slices.SortStableFunc(others, byTime)
	for _, e := range own {
		for ; len(others) > 0 && others[0].time < e.time; others = others[1:] {
			t.disturb(others[0])
		}
		t.take(e)
	}
	for _, e := range others {
		t.disturb(e)
	}
	return t
}

func (t *tree) take(e *event) {
	if e.kind == kindSettled || isObservation(e.kind) {
		if n := t.find(e.path); n != nil && n.file != nil {
			t.observe(n.file, e)
		}
		return
	}
	if e.kind == kindCreate {
		f := &file{made: true, old: e.state, first: e.time, writers: []*journal{e.call}}
		t.identify(f, e.state.id)
		t.make(e.path, f)
		return
	}
	n := t.reach(e.path)
	f := t.fileOf(n, e.state)
	f.first = cmp.Or(f.first, e.time)
	switch e.kind {
	case kindLink:
		t.make(e.other, f)
	case kindWrite:
		f.keep(e)
		f.writes = append(f.writes, e)
		f.known, f.unseen = state{}, 0
		if !slices.Contains(f.writers, e.call) {
			f.writers = append(f.writers, e.call)
		}
	case kindMeta:
		f.metas = append(f.metas, e)
		f.known, f.unseen = state{}, 0
	case kindUnlink:
		f.link = e.object()
		n.remove()
	case kindRemove:
		f.keep(e)
		n.remove()
	case kindRename:
		n.last = e.path
		n.detach() // first, so that no journal can put a folder into itself
		n.attach(t.slotOf(e.other))
	}
}

// keep takes the copy of the first event that should have made one.
func (f *file) keep(e *event) {
	if !f.wasKept {
		f.copy, f.copySize, f.wasKept = e.object(), e.state.size, true
	}
}

// fileOf returns the file of a node, which an event found in the state s.
func (t *tree) fileOf(n *node, s state) *file {
	if n.file == nil {
		// Without a time of birth, the number of an inode that has gone may be another's by now.
		f := t.files[s.id]
		if f == nil || s.id.born == 0 && f.link == "" && !slices.ContainsFunc(f.names, (*node).isPresent) {
			f = &file{}
		}
		n.file, f.names = f, append(f.names, n)
	}
	f := n.file
	if !f.old.exists() {
		f.old = s
	}
	if f.old.xattrs == nil {
		f.old.xattrs = s.xattrs
	}
	f.disturbed = f.disturbed || !f.matches(s)
	t.identify(f, s.id)
	return f
}

func (t *tree) identify(f *file, id identity) {
	if id != (identity{}) {
		f.id, t.files[id] = id, f
	}
}

// matches reports whether s is what the events left. An undo of later changes makes
// new inodes, so the inode counts only until the state is known.
func (f *file) matches(s state) bool {
	switch {
	case !s.exists():
		return false
	case f.known.exists():
		return f.known.alike(s)
	case f.unseen != 0:
		return !s.isFile() || min(s.modified, s.changed) <= f.unseen
	}
	return f.id == identity{} || f.id == s.id
}

// observe takes in the state that a file had when a call was done with it.
func (t *tree) observe(f *file, e *event) {
	if e.kind == kindRestored {
		t.identify(f, e.state.id)
		return
	}
	f.writers = slices.DeleteFunc(f.writers, func(j *journal) bool { return j == e.call || e.kind == kindSettled })
	switch e.kind {
	case kindLate:
		f.disturbed = true
		return
	case kindUnseen:
		f.unseen = e.time
		return
	}
	f.disturbed = f.disturbed || !f.matches(e.state)
	t.identify(f, e.state.id)
	if len(f.writers) == 0 {
		f.known = e.state
	}
}

// disturb takes in another call's change. Where a file's state is known, that will show it.
func (t *tree) disturb(e *event) {
	if e.kind == kindSettled || e.kind == kindLink {
		return
	}
	if n := t.find(e.path); n != nil && n.file != nil && !n.file.known.exists() {
		n.file.disturbed = true
	}
}

// find returns the node at a path, or nil if no event has reached it.
func (t *tree) find(name string) *node {
	n := t.root
	for part := range strings.SplitSeq(strings.TrimPrefix(name, "/"), "/") {
		if n = n.children[part]; n == nil {
			return nil
		}
	}
	return n
}

// reach returns the node at a path where an event found something.
func (t *tree) reach(name string) *node {
	n := t.root
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		child := n.children[part]
		if child == nil {
			child = &node{}
			if (n == t.root || n.isOriginal()) && !n.vacated[part] {
				child.origin = slot{n, part}
			}
			child.attach(slot{n, part})
			t.nodes = append(t.nodes, child)
		}
		n = child
	}
	return n
}

func (t *tree) slotOf(name string) slot { return slot{t.reach(path.Dir(name)), path.Base(name)} }

func (t *tree) make(name string, f *file) {
	n := &node{made: true, file: f}
	f.names = append(f.names, n)
	n.attach(t.slotOf(name))
	t.nodes = append(t.nodes, n)
}

// attach puts a node where an event found nothing.
func (n *node) attach(at slot) {
	if other := at.parent.children[at.name]; other != nil {
		other.drop()
	}
	if at.parent.children == nil {
		at.parent.children = map[string]*node{}
	}
	n.slot, at.parent.children[at.name] = at, n
}

func (n *node) detach() {
	if n.slot == n.origin {
		if n.parent.vacated == nil {
			n.parent.vacated = map[string]bool{}
		}
		n.parent.vacated[n.name] = true
	}
	delete(n.parent.children, n.name)
	n.slot = slot{}
}

func (n *node) remove() {
	for _, child := range n.children {
		child.drop()
	}
	n.last = n.path()
	n.detach()
}

// drop forgets a node that turns out to have gone without an event.
func (n *node) drop() {
	for _, child := range n.children {
		child.drop()
	}
	// One that had moved cannot go back, and stays a change so that a plan refuses it.
	n.dropped = n.slot == n.origin
	if n.file != nil {
		n.file.disturbed = true
	}
	n.last = n.path()
	delete(n.parent.children, n.name)
	n.slot = slot{}
}

// changed returns the nodes at which the events left a change.
func (t *tree) changed() []*node {
	return slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return !n.isChanged() })
}

// inode returns a path at which the file itself is still to be had, or "".
func (f *file) inode() string {
	if i := slices.IndexFunc(f.names, (*node).isPresent); i >= 0 {
		return f.names[i].path()
	}
	return f.link
}

// isLost reports whether what an original node held is gone. No device is kept.
func (n *node) isLost() bool {
	f := n.file
	if !n.isOriginal() || f == nil || !f.old.isFile() && !f.old.isDevice() || f.copy != "" {
		return false
	}
	return len(f.writes) > 0 || f.inode() == ""
}

// walk visits all that is beneath n, each folder before what it holds, until visit fails.
func (n *node) walk(visit func(*node) error) error {
	for _, child := range n.sorted() {
		if err := visit(child); err != nil {
			return err
		}
		if err := child.walk(visit); err != nil {
			return err
		}
	}
	return nil
}
