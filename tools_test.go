package writlet_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestBuiltinsAreListedAndChecked(t *testing.T) {
	w, err := writlet.Config{Workspace: testenv.Dir(t), Home: t.TempDir()}.OpenWith(
		capability.Read("."), capability.Tool("grep", capability.Args{"query": capability.Anything()}),
	)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	ctx := w.Context(t.Context())

	var names []string
	for _, tool := range w.Tools(ctx) {
		names = append(names, tool.Name())
	}
	got := strings.Join(names, " ")
	if got != "read_file list_dir glob grep permissions" || len(w.Tools(t.Context())) != 0 {
		t.Errorf("listed %s", got)
	}
	for _, c := range []struct {
		name, args string
		want       error
	}{
		{"read_file", `{"path":"a"}`, nil},
		{"read_file", `{"path":".env"}`, capability.ErrDenied},
		{"writlet:read_file", `{"path":".env"}`, capability.ErrDenied},
		{"write_file", `{"path":"a","content":""}`, capability.ErrDenied},
		{"grep", `{"query":"a"}`, nil},
		{"grep", `{"pattern":"a"}`, capability.ErrDenied},
		{"writlet:grep", `{"pattern":"a"}`, capability.ErrDenied},
		{"writlet:glob", `{"pattern":"a"}`, nil},
	} {
		if err := w.Check(ctx, c.name, []byte(c.args)); !errors.Is(err, c.want) {
			t.Errorf("%s %s: %v", c.name, c.args, err)
		}
	}
	if err := w.Check(ctx, "read_file", []byte(`{"file":"a"}`)); err == nil || errors.Is(err, capability.ErrDenied) {
		t.Errorf("with a misspelt argument: %v", err)
	}
}
