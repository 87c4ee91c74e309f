package toolset

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func (d *desk) names(keep func(*tools.Tool) bool) string {
	var names []string
	for _, t := range d.all {
		if keep(t) {
			names = append(names, t.Name())
		}
	}
	return strings.Join(names, " ")
}

func (d *desk) usable() string { return d.names(func(t *tools.Tool) bool { return t.Usable(d.ctx) }) }

func TestEveryToolIsDescribed(t *testing.T) {
	d := newDesk(t, nil)
	var names []string
	for _, tool := range d.all {
		must(t, tool.Err())
		names = append(names, capability.Reserved+tool.Name())
		var schema struct {
			Type       string
			Properties map[string]struct{ Description string }
		}
		must(t, json.Unmarshal(tool.Schema(), &schema))
		if schema.Type != "object" || tool.Description() == "" {
			t.Errorf("%s: %q, %s", tool.Name(), tool.Description(), tool.Schema())
		}
		for name, property := range schema.Properties {
			if property.Description == "" {
				t.Errorf("%s does not describe %s", tool.Name(), name)
			}
		}
	}
	if slices.Sort(names); !slices.Equal(names, builtin.Names()) {
		t.Errorf("the tools are %v", names)
	}
	if got := d.names((*tools.Tool).ReadOnly); got != "read_file list_dir glob grep job_output permissions" {
		t.Errorf("read-only: %s", got)
	}
	if _, err := New(d.Guard, nil, nil, nil)[0].Call(d.ctx, args{"path": "a"}.json()); err == nil {
		t.Error("a tool with no files ran")
	}
}

func TestATokenListsWhatItCanUse(t *testing.T) {
	d := newDesk(t, nil)
	for want, d := range map[string]*desk{
		"read_file list_dir glob grep permissions":                      d.with(capability.Read(".")),
		"read_file list_dir glob grep write_file edit_file permissions": d.with(capability.Edit(".")),
		"fetch permissions":              d.with(capability.Net("example.com")),
		"list_dir glob grep permissions": d.with(capability.Read("."), capability.Request{Without: []string{builtin.ReadFile}}),
		"":                               {all: d.all, ctx: t.Context()},
	} {
		if got := d.usable(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRefusalsDoNothingAndCostNothing(t *testing.T) {
	files := map[string]string{".env": secret, "src/a": "a", "src/keys/.env": secret, "src/keys/b": "b", "docs/c": "c"}
	d := newDesk(t, files).with(capability.Read("."), capability.Write("src"), capability.Budget(capability.Calls, 1))
	must(t, os.Symlink("../.env", filepath.Join(d.work, "src/notes")))
	d.denies("read_file", args{"path": ".env"}, "default protection")
	// A symlink that may be read is no secret, so every tool says where it leads.
	d.denies("read_file", args{"path": "src/notes"}, `default protection ".env"`)
	d.denies("edit_file", args{"path": "src/notes", "old_string": "m", "new_string": "n"}, `default protection ".env"`)
	must(t, os.Symlink("../../docs/c", filepath.Join(d.work, "src/keys/.env.local")))
	lacks(t, d.denies("edit_file", args{"path": "src/keys/.env.local", "old_string": "c", "new_string": "n"}), "docs/c")
	d.denies("grep", args{"path": ".env", "pattern": "."})
	d.denies("list_dir", args{"path": "/usr"}, "{files: {read:")
	d.denies("glob", args{"path": "/usr", "pattern": "*"}, "{files: {read:")
	d.denies("write_file", args{"path": "docs/new", "content": "x"}, "docs/new", "ask for that grant")
	d.denies("edit_file", args{"path": "docs/c", "old_string": "c", "new_string": "d"}, "fs.write")
	d.denies("move_file", args{"source": "src/a", "destination": "docs/deep/a"})
	d.denies("move_file", args{"source": "src/keys", "destination": "src/open"})
	lacks(t, d.denies("delete_file", args{"path": "src/keys", "recursive": true}), ".env")
	d.denies("delete_file", args{"path": "docs/c"})
	d.denies("fetch", args{"url": "http://127.0.0.1:1/a"}, "{net: {allow:")
	d.denies("bash", args{"command": "touch docs/new"}, "exec")
	d.fails("read_file", args{"file": "src/a"}, "invalid arguments")
	for name, content := range files {
		d.has(name, content)
	}
	if entries, _ := os.ReadDir(filepath.Join(d.work, "docs")); len(entries) != 1 {
		t.Errorf("docs holds %v", entries)
	}
	d.says("read_file", args{"path": "src/a"})
	if text, err := d.call("read_file", args{"path": "src/a"}); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("past the budget: %s", text)
	}
}

func TestAnAbsentToolIsDeniedByItsEffect(t *testing.T) {
	d := newDesk(t, map[string]string{"a": "a"})
	d.with(capability.Read(".")).denies("write_file", args{"path": "a", "content": "b"}, "fs.write", "{files: {")
	d.with(capability.Write("."), capability.Request{Without: []string{builtin.WriteFile}}).
		denies("write_file", args{"path": "a", "content": "b"}, "write_file")
	d.has("a", "a")
}

func TestCheckDoesNothing(t *testing.T) {
	d := newDesk(t, map[string]string{"src/a": "a"})
	d.says("permissions", nil)
	before := len(d.Records(provenance.Filter{}))
	for name, a := range map[string]args{
		"write_file": {"path": "b", "content": "b"}, "edit_file": {"path": "src/a", "old_string": "a", "new_string": "b"},
		"move_file": {"source": "src", "destination": "b"}, "delete_file": {"path": "src", "recursive": true}, "grep": {"pattern": "a"},
	} {
		must(t, d.tool(name).Check(d.ctx, a.json()))
	}
	d.has("src/a", "a")
	d.has("b", "(absent)")
	if after := len(d.Records(provenance.Filter{})); after != before {
		t.Errorf("%d records were logged", after-before)
	}
}

func TestContentStaysOutOfTheLog(t *testing.T) {
	d := newDesk(t, nil)
	d.says("write_file", args{"path": "diary", "content": secret + " one"})
	d.says("edit_file", args{"path": "diary", "old_string": secret + " one", "new_string": secret + " two"})
	d.fails("edit_file", args{"path": "diary", "old_string": secret + " one", "new_string": secret})
	d.fails("write_file", args{"path": "diary", "contents": secret})
	d.fails("write_file", args{"path": "diary", "content": []string{secret}})
	d.says("read_file", args{"path": "diary"}, secret)
	d.says("grep", args{"pattern": "two"}, secret)
	d.with(capability.Read(".")).denies("write_file", args{"path": "diary", "text": secret})
	holds(t, d.log(), `"diary"`, "grep.matched")
	lacks(t, d.log(), secret)
}

func TestRequestAccess(t *testing.T) {
	var agree bool
	var asked tools.AccessRequest
	d := newDesk(t, map[string]string{"src/a": "a", "docs/b c": "b"}, func(c *tools.Config) {
		c.OnAccessRequest = func(_ context.Context, r tools.AccessRequest) (bool, error) { asked = r; return agree, nil }
	})
	lacks(t, d.usable(), "request_access")
	child, done, err := d.Guard.Delegate(d.ctx, "review", capability.Read("src"))
	must(t, err)
	defer done()
	d.ctx = child
	holds(t, d.usable(), "request_access")

	edit := args{"path": "docs/b c", "old_string": "b", "new_string": "c"}
	grant := regexp.MustCompile(`grant (\{.*\})`).FindStringSubmatch(d.denies("edit_file", edit))[1]
	request := args{"grant": grant, "reason": "a typo"}
	if text, err := d.call("request_access", request); !errors.Is(err, tools.ErrDeclined) || asked.Reason != "a typo" {
		t.Fatalf("%s, having asked %+v", text, asked)
	}
	d.denies("edit_file", edit)
	d.fails("request_access", args{"grant": "{fils: {read: .}}", "reason": ""}, `"files"`)

	agree = true
	d.says("request_access", request, "Granted")
	holds(t, d.usable(), "edit_file")
	d.says("edit_file", edit)
	d.has("docs/b c", "c")
}

func TestPermissions(t *testing.T) {
	d := newDesk(t, map[string]string{"src/a": "", "docs/b": ""}).with(
		capability.Read("."), capability.Write("src"), capability.Edit("docs/b"), capability.Deny("*.pem"), capability.ReadOnly("src/gen"),
		capability.Net("GET api.example.com"), capability.Request{Secrets: map[string][]string{"API_TOKEN": {"api.example.com"}}},
		capability.Tool("send", capability.Args{"to": capability.OneOf("ops")}), capability.Tool("search", nil),
		capability.Budget(capability.Calls, 10), capability.Budget(capability.CallsTo(builtin.Grep), 3),
		capability.Request{Limits: capability.Limits{Ask: []string{builtin.DeleteFile}}})
	d.says("grep", args{"pattern": "a"})
	text := d.says("permissions", nil, "Workspace: "+d.work, "Read: ./\n", "Create and change: docs/b, src/\n", "Delete: src/\n",
		"Denied inside those: *.pem\n", "gen", "Run: nothing", "Network: GET api.example.com", "Secret API_TOKEN: write ", "calls 8", "grep 2",
		"approval: delete_file", `Tool send: {"to": {one_of: ["ops"]}}`, "Tool search: any arguments")
	lacks(t, text, secret, "Tool read_file")
}
