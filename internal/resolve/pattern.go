package resolve

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

// A glob is a pattern that starts at one folder, which is in a token's form.
type glob struct {
	dir   string
	names []string
}

// Split splits a pattern, leaving out the parts that change nothing.
func Split(pattern string) []string {
	return slices.DeleteFunc(strings.Split(pattern, "/"), func(name string) bool { return name == "" || name == "." })
}

// literally returns the glob that matches one absolute path of the host.
func literally(file string) glob {
	return glob{"/", Split(pathglob.Escape(disk.ToToken(file)))}
}

// Literal returns the one name that a part of a pattern matches, if it is so.
func Literal(pattern string) (string, bool) {
	var name []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			i++
		case strings.IndexByte(`*?[\`, c) >= 0:
			return "", false
		}
		name = append(name, pattern[i])
	}
	return string(name), true
}

// IsAnyDepth reports whether a pattern matches in every folder, as in gitignore.
func IsAnyDepth(pattern string) bool {
	names := Split(pattern)
	return !filepath.IsAbs(pattern) && !strings.HasPrefix(pattern, "/") && !inHome(pattern) &&
		len(names) > 0 && names[0] != ".." && (len(names) == 1 || names[0] == "**")
}

// CheckPattern returns the fault in a pattern of deny or readonly, if it has one.
func CheckPattern(pattern string) error {
	if err := checkPath(pattern); err != nil {
		return err
	}
	if strings.HasPrefix(pattern, "!") {
		return fmt.Errorf(`%.120q: negation is not supported; write \! for a name that starts with "!"`, pattern)
	}
	// These compile, but would match nothing of what their author meant.
	if strings.TrimSpace(pattern) != pattern {
		return fmt.Errorf(`%.120q begins or ends with a space; remove it, or write "[ ]"`, pattern)
	}
	if before, after, _ := strings.Cut(pattern, "{"); strings.Contains(after, ",") && !strings.HasSuffix(before, `\`) {
		return fmt.Errorf(`%.120q: braces are not expanded; list each pattern, or write \{ for a brace`, pattern)
	}
	if windowsSeparator().MatchString(strings.ReplaceAll(pattern, `\\`, "")) {
		return fmt.Errorf(`%.120q: a backslash escapes the next character; separate folders with "/"`, pattern)
	}
	names := slices.DeleteFunc(Split(pattern), func(name string) bool { return name == ".." })
	if len(names) == 0 {
		return nil
	}
	_, err := pathglob.Compile("/" + strings.Join(names, "/"))
	return err
}

var windowsSeparator = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\[\pL\pN._]`) })

// Exceptions returns what one pattern of deny or readonly stands for: itself, if
// it is of any depth, and the places that it names or that its symlinks lead to.
func (r *Resolver) Exceptions(
	pattern string, origin capability.Origin,
) (anywhere, placed []capability.Exception, err error) {
	if IsAnyDepth(pattern) {
		e := capability.Exception{Base: "/", Pattern: Clean(pattern), Origin: origin}
		if excepts(e, disk.ToToken(r.Workspace), true) {
			e = r.liftedFromWorkspace(e) // "build" is not about a project that is kept under /build
		}
		for _, a := range r.aliases(glob{disk.ToToken(r.Workspace), Split(pattern)}) {
			placed = append(placed, r.exception(a.glob, origin))
		}
		anywhere = []capability.Exception{e}
	} else {
		globs, err := r.meanings(pattern)
		if err != nil {
			return nil, nil, err
		}
		for _, g := range globs {
			placed = append(placed, r.placed(g, origin)...)
		}
	}
	_, err = capability.NewPathSet(nil, slices.Concat(anywhere, placed)...)
	return anywhere, placed, err
}

// meanings returns what a pattern that names a place may mean. A leading slash
// is the root to a path and the workspace to gitignore, so it means both.
func (r *Resolver) meanings(pattern string) ([]glob, error) {
	inWorkspace := glob{disk.ToToken(r.Workspace), Split(pattern)}
	switch {
	case inHome(pattern):
		home, err := r.Absolute("~")
		return []glob{{disk.ToToken(home), Split(pattern[1:])}}, err
	case filepath.VolumeName(pattern) != "":
		return []glob{{"/", Split(pattern)}}, nil
	case !strings.HasPrefix(pattern, "/"):
		return []glob{inWorkspace}, nil
	}
	absolute := glob{"/", Split(pattern)}
	if _, inside := Beneath(inWorkspace.dir, absolute.anchored().dir); inside {
		return []glob{absolute}, nil
	}
	return []glob{absolute, inWorkspace}, nil
}

// Anchor returns the deepest path at or beneath which lies all that e matches.
func Anchor(e capability.Exception) string {
	if !strings.Contains(e.Pattern, "/") {
		return e.Base
	}
	return glob{e.Base, Split(e.Pattern)}.anchored().dir
}

// anchored moves the names that are not patterns into the folder.
func (g glob) anchored() glob {
	for len(g.names) > 0 {
		name, ok := Literal(g.names[0])
		if !ok {
			break
		}
		g = glob{path.Join(g.dir, name), g.names[1:]}
	}
	return g
}

// from writes g as a pattern for a base that it lies beneath.
func (g glob) from(base string) (string, bool) {
	g = g.anchored()
	rel, ok := Beneath(base, g.dir)
	names := append(Split(pathglob.Escape(rel)), g.names...)
	if base == "/" || len(names) == 1 || len(names) > 1 && names[0] == "**" {
		return "/" + strings.Join(names, "/"), ok && len(names) > 0
	}
	return strings.Join(names, "/"), ok && len(names) > 0
}

// Beneath returns p as seen from base, if it is base or lies under it.
func Beneath(base, p string) (string, bool) {
	rest, ok := strings.CutPrefix(p+"/", strings.TrimSuffix(base, "/")+"/")
	return strings.Trim(rest, "/"), ok
}

func (r *Resolver) exception(g glob, origin capability.Origin) capability.Exception {
	for _, base := range []string{disk.ToToken(r.Workspace), "/"} {
		if pattern, ok := g.from(base); ok {
			return capability.Exception{Base: base, Pattern: pattern, Origin: origin}
		}
	}
	return capability.Exception{Base: "/", Pattern: "*", Origin: origin} // g is the root
}

// placed returns exceptions for g, and for where its symlinks lead.
func (r *Resolver) placed(g glob, origin capability.Origin) []capability.Exception {
	all := []capability.Exception{r.exception(g, origin)}
	for _, a := range r.aliases(g) {
		all = append(all, r.exception(a.glob, origin))
	}
	return all
}

// excepts reports whether e takes out a path. It does, if it is malformed.
func excepts(e capability.Exception, p string, isDir bool) bool {
	set, err := capability.NewPathSet([]string{"/"}, e)
	return err != nil || !set.Contains(p, isDir)
}

// liftedFromWorkspace lifts e from the workspace and its git folder, where it
// matches them or a folder above. It still applies to what is in them.
func (r *Resolver) liftedFromWorkspace(e capability.Exception) capability.Exception {
	for _, dir := range []string{r.Workspace, r.externalGit} {
		if pattern, ok := literally(dir).from(e.Base); ok {
			e.Unless = append(slices.Clip(e.Unless), pattern)
		}
	}
	return e
}

// Clean returns a pattern in its clean spelling.
func Clean(pattern string) string {
	text := strings.Join(Split(pattern), "/")
	if strings.HasPrefix(text, "!") {
		return `\` + text
	}
	return text
}
