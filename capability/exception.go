package capability

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/pathglob"
)

// An Exception takes paths out of a [PathSet], along with all beneath them.
type Exception struct {
	// Base is the absolute folder in which the patterns apply.
	Base string `json:"base"`
	// Pattern is as in gitignore, without negation or a trailing slash. It
	// ignores letter case and Unicode normalisation, since some file systems do.
	// So does Base.
	Pattern string `json:"pattern"`
	// Unless lifts the exception from what it matches, at or beneath the match
	// of Pattern. It heeds both, and a trailing slash means folders only.
	Unless []string `json:"unless,omitempty"`
	// Yields lifts the exception from an [Effect] that has any of these facts.
	Yields Facts `json:"yields,omitzero"`
	// Origin explains a denial. It changes no decision.
	Origin Origin `json:"origin,omitempty"`
}

// An Origin is where in a policy an [Exception] came from.
type Origin string

// The origins of exceptions.
const (
	FromDeny     Origin = "deny"
	FromReadOnly Origin = "readonly"
	FromDefaults Origin = "default"
)

func (e Exception) String() string {
	kind := "exception"
	switch e.Origin {
	case FromDeny, FromReadOnly:
		kind = string(e.Origin) + " rule"
	case FromDefaults:
		kind = "default protection"
	}
	if e.Base == "/" {
		return fmt.Sprintf("%s %q", kind, e.Pattern)
	}
	return fmt.Sprintf("%s %q in %q", kind, e.Pattern, e.Base)
}

// An exception is an Exception ready for matching.
type exception struct {
	Exception
	bases      pathglob.Folds
	baseDepth  int              // the number of names in Base
	patterns   [2]pathglob.Glob // one for each fold
	foldsAlike bool             // base and pattern are the same in both folds
	needs      pathglob.Prefilter
	unless     []pathglob.Glob
}

func compileException(e Exception) (*exception, error) {
	if !utf8.ValidString(string(e.Origin)) {
		return nil, fmt.Errorf("the origin %.80q is not UTF-8", e.Origin)
	}
	if !isCleanPath(e.Base) || !utf8.ValidString(e.Base) {
		return nil, fmt.Errorf("the base of an exception must be a clean absolute path in UTF-8, not %.80q", e.Base)
	}
	if strings.HasSuffix(e.Pattern, "/") {
		return nil, fmt.Errorf("pattern %.80q: leave out the trailing slash", e.Pattern)
	}
	e.Unless = newValueSet(e.Unless)
	c := &exception{Exception: e, bases: pathglob.FoldsOf(e.Base)}
	c.baseDepth = strings.Count(strings.TrimSuffix(e.Base, "/"), "/")
	patterns := pathglob.FoldsOf(e.Pattern)
	written, err := pathglob.Compile(patterns[0])
	if err != nil {
		return nil, err
	}
	c.patterns = [2]pathglob.Glob{written, written}
	if patterns[1] != patterns[0] {
		// Composing can turn a range round, and a pattern that is sound as written must stay so.
		if composed, err := pathglob.Compile(patterns[1]); err == nil {
			c.patterns[1] = composed
		}
	}
	c.foldsAlike = patterns[0] == patterns[1] && c.bases[0] == c.bases[1]
	c.needs = c.patterns[0].Needs() & c.patterns[1].Needs()
	for _, text := range e.Unless {
		g, err := pathglob.Compile(text)
		if err != nil {
			return nil, err
		}
		c.unless = append(c.unless, g)
	}
	return c, nil
}

// mayMatch is false for most paths that e does not take out.
func (e *exception) mayMatch(path pathglob.Prefilter) bool { return e.needs&^path == 0 }

// A verdict is how an exception stands to one path.
type verdict struct {
	excepted bool // the path itself is taken out
	changes  bool // something beneath it might fare otherwise
}

// judge takes a clean absolute path and its folds. A match in either fold counts.
func (e *exception) judge(path string, folds pathglob.Folds, dir bool) verdict {
	written := e.judgeFold(0, path, folds[0], dir)
	if e.foldsAlike && folds[0] == folds[1] {
		return written
	}
	composed := e.judgeFold(1, path, folds[1], dir)
	if whole := (verdict{excepted: true}); written == whole || composed == whole {
		return whole
	}
	return verdict{
		excepted: written.excepted || composed.excepted,
		changes:  written.changes || composed.changes,
	}
}

func (e *exception) judgeFold(fold int, path, folded string, dir bool) verdict {
	rel, ok := relative(e.bases[fold], folded)
	if !ok {
		_, above := relative(folded, e.bases[fold])
		return verdict{changes: above}
	}
	matched, mayMatch := e.patterns[fold].Match(rel, dir)
	if matched == 0 {
		return verdict{changes: mayMatch}
	}
	// Unless heeds case, so it is matched against the path as it was given.
	rel = path[1:]
	for range e.baseDepth {
		_, rel, _ = strings.Cut(rel, "/")
	}
	mayLift := false
	for _, unless := range e.unless {
		lifted, beneath := unless.Match(rel, dir)
		if lifted >= matched {
			return verdict{changes: mayMatch}
		}
		mayLift = mayLift || beneath
	}
	return verdict{excepted: true, changes: mayLift}
}

// touching returns the exceptions that could take anything out of roots. A folder root
// is judged as a file, since a file of that name would be in the set too.
func touching(exceptions []*exception, roots []string) []*exception {
	if len(exceptions) == 0 {
		return nil // and the many roots of toolchains need no folding
	}
	folded := mapped(roots, func(root string) pathglob.Folds {
		path, _ := splitRoot(root)
		return pathglob.FoldsOf(path)
	})
	return filter(exceptions, func(e *exception) bool {
		for i, root := range roots {
			path, isDir := splitRoot(root)
			if o := e.judge(path, folded[i], false); o.excepted || isDir && o.changes {
				return true
			}
		}
		return false
	})
}

// keptBy reports whether o takes out all that e does.
func (e *exception) keptBy(o *exception) bool {
	// This is asked of every pair in a set, and most pairs share their base.
	return o.Pattern == e.Pattern && o.Base == e.Base && valueSet(o.Unless).within(e.Unless) &&
		o.Yields&^e.Yields == 0
}

func (e *exception) exported() Exception {
	out := e.Exception
	out.Unless = slices.Clone(out.Unless)
	return out
}
