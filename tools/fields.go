package tools

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A jsonField is a field that encoding/json reads and writes.
type jsonField struct {
	reflect.StructField
	name    string
	options []string
	// rank is lower for the field that wins a name: the less deeply embedded, and then the one with a tag.
	rank          int
	behindPointer bool // it is left out if an embedded pointer is nil
}

// jsonFields lists a struct's fields, in order, by the rules in the documentation of [encoding/json.Marshal].
func jsonFields(t reflect.Type) []jsonField {
	all := candidates(t, nil, false)
	var winners []jsonField
	for i, f := range all {
		beats := func(other jsonField) bool { return other.name == f.name && other.rank <= f.rank }
		if !slices.ContainsFunc(all[:i], beats) && !slices.ContainsFunc(all[i+1:], beats) {
			winners = append(winners, f)
		}
	}
	return winners
}

func candidates(t reflect.Type, within []reflect.Type, behindPointer bool) (all []jsonField) {
	if slices.Contains(within, t) {
		return nil
	}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		if strings.ContainsFunc(name, isNotInNames) {
			name = ""
		}
		target := pointee(f.Type)
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		switch {
		case tag == "-" || !f.IsExported() && !embedsStruct:
		case embedsStruct && name == "":
			all = append(all, candidates(target, append(within, t), behindPointer || target != f.Type)...)
		default:
			rank := 2 * len(within)
			if name == "" {
				rank++
			}
			all = append(all, jsonField{f, cmp.Or(name, f.Name), strings.Split(options, ","), rank, behindPointer})
		}
	}
	return all
}

func isNotInNames(r rune) bool {
	isASCIIMark := ' ' <= r && r <= '~' && !strings.ContainsRune("\"'`\\", r)
	return !isASCIIMark && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		return t.Elem()
	}
	return t
}

// isQuoted reports whether the option "string" is given, and applies.
func (f jsonField) isQuoted() bool {
	v := reflect.Zero(pointee(f.Type))
	isScalar := v.CanInt() || v.CanUint() || v.CanFloat() || v.Kind() == reflect.Bool || v.Kind() == reflect.String
	return isScalar && slices.Contains(f.options, "string")
}
