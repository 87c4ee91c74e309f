package policy

import (
	"io/fs"
	"os"
	"path"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// An alias is another way to reach what a glob matches. Decisions are made on
// real paths, so an exception that named only a link would hold nothing back.
type alias struct {
	glob         // where a link leads, and the rest of the pattern
	link  string // the link, spelt as the glob reaches it
	isDir bool   // whether it leads to a folder
}

// aliases follows g through the file system, where "**" stands for no folders.
func (r *resolver) aliases(g glob) []alias {
	w := aliasWalk{resolver: r, seen: map[aliasStep]bool{}}
	w.walk(g, g.dir)
	return w.found
}

type aliasWalk struct {
	*resolver
	seen  map[aliasStep]bool // links may form circles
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
		at, err := w.view.Resolve(disk.FromToken(path.Join(g.dir, name)))
		if err != nil {
			continue // a link that cannot be followed leads to nothing
		}
		next := glob{disk.ToToken(at.Path), rest}
		// A name such as "[id]" is covered as it stands, as well as taken for a pattern.
		if _, isLiteral := literal(first); len(at.Symlinks) > 0 || !isLiteral && name == first {
			w.found = append(w.found, alias{next, path.Join(spelt, name), at.IsDir()})
		}
		if at.IsDir() {
			w.walk(next, path.Join(spelt, name))
		}
	}
}

// candidates returns the names in a folder that match the first part of g, and
// that may be links or lead to some.
func (r *resolver) candidates(g glob) []string {
	var names []string
	if name, ok := literal(g.names[0]); ok {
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
	list, ok := r.listings[g.dir]
	if !ok {
		list, _ = os.ReadDir(disk.FromToken(g.dir)) // most are absent
		r.listings[g.dir] = list
	}
	for _, entry := range list {
		if entry.Name() == g.names[0] {
			names = append(names, entry.Name())
		} else if entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 || entry.IsDir() && len(g.names) > 1 {
			if !unmatched.Contains("/"+entry.Name(), true) {
				names = append(names, entry.Name())
			}
		}
	}
	return distinct(names)
}
