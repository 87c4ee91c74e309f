package policy

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

func isPlain(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }
func isEmpty(n *yaml.Node) bool { return isPlain(n) && n.Value == "" }
func isAny(n *yaml.Node) bool   { return n.Kind == yaml.ScalarNode && n.Value == "any" }

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isEmpty(n):
		return "nothing"
	}
	return fmt.Sprintf("%.60q", n.Value)
}

func (r *reader) mark(section string, n *yaml.Node) {
	r.marks = append(r.marks, mark{item{section, n.Value}, n.Line, n.Column})
}

// pairs yields the keys and values of a mapping, until there is an error. A key
// with nothing after it counts as an empty mapping.
func (r *reader) pairs(n *yaml.Node, section string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n.Kind != yaml.MappingNode && !isEmpty(n) {
			r.fail(n, "expected keys and values %s, not %s", where(section), describe(n))
		}
		seen := map[string]int{}
		for i := 0; i+1 < len(n.Content) && r.err == nil; i += 2 {
			key := n.Content[i]
			if key.Kind != yaml.ScalarNode || isEmpty(key) {
				r.fail(key, "expected a key, not %s", describe(key))
			} else if line, repeated := seen[key.Value]; repeated {
				r.fail(key, "the key %.60q is repeated; join it with the one on line %d", key.Value, line)
			}
			seen[key.Value] = key.Line
			if r.mark(section, key); r.err != nil || !yield(key, n.Content[i+1]) {
				return
			}
		}
	}
}

// fields is pairs for a mapping that has a fixed set of keys.
func (r *reader) fields(n *yaml.Node, section string, keys keySet) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for key, value := range r.pairs(n, section) {
			if !slices.Contains(keys.names, key.Value) {
				r.fail(key, "unknown key %.60q %s; %s", key.Value, where(section), keys.hint(key.Value))
				return
			}
			if !yield(key.Value, value) {
				return
			}
		}
	}
}

func where(section string) string {
	if section == "" {
		return "at the top level"
	}
	return fmt.Sprintf("under %.80q", section)
}

// elements returns those of a list, or the one value that stands for a list.
func elements(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// texts reads a list of strings. It is never nil.
func (r *reader) texts(n *yaml.Node, section string) []string {
	list := []string{}
	switch {
	case isEmpty(n):
		return list
	case isPlain(n) && n.Value == "~":
		r.fail(n, `a bare ~ means nothing in YAML; write "~" for the home folder, or [] for an empty list`)
	}
	for _, element := range elements(n) {
		list = append(list, r.text(element))
		r.mark(section, element)
	}
	return list
}

// text reads a string as it was written, so that 1.10 and no are names too.
func (r *reader) text(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode && len(n.Content) > 0:
		r.fail(n, `expected text, not the key %s; check the indentation, or put quotes around a value that holds ":"`,
			describe(n.Content[0]))
	case n.Kind != yaml.ScalarNode || isEmpty(n):
		r.fail(n, "expected text, not %s", describe(n))
	case isPlain(n) && strings.EqualFold(n.Value, "null"):
		r.fail(n, "expected text, not null; write [] for an empty list, or put quotes around the name")
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && strings.ContainsAny(n.Value, " \n"):
		r.fail(n, "a block of text is not a list; write [a, b], or start each line with a dash")
	case isPlain(n) && strings.ContainsAny(n.Value, ",;"):
		r.fail(n, "%s might be one value or several; write [a, b] for a list, or put quotes around it", describe(n))
	case isPlain(n) && strings.HasPrefix(n.Value, "-"):
		r.fail(n, "%s might be a list's item; put a space after the dash, or quotes around it", describe(n))
	}
	r.checkPlain(n)
	return n.Value
}

// checkPlain refuses unquoted text that does not look like what it is.
func (r *reader) checkPlain(n *yaml.Node) {
	if !isPlain(n) || n.Value == "" {
		return
	}
	first, _ := utf8.DecodeRuneInString(n.Value)
	hidden := strings.IndexFunc(n.Value, func(c rune) bool { return !unicode.IsPrint(c) })
	switch {
	case hidden >= 0:
		r.fail(n, "%s holds a hidden character; remove it, or put quotes around the value", describe(n))
	case strings.ContainsRune("“”„‘’«", first):
		r.fail(n, "%s has typographic quotes; use straight ones", describe(n))
	case strings.Contains(n.Value, " ") && r.spansLines(n):
		r.fail(n, "%s runs over several lines; check the indentation, commas and dashes", describe(n))
	}
}

// spansLines reports whether YAML made a plain value by joining lines.
func (r *reader) spansLines(n *yaml.Node) bool {
	if n.Line > len(r.lines) {
		return true
	}
	line := r.lines[n.Line-1]
	line = line[min(n.Column-1, len(line)):]
	written := string(line[:min(len(n.Anchor)+len("& ")+len(n.Value), len(line))])
	return !strings.Contains(written, n.Value)
}

func (r *reader) flag(n *yaml.Node) bool {
	value, ok := booleans[n.Value]
	if !ok {
		r.fail(n, "expected true or false, not %s", describe(n))
	}
	return value
}

// The spellings on which all versions of YAML agree.
var booleans = map[string]bool{"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false}

// quantity reads a scalar with one of the functions for units.
func quantity[T any](r *reader, n *yaml.Node, parse func(string) (T, error)) T {
	value, err := parse(n.Value)
	if err != nil {
		r.fail(n, "%w, not %s", err, describe(n))
	}
	return value
}
