// Package pathglob matches slash-separated paths against gitignore-style
// patterns, in time proportional to the path times the pattern.
package pathglob

import (
	"errors"
	"fmt"
	"math/bits"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	maxSegments = 62 // the matcher's states fit one word
	maxLength   = 4096
	anyDepth    = "**"
)

// A Glob is a compiled pattern. One with no inner or leading slash matches a
// name at any depth; one with a trailing slash matches only folders.
type Glob struct {
	segments []segment
	dirOnly  bool
}

type segment struct {
	text    string
	literal bool
}

// Compile reads a pattern made of names, "*", "?", "[...]" and "**".
func Compile(pattern string) (Glob, error) {
	g, err := compile(pattern)
	if err != nil {
		return Glob{}, fmt.Errorf("pattern %.80q: %w", pattern, err)
	}
	return g, nil
}

func compile(pattern string) (Glob, error) {
	if len(pattern) > maxLength || !utf8.ValidString(pattern) {
		return Glob{}, fmt.Errorf("must be at most %d bytes of UTF-8", maxLength)
	}
	if strings.HasPrefix(pattern, "!") {
		return Glob{}, errors.New(`negation is not supported; write \! for a name that starts with "!"`)
	}
	pattern, dirOnly := strings.CutSuffix(pattern, "/")
	parts := strings.Count(strings.TrimPrefix(pattern, "/"), "/") + 1
	if parts > maxSegments {
		return Glob{}, fmt.Errorf("has more than %d parts", maxSegments)
	}
	g := Glob{segments: make([]segment, 0, max(parts, 2)), dirOnly: dirOnly}
	if !strings.Contains(pattern, "/") {
		g.segments = append(g.segments, segment{text: anyDepth})
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		s, err := compileSegment(name)
		if err != nil {
			return Glob{}, err
		}
		g.segments = append(g.segments, s)
	}
	if last := &g.segments[len(g.segments)-1]; last.text == anyDepth {
		last.text = "*" // a match already takes in all that is beneath it
	}
	return g, nil
}

func compileSegment(name string) (segment, error) {
	switch {
	case name == "" || name == "." || name == "..":
		return segment{}, errors.New(`has an empty, "." or ".." part`)
	case !strings.ContainsAny(name, special):
		return segment{name, true}, nil
	case strings.Contains(name, "[:") && namedClass.MatchString(name):
		return segment{}, errors.New(`a class such as [:digit:] is not supported; write a range such as [0-9]`)
	}
	name = caretClasses(name)
	if _, err := path.Match(name, ""); err != nil {
		return segment{}, errors.New(`has an unclosed "[" or a stray backslash`)
	}
	if hasBackwardRange(name) {
		return segment{}, errors.New(`has a range that runs backwards, and so matches nothing`)
	}
	return segment{text: name}, nil
}

// hasBackwardRange takes a name that path.Match accepts, in which a bare "-" in a
// class always makes a range.
func hasBackwardRange(name string) bool {
	var last rune
	var escaped, inClass, inRange bool
	for _, r := range name {
		switch {
		case !escaped && r == '\\':
			escaped = true
		case !escaped && inClass && r == '-':
			inRange = true
		case inRange && r < last:
			return true
		default:
			if !escaped && (r == '[' || r == ']') {
				inClass = r == '['
			}
			last = r
			escaped, inRange = false, false
		}
	}
	return false
}

// namedClass finds what git reads as a class, and path.Match as other text.
var namedClass = regexp.MustCompile(`(^|[^\\])\[[^]]*\[:[a-z]+:]`)

// caretClasses rewrites git's "[!a]" as the "[^a]" that path.Match knows.
func caretClasses(name string) string {
	b := []byte(name)
	for i, inClass := 0, false; i < len(b); i++ {
		switch {
		case b[i] == '\\':
			i++
		case b[i] == ']':
			inClass = false
		case b[i] == '[' && !inClass:
			inClass = true
			if i+1 < len(b) && b[i+1] == '!' {
				b[i+1] = '^'
			}
		}
	}
	return string(b)
}

const special = `*?[\`

// Escape returns a pattern that matches the names in p and no others.
func Escape(p string) string {
	var b strings.Builder
	for i, r := range p {
		if strings.ContainsRune(special, r) || i == 0 && r == '!' {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}

// Match walks rel, a clean relative path or "" for the base itself. It returns
// the number of names in the longest leading part of rel that g matches, 0 if
// there is none, and whether g could match something beneath rel.
func (g Glob) Match(rel string, isDir bool) (depth int, beneath bool) {
	done := uint64(1) << len(g.segments)
	states := g.skipAnyDepth(1)
	for n := 1; rel != "" && states != 0; n++ {
		var name string
		name, rel, _ = strings.Cut(rel, "/")
		states = g.step(states, name)
		if states&done != 0 && (!g.dirOnly || isDir || rel != "") {
			depth = n
		}
		states &^= done
	}
	return depth, states != 0
}

// step consumes one name. Bit i of states means that i segments have matched.
func (g Glob) step(states uint64, name string) (next uint64) {
	for ; states != 0; states &= states - 1 {
		i := bits.TrailingZeros64(states)
		switch s := g.segments[i]; {
		case s.text == anyDepth:
			next |= 1 << i
		case s.matches(name):
			next |= 1 << (i + 1)
		}
	}
	return g.skipAnyDepth(next)
}

func (g Glob) skipAnyDepth(states uint64) uint64 {
	for i, s := range g.segments {
		if s.text == anyDepth && states&(1<<i) != 0 {
			states |= 1 << (i + 1)
		}
	}
	return states
}

func (s segment) matches(name string) bool {
	if s.literal {
		return s.text == name
	}
	ok, _ := path.Match(s.text, name) // Compile refused bad patterns
	return ok
}

// A Prefilter is a Bloom filter of how the names in a path begin. It rules out most
// of a token's patterns with one comparison each, and never one that matches.
type Prefilter uint64

// PrefilterOf summarises p.
func PrefilterOf(p string) Prefilter {
	var s Prefilter
	for i := range len(p) - 2 {
		if p[i] != '/' {
			continue
		}
		if p[i+1]|p[i+2] >= utf8.RuneSelf {
			return ^Prefilter(0) // might fold to anything
		}
		s |= prefixBit(p[i+1], p[i+2])
	}
	return s
}

// Needs returns what the Prefilter of any absolute path that g matches must hold.
func (g Glob) Needs() Prefilter {
	var s Prefilter
	for _, seg := range g.segments {
		if t := seg.text; len(t) >= 2 && t[0]|t[1] < utf8.RuneSelf && !strings.ContainsAny(t[:2], special) {
			s |= prefixBit(t[0], t[1])
		}
	}
	return s
}

func prefixBit(first, second byte) Prefilter {
	const lower = 'a' - 'A'
	if first == '.' { // most patterns are for such names, and few paths have one
		return 1 << (32 + (second|lower)%32)
	}
	return 1 << ((uint(first|lower)*29 + uint(second|lower)) % 32)
}
