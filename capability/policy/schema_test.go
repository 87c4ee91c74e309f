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
		{keys(s.Definitions["rate"].AnyOf[1]), rateKeys.names},
		{keys(s.Definitions["total"]), sumKeys.names},
		{keys(s.Definitions["condition"]), askKeys.names},
		{keys(top["flow"].AdditionalProperties), labelKeys.names},
		{keys(top["flow"].AdditionalProperties.Properties["then"]), thenKeys.names},
		{append(keys(s.Definitions["source"]), "except"), fromKeys.names},
		{keys(s.Definitions["voucher"]), voucherKeys.names},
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
		"tools: {t: {max_calls: {max: 1, per: 1m, by: subject}}}", "tools: {t: {max_calls: [3, {max: 1, per: 1m}]}}",
		"tools: {t: {max_calls: {per: 1m}}}", "tools: {t: {max_calls: []}}", "tools: {t: {max_calls: {max: 1.5}}}",
		"tools: {t: {max_calls: {max: 1, per: 60}}}", "tools: {t: {max_calls: {max: 2, ask_above: 1}}}",
		"tools: {t: {max_calls: {max: 1, by: [a]}}}", "tools: {t: {max_calls: {max: 1, by: 'a b'}}}",
		"tools: {t: {sum: {a: {max: 0.5, per: 1d, by: tenant, ask_above: 0.1}, b: [{max: 1}, {max: 2}]}}}",
		"tools: {t: {sum: {}}}", "tools: {t: {sum: {a: 5}}}", "tools: {t: {sum: {a: []}}}", "tools: {t: {sum: [a]}}",
		"tools: {t: {sum: {a: {max: -1}}}}", "tools: {t: {sum: {a: {max: '1'}}}}",
		"tools: {t: {sum: {a: {max: 1e13}}}}", "tools: {t: {sum: {a: {max: 1, ask_above: 0}}}}",
		"tools: {t: {ask: {unless: {a: {range: {max: 1}}}}}}", "tools: {t: {ask: [{unless: {a: any}}]}}",
		"tools: {t: {ask: {}}}", "tools: {t: {ask: []}}", "tools: {t: {ask: [true]}}",
		"tools: {t: {ask: {unless: {}}}}", "tools: {t: {ask: {unless: any}}}", "tools: {t: {ask: {unless: {a: 5}}}}",
		"flow:", "flow: {a: {from: {net: any}, then: }}", "flow: {a: {from: {except: {}}, then: {}, else: deny}}",
		"flow: {a: {from: {net: any}}}", "flow: {a: {from: {}, then: {}}}", "flow: {a: {from: any, then: {}}}",
		"flow: {a b: {from: {net: any}, then: {}}}", "flow: {a: {from: {net: any}, then: {}, else: allow}}",
		"flow: {a: {from: {except: {tools: t}, net: any}, then: {}}}", "flow: {a: {from: {net: any}, then: {ttl: 1h}}}",
		"flow: {a: {from: {files: [a/]}, then: {files: {write: b/}, exec: {programs: any}, builtins: {bash: false}}}}",
		"flow: {a: {from: {net: any}, then: {files: {read: b}}}}",
		"flow: {a: {from: {net: any}, then: {exec: {env: A}}}}",
		"flow: {a: {from: {net: any}, then: {tools: {t: {max_calls: 1}}}}}",
		"flow: {a: {from: {net: any}, then: {tools: {u: any, t: {args: {a: {links: {vouched: k}}}}}}}}",
		"vouch: {k: {tool: t, path: $.a}}", "vouch: {k: [{tool: t, path: $.a}]}", "vouch: {k: {tool: t}}",
		"vouch: {k: {tool: t, path: a}}", "vouch: {k: t}", "tools: {t: {args: {a: {vouched: [k]}}}}",
		"tools: {t: {args: {a: {vouched: a b}}}}", "tools: {t: {args: {a: {links: k}}}}",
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
