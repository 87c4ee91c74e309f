package main

import (
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
)

func TestUndoScripts(t *testing.T) {
	scripts(t, "undo", map[string]func(*testscript.TestScript, bool, []string){
		// "agent TOOL ARGS..." calls built-in tools under one new token, and sets $TOKEN to that
		// and $CALL to the last call's id. The tool "reissue" takes a later token, and sets its
		// argument's variable to the one before.
		"agent": func(ts *testscript.TestScript, _ bool, args []string) {
			host, err := writlet.Config{Home: ts.Getenv("WRITLET_HOME"), Workspace: ts.MkAbs(".")}.Open()
			ts.Check(err)
			defer func() { ts.Check(host.Close()) }()
			ctx := host.Context(t.Context())
			for ; len(args) > 0; args = args[2:] {
				if args[0] == "reissue" {
					ts.Setenv(args[1], tools.GrantFrom(ctx).ID())
					ts.Check(host.Reissue(ctx))
					continue
				}
				i := slices.IndexFunc(host.Builtins(), func(tool *tools.Tool) bool { return tool.Name() == args[0] })
				_, err := host.Builtins()[i].Call(ctx, []byte(args[1]))
				ts.Check(err)
			}
			calls, err := host.UndoList(t.Context(), writlet.UndoSelection{})
			ts.Check(err)
			ts.Setenv("TOKEN", tools.GrantFrom(ctx).ID())
			ts.Setenv("CALL", calls[len(calls)-1].ID)
		},
	})
}
