package writlet_test

import (
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestBuiltInToolsWorkOnAStage(t *testing.T) {
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	work := testenv.Dir(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	host, err := writlet.Config{Staged: true, Workspace: work, Home: t.TempDir()}.OpenWith(capability.Write("."),
		capability.Exec())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	ctx, byName := host.Context(t.Context()), map[string]*tools.Tool{}
	for _, tool := range host.Tools(ctx) {
		byName[tool.Name()] = tool
	}
	for _, call := range [][3]string{
		{"write_file", `{"path":"new/a","content":"one\n"}`, ""},
		{"edit_file", `{"path":"new/a","old_string":"one","new_string":"two"}`, ""},
		{"bash", `{"command":"cat a; echo three > b","dir":"new"}`, "two"},
		{"grep", `{"pattern":"three"}`, "new/b"},
		{"glob", `{"pattern":"*","path":"new"}`, "new/a"},
		{"move_file", `{"source":"new/b","destination":"other/b"}`, ""},
		{"read_file", `{"path":"other/b"}`, "three"},
		{"delete_file", `{"path":"new","recursive":true}`, ""},
		{"list_dir", `{}`, "other/"},
	} {
		if out, err := byName[call[0]].Call(ctx, []byte(call[1])); err != nil ||
			!strings.Contains(string(out), call[2]) {
			t.Errorf("%s %s: %v, %s", call[0], call[1], err, out)
		}
	}
	if entries, err := os.ReadDir(work); err != nil || len(entries) > 0 {
		t.Errorf("the workspace holds %v (%v)", entries, err)
	}
}
