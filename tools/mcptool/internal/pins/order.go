package pins

import (
	"bytes"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
)

// maxDepth is how far into a schema lists are sorted, since each level reads all below it again.
const maxDepth = 32

// Sorted returns d with its schemas' unordered lists in order. Many servers make
// those from hash sets, and so give them in another order at each start.
func (d Definition) Sorted() Definition {
	sorted, err := Define(mapMembers(strictjson.Value(d), func(name string, v strictjson.Value) strictjson.Value {
		if name == "inputSchema" || name == "outputSchema" {
			return sortSchema(v, maxDepth)
		}
		return v
	}))
	if err != nil {
		return d // there is no definition
	}
	return sorted
}

// Same reports whether two definitions differ in nothing but the order of those lists.
func (d Definition) Same(o Definition) bool {
	return bytes.Equal(d, o) || len(d) == len(o) && bytes.Equal(d.Sorted(), o.Sorted())
}

// sortSchema goes only where JSON Schema has a schema, so that data, such as a default, keeps its order.
func sortSchema(schema strictjson.Value, depth int) strictjson.Value {
	if depth == 0 {
		return schema
	}
	inner := func(v strictjson.Value) strictjson.Value { return sortSchema(v, depth-1) }
	return mapMembers(schema, func(keyword string, v strictjson.Value) strictjson.Value {
		switch keyword {
		case "required", "type":
			return sortElements(v)
		case "enum":
			if labelsByPosition(schema) {
				return v
			}
			return sortElements(v)
		case "anyOf", "oneOf", "allOf":
			return sortElements(mapElements(v, inner))
		case "dependentRequired":
			return mapMembers(v, func(_ string, names strictjson.Value) strictjson.Value { return sortElements(names) })
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			return mapMembers(v, func(_ string, each strictjson.Value) strictjson.Value { return inner(each) })
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames",
			"additionalProperties", "unevaluatedProperties", "not", "if", "then", "else":
			return inner(mapElements(v, inner))
		}
		return v
	})
}

// labelsByPosition reports whether a schema has a list that runs beside its enum, such as enumNames.
func labelsByPosition(schema strictjson.Value) bool {
	members, _ := strictjson.Object(schema)
	for keyword := range members {
		if keyword != "enum" && strings.Contains(strings.ToLower(keyword), "enum") {
			return true
		}
	}
	return false
}

// mapMembers returns v as it is unless it is an object.
func mapMembers(v strictjson.Value, f func(string, strictjson.Value) strictjson.Value) strictjson.Value {
	members, err := strictjson.Object(v)
	if err != nil {
		return v
	}
	var all [][]byte
	for name, value := range members {
		quoted, _ := strictjson.Quote(name) // it came from JSON
		all = append(all, slices.Concat([]byte(quoted), []byte(":"), f(name, value)))
	}
	slices.SortFunc(all, bytes.Compare)
	return join("{", all, "}")
}

// mapElements returns v as it is unless it is an array.
func mapElements(v strictjson.Value, f func(strictjson.Value) strictjson.Value) strictjson.Value {
	elements, err := strictjson.Array(v)
	if err != nil {
		return v
	}
	var all [][]byte
	for _, e := range elements {
		all = append(all, f(e))
	}
	return join("[", all, "]")
}

// sortElements orders an array by the text of its elements.
func sortElements(v strictjson.Value) strictjson.Value {
	elements, err := strictjson.Array(v)
	if err != nil {
		return v
	}
	var all [][]byte
	for _, e := range elements {
		canonical, _ := Define(e) // it is a part of one
		all = append(all, canonical)
	}
	slices.SortFunc(all, bytes.Compare)
	return join("[", all, "]")
}

func join(open string, parts [][]byte, end string) strictjson.Value {
	return slices.Concat([]byte(open), bytes.Join(parts, []byte(",")), []byte(end))
}
