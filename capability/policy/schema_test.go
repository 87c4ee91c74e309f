package policy

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/toolchain"
)

func loadSchema(t *testing.T) *jsonschema.Schema {
	var s jsonschema.Schema
	if err := json.Unmarshal(Schema(), &s); err != nil {
		t.Fatal(err)
	}
	return &s
}

func TestSchemaHasTheReadersNames(t *testing.T) {
	s := loadSchema(t)
	keys := func(s *jsonschema.Schema) []string { return slices.Collect(maps.Keys(s.Properties)) }
	values := func(prefix string, s *jsonschema.Schema) (all []string) {
		for _, v := range s.Enum {
			all = append(all, prefix+v.(string))
		}
		return all
	}
	top, constraint := s.Properties, s.Definitions["constraint"].AnyOf[1]
	for _, pair := range [][2][]string{
		{keys(s), topKeys.names},
		{keys(top["files"]), filesKeys.names},
		{keys(top["exec"]), execKeys.names},
		{keys(top["net"]), netKeys.names},
		{keys(top["limits"]), limitsKeys.names},
		{keys(top["secrets"].AdditionalProperties), secretKeys.names},
		{keys(s.Definitions["tool"].AnyOf[1]), toolKeys.names},
		{keys(constraint), ruleKeys.names},
		{keys(constraint.Properties["range"]), rangeKeys.names},
		{keys(constraint.Properties["length"]), lengthKeys.names},
		{values("", top["exec"].Properties["toolchains"].AnyOf[1]), toolchain.Names()},
		{values("", top["ask"].AnyOf[1].AnyOf[0]), effectNames},
		{values("writlet:", top["builtins"].PropertyNames), builtin.Names()},
	} {
		if !slices.Equal(distinct(pair[0]), distinct(pair[1])) {
			t.Errorf("policy.schema.json has %q, and the reader %q", distinct(pair[0]), distinct(pair[1]))
		}
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	resolved, err := loadSchema(t).Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]),
		"", "files:", "files: {read: 1.10, deny: }", "ttl: 6 days 24h", "limits: {bytes_sent: 1.5 GiB, calls: '3'}",
		"ask: secret:A",
		"builtins: {bash: false, fetch: any}",
		"tools: {t: {args: {a: {all: [{range: {min: 1}}, any], optional: true}, '*': any}}}",
		"tools: {t: {args: {a: {fields: {b: {each: {email: a.example}}, c: {claim: subject, optional: true}}}}}}",
		"tools: {t: {args: {a: {all: [{regex: a+}, {length: {max: 9}}]}, b: {fields: any}}}}",
		"tools: {t: {args: {a: {length: 9}}}}", "tools: {t: {args: {a: {each: [any]}}}}",
		"tools: {t: {args: {a: {fields: [b]}}}}", "tools: {t: {args: {a: {regex: [a]}}}}",
		"version: 2", "ttl: 8", "file: {}", "files: {read: {a: b}}", "exec: {toolchains: [java]}",
		"secrets: {A: value}", "tools: {t: true}",
		"tools: {t: {args: {a: b}}}", "tools: {t: {args: {a: {}}}}", "tools: {t: {ask: maybe}}",
		"builtins: {shell: false}", "limits: {calls: -1}", "ask: bash",
	} {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		_, read := Parse("p.yaml", []byte(text))
		if valid := resolved.Validate(value); (valid == nil) != (read == nil) {
			t.Errorf("%s: the schema says %v, and the reader %v", text, valid, read)
		}
	}
}
