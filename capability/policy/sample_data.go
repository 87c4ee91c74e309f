package policy

import (
	"encoding/json"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
)

// A sampler guesses values for the constraints of a token that has this identity.
type sampler struct{ id capability.Identity }

// maxNested bounds the samples of one object or array, which multiply with its depth.
const maxNested = 256

// values returns samples for each of the constraints, and then some of each JSON type.
func (s sampler) values(constraints ...capability.Constraint) []json.RawMessage {
	var all []json.RawMessage
	for _, c := range constraints {
		all = append(all, s.of(formOf(c))...)
	}
	return append(all, plainSamples...)
}

var plainSamples = slices.Concat(
	encodeEach("example", "other"), encodeEach(0, 1), encodeEach(true), encodeEach([]string{}))

func (s sampler) of(f form) []json.RawMessage {
	all := slices.Concat(f.Values, f.Excluded, f.arrays(), encodeEach(f.numbers()...), encodeEach(f.texts()...))
	switch f.Type {
	case "exact":
		return append(all, f.Value)
	case "writlet:claim":
		return encodeEach(s.id.Claim(f.Claim))
	case "writlet:regex":
		tree, _ := syntax.Parse(f.Regex, syntax.Perl) // it came from a constraint
		return encodeEach(regexSamples(tree)...)
	case "writlet:length":
		return lengthSamples(f.Min, f.Max)
	case "writlet:fields":
		return s.objects(f.Fields)
	case "writlet:links":
		return append(s.of(*f.Constraint), encodeEach("https://example.com/", "https://other.example/")...)
	case "writlet:each":
		for _, element := range s.nested(*f.Constraint) {
			all = append(all, encodeEach([]json.RawMessage{element})...)
		}
	}
	for _, domain := range f.Domains {
		all = append(all, encodeEach("someone@"+domain)...)
	}
	for _, clause := range f.Constraints {
		all = append(all, s.of(clause)...)
	}
	return all
}

func (s sampler) nested(f form) []json.RawMessage {
	all := s.of(f)
	return slices.Concat(all[:min(len(all), maxNested)], plainSamples)
}

// objects returns one that may pass, and others that differ from it in one member.
func (s sampler) objects(fields map[string]form) []json.RawMessage {
	names := without(slices.Sorted(maps.Keys(fields)), []string{"*"})
	first := arguments{}
	samples := map[string][]json.RawMessage{}
	for _, name := range names {
		samples[name] = s.nested(fields[name])
		c, _ := capability.ParseConstraint(fields[name].text) // it came from a constraint
		if value := s.firstAllowed(c, samples[name], nil); value != nil && !c.IsOptional() {
			first[name] = value
		}
	}
	all := []json.RawMessage{first.encode(), first.with("other", plainSamples[0]).encode()}
	for _, name := range names {
		for _, value := range append(samples[name], nil) {
			if len(all) < maxNested {
				all = append(all, first.with(name, value).encode())
			}
		}
	}
	return all
}

// firstAllowed returns one of the values that the constraint allows, or nil.
func (s sampler) firstAllowed(
	c capability.Constraint, values []json.RawMessage, method json.RawMessage,
) json.RawMessage {
	// c came from a scope, and s has its claims.
	one, _ := capability.NewScope(map[string]capability.Args{"tool": {"value": c, "*": capability.Anything()}})
	one, _ = one.Bind(s.id)
	for _, value := range values {
		if passes(one, "tool", arguments{"value": value}.with("method", method)) {
			return value
		}
	}
	return nil
}

func lengthSamples(bounds ...*float64) []json.RawMessage {
	const longest = 4096 // for someone to read
	texts := []string{""}
	for _, bound := range bounds {
		if bound != nil && *bound <= longest {
			n := int(*bound)
			texts = append(texts, strings.Repeat("x", n), strings.Repeat("x", n+1), strings.Repeat("x", max(0, n-1)))
		}
	}
	return encodeEach(texts...)
}

// regexSamples returns a short text that may match, and some that differ from it in one part.
func regexSamples(tree *syntax.Regexp) []string {
	const most = 32
	all := []string{""}
	switch tree.Op {
	case syntax.OpLiteral:
		all = []string{string(tree.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		all = []string{"x"}
	case syntax.OpCharClass:
		for pair := range slices.Chunk(tree.Rune, 2) {
			all = append(all, string(min(max(pair[0], '!'), pair[1])), string(pair[1]))
		}
		all = all[min(1, len(tree.Rune)):]
	case syntax.OpCapture, syntax.OpAlternate:
		all = nil
		for _, sub := range tree.Sub {
			all = append(all, regexSamples(sub)...)
		}
	case syntax.OpConcat:
		for _, sub := range tree.Sub {
			first, ends := all[0], regexSamples(sub)
			for i := range all {
				all[i] += ends[0]
			}
			for _, end := range ends[1:] {
				all = append(all, first+end)
			}
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		all = nil
		for _, once := range regexSamples(tree.Sub[0]) {
			all = append(all, strings.Repeat(once, max(1, tree.Min)), strings.Repeat(once, max(tree.Min+2, tree.Max)))
		}
		all = append(all, "")
	}
	return all[:min(len(all), most)]
}
