package writlet_test

import (
	"context"
	"fmt"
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

func TestAnApplyChargesATaskForItsNetChangeUnderAllOfItsTokens(t *testing.T) {
	c := shopConfig(t, "{files: {write: .}, limits: {bytes_written: 1000, files_deleted: 5}}")
	testenv.Write(t, c.Workspace, map[string]string{"sub/a": "moved", "o/x": ""})
	c.Staged = true
	c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	host := open(t, c)
	root, files := host.Context(t.Context()), host.Files()
	ctx, done, err := host.Delegate(root, "task", capability.Write("sub"))
	noError(t, err)
	defer done()
	noError(t, files.WriteFile(ctx, "sub/n", []byte("0123456789"), 0o644), files.Rename(ctx, "sub/a", "sub/b"),
		host.Guard().RequestAccess(ctx, capability.Write("o"), ""),
		files.WriteFile(ctx, "sub/n", []byte("9876543210"), 0o644), files.Rename(ctx, "sub/b", "sub/c"),
		host.Stage().Apply(ctx, nil))
	left, err := tools.GrantFrom(root).Remaining(root)
	if err != nil || left[capability.BytesWritten] != 990 || left[capability.FilesDeleted] != 5 {
		t.Errorf("%v is left, %v", left, err)
	}
}

func TestAnApplyUsesUpNoAnswerUntilItHasThemAll(t *testing.T) {
	c := shopConfig(t, "{files: {write: .}, ask: [fs.write]}")
	c.Staged = true
	s := openShop(t, c)
	root := s.Context(t.Context())
	const authors = 3
	for i := range authors {
		ctx, done, err := s.Delegate(root, "task", capability.Write("."))
		noError(t, err)
		failsWith(t, s.Files().WriteFile(ctx, fmt.Sprint(i), nil, 0o644), "waits")
		s.answerAll()
		noError(t, s.Files().WriteFile(ctx, fmt.Sprint(i), nil, 0o644))
		done()
	}
	for left := authors; left > 0; left-- {
		failsWith(t, s.Stage().Apply(root, nil), "waits")
		questions := s.waiting()
		if len(questions) != left {
			t.Fatalf("%d questions wait, and not %d", len(questions), left)
		}
		noError(t, s.Answer(root, questions[0].ID, true, "the desk"))
	}
	noError(t, s.Stage().Apply(root, nil))
	if failed := s.replay().Failed; failed != 0 {
		t.Errorf("%d calls fail replay", failed)
	}
}
