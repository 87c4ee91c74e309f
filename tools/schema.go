package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/strictjson"
)

// Schema returns the JSON Schema of the arguments. It always has "properties", and spells a value
// of any type as {} and not as true: there are clients that refuse every tool if one does otherwise.
func (t *Tool) Schema() json.RawMessage {
	schema, isObject := membersOf(t.spec.Schema)
	if !isObject {
		return bytes.Clone(t.spec.Schema)
	}
	if schema.get("properties") == nil {
		schema = append(schema, member{"properties", anything})
	}
	return spelledOut(schema.json())
}

var anything = json.RawMessage("{}")

func spelledOut(schema json.RawMessage) json.RawMessage {
	if string(schema) == "true" {
		return anything
	}
	keywords, isObject := membersOf(schema)
	if !isObject {
		return schema
	}
	return keywords.mapSubschemas(func(keyword string, sub json.RawMessage) json.RawMessage {
		if keyword == "additionalProperties" && string(sub) == "true" {
			return sub // here every client knows it
		}
		return spelledOut(sub)
	}).json()
}

var vendorName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-]{1,64}$`) })

// Offerable returns [Tool.Err], or else an error if a model's API would refuse the tool's name,
// and with it the whole request. An adapter calls it before it offers the tool.
func (t *Tool) Offerable() error {
	if err := t.Err(); err != nil {
		return err
	}
	if !vendorName().MatchString(t.Name()) {
		return fmt.Errorf(`tool %q: a model's API takes only names of up to 64 ASCII letters, digits, "_" and "-"`,
			t.Name())
	}
	return nil
}

// maxFlat bounds a flat schema, which can double in size with each definition.
const maxFlat = 1 << 20

// FlatSchema is [Tool.Schema] with each "$ref" replaced by what it refers to, for a framework that
// passes on only some of a schema's keywords. Where a definition holds itself, any value is allowed.
func (t *Tool) FlatSchema() (json.RawMessage, error) {
	f := &flattening{root: t.Schema()}
	flat := f.flatten(f.root, []string{"#"})
	if f.err != nil {
		return nil, fmt.Errorf("the schema of %q: %w", t.Name(), f.err)
	}
	return flat, nil
}

type flattening struct {
	root json.RawMessage
	size int
	err  error
}

func (f *flattening) flatten(schema json.RawMessage, within []string) json.RawMessage {
	keywords, isObject := membersOf(schema)
	if !isObject || f.err != nil {
		return schema
	}
	ref, isRef := strictjson.String(strictjson.Value(keywords.get("$ref")))
	keywords = slices.DeleteFunc(keywords, func(m member) bool {
		return m.name == "$ref" || m.name == "$defs" || m.name == "definitions"
	})
	keywords = keywords.mapSubschemas(func(_ string, sub json.RawMessage) json.RawMessage {
		return f.flatten(sub, within)
	})
	if !isRef || slices.Contains(within, ref) {
		return keywords.json()
	}
	target := follow(f.root, ref)
	switch f.size += len(target); {
	case target == nil:
		f.err = fmt.Errorf(`"$ref" %.128q is no pointer to a part of it`, ref)
	case f.size > maxFlat:
		f.err = fmt.Errorf("it is too large: its definitions, put in place, pass the limit of %d MiB", maxFlat>>20)
	}
	referred, _ := membersOf(f.flatten(target, append(within, ref)))
	// What stands beside the reference, such as a description, is the more particular.
	referred = slices.DeleteFunc(referred, func(m member) bool { return keywords.get(m.name) != nil })
	return append(referred, keywords...).json()
}

// follow returns the part of root that a reference such as "#/$defs/a" points to, or nil.
func follow(root json.RawMessage, ref string) json.RawMessage {
	u, err := url.Parse(ref)
	if err != nil || !strings.HasPrefix(ref, "#") || !jsontext.Pointer(u.Fragment).IsValid() {
		return nil
	}
	for token := range jsontext.Pointer(u.Fragment).Tokens() {
		items, _ := strictjson.Array(root)
		if i, err := strconv.Atoi(token); err == nil && 0 <= i && i < len(items) {
			root = json.RawMessage(items[i])
			continue
		}
		object, _ := membersOf(root)
		root = object.get(token)
	}
	return root
}

// mapSubschemas replaces each schema that the keywords hold directly, and leaves data such as "const" alone.
func (ms members) mapSubschemas(replace func(keyword string, sub json.RawMessage) json.RawMessage) members {
	for i, m := range ms {
		switch m.name {
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			if byName, isObject := membersOf(m.value); isObject {
				for j, sub := range byName {
					byName[j].value = replace(m.name, sub.value)
				}
				ms[i].value = byName.json()
			}
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems",
			"unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames":
			list, err := strictjson.Array(m.value)
			if err != nil {
				ms[i].value = replace(m.name, m.value)
				continue
			}
			subs := make([][]byte, len(list))
			for j, sub := range list {
				subs[j] = replace(m.name, json.RawMessage(sub))
			}
			ms[i].value = fmt.Appendf(nil, "[%s]", bytes.Join(subs, []byte(",")))
		}
	}
	return ms
}
