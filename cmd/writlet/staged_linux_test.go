package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestStagedScripts(t *testing.T) {
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	scripts(t, "staged", map[string]func(*testscript.TestScript, bool, []string){
		// "fill DIR" makes a folder of 500 files.
		"fill": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Check(os.Mkdir(ts.MkAbs(args[0]), 0o755))
			for i := range 500 {
				ts.Check(os.WriteFile(ts.MkAbs(fmt.Sprint(args[0], "/", i)), fmt.Append(nil, i), 0o644))
			}
		},
	})
}

func TestStagedGitCommit(t *testing.T) {
	testenv.Program(t, "git")
	const commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm "
	accounts(t, func(_ *testing.T, a account) {
		a.expect(0, "", "sh", "-c", "git init -q && echo .env > .gitignore && mkdir -p old/ro && touch old/ro/f && "+
			commit+"first && chmod 500 old/ro")
		a.expect(0, "staged [a-z2-7]{12}", "writlet", "run", "--staged", "sh", "-ec",
			"! cat .env; chmod 700 old/ro; mv old new; echo more >> readme; "+commit+
				"second; mkdir -p closed/in; chmod 0 closed/in closed")
		a.expect(0, "^first\n$", "sh", "-c", "git status --short; git log --format=%s")
		a.expect(0, "second\nfirst\napplied", "writlet", "staged", "apply", "--check", "git log --format=%s")
		a.expect(0, "^second\nfirst\n$", "sh", "-c",
			"git status --short; git fsck; git log --format=%s; ls -A "+a.dir+"/home/.local/state/writlet/staged")
	})
}
