package capability

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"sync"

	"github.com/writlet/writlet/internal/recent"
)

// A regex is in RE2's syntax, and matches a whole string.
type regex struct {
	source string
	size   int // about the number of its instructions
}

// maxRegex bounds the work of parsing one, which comes before its size is known.
const maxRegex = 1024

func newRegex(source string) (regex, error) {
	compiled, err := compile(source)
	return regex{source, compiled.size}, err
}

func (r regex) allows(v value) bool {
	compiled, err := compile(r.source)
	if err != nil || !v.isText() {
		return false
	}
	// Anchors are not pasted round the source, where "\Q" could make text of them.
	match := compiled.FindStringIndex(v.text)
	return match != nil && match[0] == 0 && match[1] == len(v.text)
}

// subsumes does not try to tell whether one regex is within another.
func (r regex) subsumes(child rule) bool {
	if c, ok := child.(regex); ok {
		return c == r
	}
	return narrows(r, child)
}

type compiledRegex struct {
	*regexp.Regexp
	size int
}

// regexes are kept apart from their rules, so that each token of a policy does
// not compile them again, and a cached link does not keep them alive.
var regexes = struct {
	sync.Mutex
	recent.Map[string, compiledRegex]
}{Map: recent.Map[string, compiledRegex]{Limit: 16 * maxCost}}

func compile(source string) (compiledRegex, error) {
	regexes.Lock()
	compiled, ok := regexes.Get(source)
	regexes.Unlock()
	if ok {
		return compiled, nil
	}
	if len(source) > maxRegex {
		return compiledRegex{}, fmt.Errorf("a regex is at most %d bytes", maxRegex)
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return compiledRegex{}, fmt.Errorf("not a regex in RE2's syntax: %s: %.64q", fault.Code, fault.Expr)
	} else if err != nil {
		return compiledRegex{}, err
	}
	if compiled.size = regexSize(tree); compiled.size > maxCost {
		return compiledRegex{}, errCost
	}
	if compiled.Regexp, err = regexp.Compile(source); err != nil {
		return compiledRegex{}, err
	}
	compiled.Longest()
	regexes.Lock()
	defer regexes.Unlock()
	const overhead = 32 // of even the smallest
	regexes.Put(source, compiled, overhead+compiled.size)
	return compiled, nil
}

// regexSize cannot overflow, since the parser caps nested repeats at 1,000 in all.
func regexSize(tree *syntax.Regexp) int {
	size := 1
	switch tree.Op {
	case syntax.OpLiteral:
		size = len(tree.Rune)
	case syntax.OpCharClass:
		size += len(tree.Rune) / 256 // one such as \pL is a large table
	}
	for _, sub := range tree.Sub {
		size += regexSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}
