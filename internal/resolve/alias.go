package resolve

import (
	"io/fs"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// An alias is another way to reach what a glob matches. Decisions are made on
// real paths, so an exception that named only a symlink would hold nothing back.
type alias struct {
	glob         // where a symlink leads, and the rest of the pattern
	link  string // the symlink, spelt as the glob reaches it
	isDir bool   // whether it leads to a folder
}

// aliases follows g through the file system, where "**" stands for no folders.
func (r *Resolver) aliases(g glob) []alias {
	w := aliasWalk{Resolver: r, seen: map[aliasStep]bool{}}
	w.walk(g, g.dir)
	return w.found
}

type aliasWalk struct {
	*Resolver
	seen  map[aliasStep]bool // symlinks may form circles
	found []alias
}

type aliasStep struct {
	dir  string
	left int
}

func (w *aliasWalk) walk(g glob, spelt string) {
	step := aliasStep{g.dir, len(g.names)}
	if len(g.names) == 0 || w.seen[step] {
		return
	}
	w.seen[step] = true
	first, rest := g.names[0], g.names[1:]
	if first == "**" {
		w.walk(glob{g.dir, rest}, spelt)
		return
	}
	for _, name := range w.candidates(g) {
		at, err := w.View.Resolve(disk.FromToken(path.Join(g.dir, name)))
		if err != nil {
			continue // a symlink that cannot be followed leads to nothing
		}
		next := glob{disk.ToToken(at.Path), rest}
		// A name such as "[id]" is covered as it stands, as well as taken for a pattern.
		if _, isLiteral := Literal(first); len(at.Symlinks) > 0 || !isLiteral && name == first {
			w.found = append(w.found, alias{next, path.Join(spelt, name), at.IsDir()})
		}
		if at.IsDir() {
			w.walk(next, path.Join(spelt, name))
		}
	}
}

// candidates returns the names in a folder that match the first part of g, and
// that may be symlinks or lead to some.
func (r *Resolver) candidates(g glob) []string {
	var names []string
	if name, ok := Literal(g.names[0]); ok {
		names = append(names, name)
		// Only a name beyond ASCII has other encodings to look for.
		if len(name) == utf8.RuneCountInString(name) {
			return names
		}
	}
	unmatched, err := capability.NewPathSet([]string{"/"}, capability.Exception{Base: "/", Pattern: "/" + g.names[0]})
	if err != nil {
		return nil // the exception made from it is refused
	}
	list, _ := r.List(g.dir) // most are absent
	for _, entry := range list {
		isSymlink := entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0
		mayLeadOn := isSymlink || entry.IsDir() && len(g.names) > 1
		if entry.Name() == g.names[0] || mayLeadOn && !unmatched.Contains("/"+entry.Name(), true) {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
