package toolset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/pathglob"
)

// maxChoices bounds what the braces in a pattern expand to.
const maxChoices = 64

// A filter matches paths from the top of a search. The nil filter matches all.
type filter []pathglob.Glob

// newFilter compiles a glob. A first slash stands for the folder searched.
func newFilter(pattern string) (filter, error) {
	if pattern == "" {
		return nil, nil
	}
	choices := expand(pattern)
	if len(choices) > maxChoices {
		return nil, fmt.Errorf("the pattern's braces give more than %d choices", maxChoices)
	}
	var f filter
	for _, choice := range choices {
		if strings.HasSuffix(choice, "/") {
			choice += "**"
		}
		if strings.HasSuffix(choice, "/**") {
			choice += "/*"
		}
		globs, err := compileReadings(choice)
		if err != nil {
			return nil, err
		}
		if f = append(f, globs...); len(f) > maxChoices*4 {
			return nil, errBrackets
		}
	}
	return f, nil
}

var errBrackets = errors.New(`the pattern has too many "["; put a backslash before each that is meant literally`)

// compileReadings takes the brackets in each name both as a class and as they stand, since web
// frameworks have folders such as "[id]". It fails only if no reading is a glob.
func compileReadings(pattern string) (globs []pathglob.Glob, err error) {
	readings := []string{""}
	for name := range strings.SplitAfterSeq(pattern, "/") {
		for i, before := range readings {
			readings[i] += name
			if strings.Contains(name, "[") && strings.Contains(name, "]") && !strings.Contains(name, `\`) {
				readings = append(readings, before+strings.ReplaceAll(name, "[", `\[`))
			}
		}
		if len(readings) > maxChoices {
			return nil, errBrackets
		}
	}
	for _, reading := range readings {
		glob, fault := pathglob.Compile(reading)
		if fault == nil {
			globs = append(globs, glob)
		}
		err = cmp.Or(err, fault)
	}
	// Taken as it stands, a class such as [[:digit:]] would find nothing in silence.
	if globs == nil || strings.Contains(pattern, "[:") && err != nil {
		return nil, err
	}
	return globs, nil
}

// expand spells out "{a,b}", and stops once it is past maxChoices. Braces with no comma are
// also taken as they stand, since templates have folders such as "{{name}}".
func expand(pattern string) []string {
	var done []string
	for pending := []string{pattern}; len(pending) > 0; {
		p := pending[0]
		pending = pending[1:]
		start, end := innermostBraces(p)
		if end == 0 || len(p) > maxPattern {
			done = append(done, p)
			continue
		}
		choices := strings.Split(p[start+1:end], ",")
		if len(choices) == 1 {
			choices = append(choices, `\{`+choices[0]+`\}`)
		}
		for _, choice := range choices {
			pending = append(pending, p[:start]+choice+p[end+1:])
		}
		if len(done)+len(pending) > maxChoices {
			return append(done, pending...)
		}
	}
	return done
}

// innermostBraces finds the first pair that is not escaped, or returns zeros.
func innermostBraces(p string) (start, end int) {
	start = -1
	for i := 0; i < len(p); i++ {
		switch {
		case p[i] == '\\':
			i++
		case p[i] == '{':
			start = i
		case p[i] == '}' && start >= 0:
			return start, i
		}
	}
	return 0, 0
}

// howRead is for a pattern that no file matched.
func howRead(argument, pattern string) string {
	how := "against each file's name"
	if strings.Contains(pattern, "/") {
		how = "against each file's whole path from the folder searched (begin it with **/ for any depth)"
	}
	return fmt.Sprintf("[%s is one glob, matched %s. Case matters, choices are written {a,b}, "+
		"and a folder's files need a last slash.]\n", argument, how)
}

// admits reports whether a file matches, or whether something in a folder might.
func (f filter) admits(rel string, isDir bool) bool {
	return f == nil || slices.ContainsFunc(f, func(g pathglob.Glob) bool {
		depth, beneath := g.Match(rel, isDir)
		return isDir && beneath || !isDir && depth > strings.Count(rel, "/")
	})
}
