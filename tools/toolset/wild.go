package toolset

import (
	"regexp"
	"slices"
	"strings"
)

// A wildPath is a pattern of an ignore file, as git reads it: by bytes, with the classes of POSIX.
// A token's patterns are of a stricter kind, and refuse much that such files hold.
// It has an element for each name, which is nil for "**".
type wildPath []wildName

// A wildName has an element for each byte, which is nil for "*".
type wildName []*byteSet

type byteSet [256 / 8]byte

func (s *byteSet) has(b byte) bool { return s[b/8]&(1<<(b%8)) != 0 }

func (s *byteSet) add(from, to byte) *byteSet {
	for b := int(from); b <= int(to); b++ {
		s[b/8] |= 1 << (b % 8)
	}
	return s
}

// parseWild reports false for a pattern that is malformed, and so matches nothing.
func parseWild(text string) (p wildPath, ok bool) {
	name := wildName{}
	endName := func() {
		if len(name) > 1 && !slices.ContainsFunc(name, func(s *byteSet) bool { return s != nil }) {
			name = nil
		}
		p, name = append(p, name), wildName{}
	}
	for text != "" {
		c, rest, escaped := nextByte(text)
		switch {
		case c == '\\' && !escaped:
			return nil, false
		case c == '/':
			endName()
		case c == '*' && !escaped:
			name = append(name, nil)
		case c == '?' && !escaped:
			name = append(name, new(byteSet).add(0, 255))
		case c == '[' && !escaped:
			var set *byteSet
			if set, rest = parseClass(rest); set == nil {
				return nil, false
			}
			name = append(name, set)
		default:
			name = append(name, new(byteSet).add(c, c))
		}
		text = rest
	}
	endName()
	if p[len(p)-1] == nil {
		p = append(p, wildName{nil}) // a last "**" is all that is in a folder, and not the folder
	}
	return p, true
}

// nextByte gives a backslash that escapes nothing as itself, not escaped.
func nextByte(text string) (c byte, rest string, escaped bool) {
	if text[0] == '\\' && len(text) > 1 {
		return text[1], text[2:], true
	}
	return text[0], text[1:], false
}

// parseClass reads what follows a "[". It returns nil if that is malformed.
func parseClass(text string) (set *byteSet, rest string) {
	set = new(byteSet)
	negated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if negated {
		text = text[1:]
	}
	for first := true; first || !strings.HasPrefix(text, "]"); first = false {
		item, after, closed := strings.Cut(text, "]")
		if !closed {
			return nil, ""
		}
		if len(item) > 2 && strings.HasPrefix(item, "[:") && strings.HasSuffix(item, ":") {
			if !set.addNamed(item[2 : len(item)-1]) {
				return nil, ""
			}
			text = after
			continue
		}
		var from, to byte
		from, text, _ = nextByte(text)
		set.add(from, from)
		if len(text) > 1 && text[0] == '-' && text[1] != ']' {
			to, text, _ = nextByte(text[1:])
			set.add(from, to)
		}
	}
	if negated {
		for i := range set {
			set[i] = ^set[i]
		}
	}
	return set, text[1:]
}

// addNamed adds a class such as "digit", and reports whether there is one of that name.
func (s *byteSet) addNamed(name string) bool {
	const classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit"
	if !slices.Contains(strings.Fields(classes), name) {
		return false
	}
	class := regexp.MustCompile("[[:" + name + ":]]")
	for b := range byte(128) {
		if class.Match([]byte{b}) {
			s.add(b, b)
		}
	}
	return true
}

func (p wildPath) matches(names []string) bool {
	return matchWild(len(p), len(names),
		func(i int) bool { return p[i] == nil }, func(i, j int) bool { return p[i].matches(names[j]) })
}

func (p wildName) matches(name string) bool {
	return matchWild(len(p), len(name),
		func(i int) bool { return p[i] == nil }, func(i, j int) bool { return p[i].has(name[j]) })
}

// matchWild matches a pattern of m elements against n items. A star takes any number of items, and any
// other element one that fits. Only the last star is ever tried again, so it takes at most m*n steps.
func matchWild(m, n int, isStar func(i int) bool, fits func(i, j int) bool) bool {
	i, star, taken := 0, -1, 0
	for j := 0; j < n; {
		switch {
		case i < m && isStar(i):
			star, taken = i, j
			i++
		case i < m && fits(i, j):
			i++
			j++
		case star < 0:
			return false
		default:
			taken++
			i, j = star+1, taken
		}
	}
	for i < m && isStar(i) {
		i++
	}
	return i == m
}
