package policy_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

const full = `version: 1
ttl: 7d
files:
  read: ["."]
  write: [src, tests/]
  edit: docs # one value for a list
  deny: ["*.pem", config/prod]
  readonly: [src/généré]
  unprotect: [.env.test]
exec:
  programs: any
  toolchains: [go, git]
  env: [CI]
  timeout: 10m
net:
  allow: [example.com, "*.example.org", "127.0.0.1:5432", "GET https://api.example.com/v1/"]
secrets:
  API_TOKEN: {hosts: [api.example.com]}
tools:
  send_email:
    args: {to: {one_of: [ops@example.com]}, subject: {exact: 😀}, body: any, cc: {subset: [], optional: true}}
    max_calls: 3
    ask: true
  search: any
  ping: {max_calls: 1}
builtins:
  bash: {max_calls: 50}
  fetch: false
limits: {calls: 500, files_deleted: 20, bytes_written: 100MB, bytes_sent: 1MiB}
ask: [fs.delete]
`

var fullRequest = capability.Request{
	TTL:  7 * 24 * time.Hour,
	Read: []string{"."}, Write: []string{"src", "tests/"}, Edit: []string{"docs"},
	Deny: []string{"*.pem", "config/prod"}, ReadOnly: []string{"src/généré"}, Unprotect: []string{".env.test"},
	AnyProgram: true, Toolchains: []string{"go", "git"}, Env: []string{"CI"},
	Net:     []string{"example.com", "*.example.org", "127.0.0.1:5432", "GET https://api.example.com/v1/"},
	Secrets: map[string][]string{"API_TOKEN": {"api.example.com"}},
	Tools: map[string]capability.Args{
		"send_email": {
			"to": capability.OneOf("ops@example.com"), "subject": capability.Exact("😀"),
			"body": capability.Anything(), "cc": capability.Subset[string]().Optional(),
		},
		"search": nil, "ping": {}, "writlet:bash": nil,
	},
	Without: []string{"writlet:fetch"},
	Limits: capability.Limits{
		Timeout: 10 * time.Minute,
		Ask:     []string{"send_email", "writlet:fs.delete"},
		Budgets: map[capability.Meter]int64{
			capability.Calls: 500, capability.FilesDeleted: 20, capability.BytesWritten: 100e6,
			capability.BytesSent:             1 << 20,
			capability.CallsTo("send_email"): 3, capability.CallsTo("ping"): 1, capability.CallsTo("writlet:bash"): 50,
		},
	},
}

// diff compares requests, keeping nil apart from empty only where that has a meaning.
func diff(want, got capability.Request) string {
	type plain struct {
		Request       capability.Request
		AllToolchains bool
		Open          map[string]bool
	}
	flatten := func(req capability.Request) plain {
		p := plain{req, req.Toolchains == nil, map[string]bool{}}
		p.Request.Limits = req.Limits.Intersect(capability.Limits{}) // sorts Ask
		for name, args := range req.Tools {
			p.Open[name] = args == nil
		}
		return p
	}
	return cmp.Diff(flatten(want), flatten(got), cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(capability.Source{}),
		cmp.Transformer("json", func(c capability.Constraint) string {
			data, err := c.MarshalJSON()
			return fmt.Sprint(string(data), err)
		}))
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryKeyHoweverSaved(t *testing.T) {
	crlf := strings.ReplaceAll(full, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":            full,
		"BOM":              "\ufeff" + full,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(full, "\n", "\r"),
		"UTF-16LE":         inUTF16(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":         inUTF16(binary.BigEndian, "\ufeff"+full),
		"no last newline":  strings.TrimSpace(full),
		"trailing spaces":  strings.ReplaceAll(full, "\n", "  \n"),
		"document markers": "---\n" + full + "...\n---\n# nothing more\n",
		"no version":       strings.TrimPrefix(full, "version: 1\n"),
		"spaced units":     strings.NewReplacer("100MB", "100 MB", "7d", "6 days 24h", "10m", "600 s").Replace(full),
		"other units":      strings.NewReplacer("100MB", "0.1gb", "7d", "1w", "1MiB", "1048576").Replace(full),
		"one line":         fullRequest.String(),
	} {
		t.Run(name, func(t *testing.T) {
			if d := diff(fullRequest, parse(t, text).Request()); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	tool := func(c capability.Constraint) capability.Request { return capability.Tool("t", capability.Args{"a": c}) }
	for text, want := range map[string]capability.Request{
		"":                          {},
		"# only a comment":          {},
		"files:\nnet: {allow: []}":  {},
		"exec: {toolchains: []}":    {Toolchains: []string{}},
		`exec: {programs: ["any"]}`: capability.Programs("any"),
		"files: {read: [no, 1.10, 010, 2024-01-01, ~, true, My Documents]}": capability.Read("no", "1.10", "010",
			"2024-01-01", "~", "true", "My Documents"),
		"files: {read: &r [a], write: *r}": {
			Read: []string{"a"}, Write: []string{"a"},
		},
		"{\n\t\"files\": {\"read\": [\"a\\/\\ud83d\\ude00\", \"\\\\ud83d\"]}\n}": capability.Read("a/😀", `\ud83d`),
		"limits: {calls: 9007199254740991}": capability.Budget(capability.Calls,
			1<<53-1),
		"files:\n  read:\n  - é é # é\n  - &x a a\n  - *x": capability.Read("é é", "a a", "a a"),
		"limits: {calls: 0}": capability.Budget(capability.Calls,
			0),
		"tools: {t: {args: {}}}": capability.Tool("t",
			capability.Args{}),
		`tools: {t: {args: {"*": any}}}`: capability.Tool("t",
			capability.AnyArgs()),
		"tools: {t: {args: {a: {optional: true}}}}": tool(
			capability.Anything().Optional()),
		"tools: {t: {args: {a: {exact: 5}}}}":          tool(capability.Exact(5)),
		`tools: {t: {args: {a: {exact: "5"}}}}`:        tool(capability.Exact("5")),
		"tools: {t: {args: {a: {exact: 2024-01-01}}}}": tool(capability.Exact("2024-01-01")),
		"tools: {t: {args: {a: {exact: True}}}}":       tool(capability.Exact(true)),
		"tools: {t: {args: {a: {one_of: [x, y, 1.2.3]}}}}": tool(capability.OneOf("x", "y",
			"1.2.3")),
		"tools: {t: {args: {a: {not_one_of: root}}}}":             tool(capability.NotOneOf("root")),
		"tools: {t: {args: {a: {range: {min: 0.1, max: 1e20}}}}}": tool(capability.Range(0.1, 1e20)),
	} {
		if d := diff(want, parse(t, text).Request()); d != "" {
			t.Errorf("%s\n%s", text, d)
		}
	}
}

func TestRefusals(t *testing.T) {
	arg := func(c string) string { return "tools: {t: {args: {a: " + c + "}}}" }
	for _, c := range []struct{ text, at, want string }{
		{"files:\n  read: [.]\n  denny: [x]", "3:3", `did you mean "deny"?`},
		{"files:\n  read: [.]\ndeny: [x]", "3:1", `"deny" belongs under "files"`},
		{"files:\n  read: [.]\ndenied: [x]", "3:1", "the nearest is"},
		{"net:\n  allow: [a.test]\n  deny: [b.test]", "3:3",
			`"deny" belongs under "files"; here, the nearest is "allow"`},
		{"Files: {}", "1:1", `did you mean "files"?`},
		{"tools:\n  deny: [x]", "2:3", `"deny" belongs under "files"`},
		{"secrets:\n  deny: [x]", "2:3", `"deny" belongs under "files"`},
		{"tools:\n  t:\n    args:\n      ask: true", "4:12", `"ask" belongs`},
		{"files:\n  read:\n    - a\n    - deny: [x]", "4:7", `not the key "deny"`},
		{"files:\n  deny: [a]\n  'deny': [b]", "3:3", "on line 2"},
		{"files: {read: [a]}\n---\nfiles: {deny: [a]}", "3:1", "second document"},
		{"files:\n  <<: {deny: [a]}", "2:3", "merge keys"},
		{"files: {deny: [!important a]}", "1:16", "tags"},
		{"files: {deny: [! a]}", "1:16", "tags"},
		{"files: {deny: [!!binary YQ==]}", "1:16", "tags"},
		{`files: {deny: ["!a"]}`, "1:16", "negation"},
		{"files: {deny: [*.pem]}", "1:", "put quotes"},
		{"files:\n  deny: &a", "2:9", "anchor"},
		{"files: &a {deny: *a}", "1:", "nest more than"},
		{"files:\n  deny: a, b", "2:9", "one value or several"},
		{"files:\n  deny:\n    - a\n      - b", "3:7", "several lines"},
		{"files:\n  deny: [a\n    b]", "2:10", "several lines"},
		{"files:\n  deny: [a, # c\n    b\n    c]", "3:5", "several lines"},
		{"files:\n  deny:\n    -a", "3:5", "after the dash"},
		{"files:\n  deny: |\n    a\n    b", "2:9", "not a list"},
		{"files: {deny: [“a”]}", "1:16", "typographic"},
		{"files: {deny: [a\u00a0]}", "1:16", "hidden character"},
		{`files: {deny: ["*.{pem,key}"]}`, "1:16", "braces"},
		{`files: {deny: ['config\prod']}`, "1:16", "backslash"},
		{`files: {deny: ["a["]}`, "1:16", "unclosed"},
		{"files: {deny: [$HOME/x]}", "1:16", "not expanded"},
		{"files: {deny: [~root/x]}", "1:16", `only "~/"`},
		{`files: {read: [""]}`, "1:16", "empty"},
		{"files: {read: ~}", "1:15", "home folder"},
		{"files: {read: [null]}", "1:16", "not null"},
		{"files: [a]", "1:8", "expected keys"},
		{"files:\n\tread: [a]", "2:1", "not tabs"},
		{"# note\u2028files: {read: /}", "1:7", "U+2028"},
		{"\nfiles: {deny: [caf\xe9]}", "2:19", "not UTF-8"},
		{inUTF16(binary.LittleEndian, "ttl: 1h"), "1:2", "save the file as UTF-8"},
		{inUTF16(binary.LittleEndian, "\ufeffttl: 1h") + "\x00\xd8", "1:8", "not UTF-8"},
		{"```yaml\nttl: 1h\n```", "1:1", "Markdown"},
		{"version:\u00a01\nttl: 1h", "2:", "no-break space"},
		{"// why\n{\"ttl\": \"1h\"}", "2:", "a comment"},
		{`files: {deny: ["*.pem "]}`, "1:16", "with a space"},
		{"version: 2", "1:10", "version 1"},
		{"ttl: 8", "1:6", "length of time"},
		{"ttl: 0s", "1:6", "above zero"},
		{"ttl: -1h", "1:6", "above zero"},
		{"ttl: 1M", "1:6", "length of time"},
		{"ttl: 99999999d", "1:6", "length of time"},
		{"limits: {calls: 010}", "1:17", "plain digits"},
		{"limits: {calls: 1.000}", "1:17", "plain digits"},
		{"limits:\n  calls: 1,000", "2:10", "plain digits"},
		{"limits: {calls: 9007199254740992}", "1:17", "2^53"},
		{"limits:\n  calls:", "2:9", "not nothing"},
		{"limits: {bytes_sent: 100M}", "1:22", "100MB"},
		{"exec: {toolchains: [go, rusty]}", "1:25", `"rust"`},
		{"exec: {env: [AWS_*]}", "1:14", "in full"},
		{"exec: {env: [KEY]}\nsecrets: {KEY: {hosts: a.test}}", "1:14", "real value"},
		{"net: {allow: [a.test, 'ftp://a.test']}", "1:23", "scheme"},
		{"secrets: {KEY: {hosts: ['a b c']}}", "1:25", "network rule"},
		{"ask: [fs.delte]", "1:7", `"fs.delete"`},
		{"builtins: {bsah: false}", "1:12", `"bash"`},
		{"builtins: {bash: no}", "1:12", "needs false"},
		{"tools: {'writlet:exec': any}", "1:9", "cannot begin"},
		{"tools: {t: }", "1:9", "needs any"},
		{"tools: {t: {ask: yes}}", "1:18", "true or false"},
		{`tools: {t: {args: {"*": {exact: 1}}}}`, "1:25", "only be any"},
		{arg("x"), "1:23", "{exact: ...}"},
		{arg("{}"), "1:23", "empty"},
		{arg("{oneof: [x]}"), "1:24", `did you mean "one_of"?`},
		{arg("{one_of: []}"), "1:32", "at least one"},
		{arg("{not_one_of: }"), "1:", "missing"},
		{arg("{not_one_of: [NO]}"), "1:37", "disagree"},
		{arg("{exact: 0123}"), "1:31", "disagree"},
		{arg("{exact: 12:30}"), "1:31", "disagree"},
		{arg("{exact: .inf}"), "1:31", "disagree"},
		{arg("{exact: 9007199254740993}"), "1:31", "exactly"},
		{arg("{range: {min: 2, max: 1}}"), "1:31", "above max"},
		{arg("{range: {max: '1'}}"), "1:31", "must be a number"},
		{arg("{exact: 1, pattern: a}"), "1:43", "one kind"},
		{arg("{all: [{optional: true}]}"), "1:30", "outermost"},
		{arg("{paths: [src]}"), "1:31", "absolute"},
		{arg(strings.Repeat("{all: [", 33) + "any" + strings.Repeat("]}", 33)), "1:", "32 deep"},
		{strings.Repeat("[", 100000), "1:", ""},
		{strings.Repeat("#", 1<<20+1), "1:1", "1 MiB"},
		{"files: {deny: [" + strings.Repeat("a, ", 1025) + "]}", "1:9", "1024"},
		{aliasBomb(), "", "1 MiB"},
	} {
		_, err := policy.Parse("p.yaml", []byte(c.text))
		fault, ok := errors.AsType[*policy.Error](err)
		if !ok || fault.File != "p.yaml" || !strings.HasPrefix(fmt.Sprintf("%d:%d", fault.Line, fault.Column), c.at) ||
			!strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v, want %q at %s", c.text, err, c.want, c.at)
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x]\n"
	for i := range 60 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text
}

func TestErrorsDoNotRepeatASecret(t *testing.T) {
	for _, text := range []string{"secrets: {KEY: hunter2}", "secrets: {KEY: {value: hunter2}}",
		"exec: {env: [KEY=hunter2]}"} {
		if _, err := policy.Parse("p.yaml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestRequestIsACopy(t *testing.T) {
	p := parse(t, full)
	req := p.Request()
	req.Read[0], req.Secrets["API_TOKEN"][0], req.Limits.Ask[0] = "/", "*", ""
	req.Tools["send_email"]["to"], req.Limits.Budgets[capability.Calls] = capability.Anything(), 9
	if d := diff(fullRequest, p.Request()); d != "" {
		t.Error(d)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{full, fullRequest.String(), inUTF16(binary.BigEndian, full), aliasBomb(),
		`{"files":{"read":"\ud83d\ude00"}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := policy.Parse("p.yaml", data)
		if err != nil {
			if fault, ok := errors.AsType[*policy.Error](err); !ok || fault.Line < 1 || fault.Column < 1 {
				t.Fatalf("an error without a place: %v", err)
			}
			return
		}
		if text := p.Request().String(); len(data) < 200 { // YAML limits the length of a printed key
			if d := diff(p.Request(), parse(t, text).Request()); d != "" {
				t.Fatalf("%s\n%s", text, d)
			}
		}
	})
}
