package toolset

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestASearchThatFindsNothingSaysWhatItLeftOut(t *testing.T) {
	d := newDesk(t, map[string]string{
		".gitignore": "build/\n*.log\n", "build/out.js": "needle", "a.log": "needle", "data.bin": "needle\x00",
		"src/ui/b.ts": "call(x)", "hidden/.env": "needle", "../outside/c.ts": "needle",
	})
	must(t, os.Symlink("../outside", filepath.Join(d.work, "linked")))
	d.says("grep", args{"pattern": "needle"}, "[No matches.]", "git ignores them: a.log, build/.",
		"not text: data.bin.",
		"not followed: linked.", "may not read")
	d.says("grep", args{"pattern": "needle", "path": "data.bin"}, "not text: data.bin.")
	d.says("glob", args{"pattern": "build/*.js"}, "git ignores them: build/.")
	d.says("glob", args{"pattern": "linked/*.ts"}, "not followed: linked.")
	d.says("glob", args{"pattern": "ui/*.ts"}, "whole path", "**/")
	d.says("grep", args{"pattern": "call", "include": "*.ts,*.js"}, "No file was searched", "{a,b}")
	d.says("grep", args{"pattern": "call(x)"}, `between \Q and \E`)
	d.gives("grep", args{"pattern": `\Qcall(x)\E`}, "src/ui/b.ts:1:call(x)\n")
	lacks(t, d.says("glob", args{"pattern": "src/*.go"}), "build", "a.log", "linked")

	// The note is the same whether or not a denied file is there.
	d = d.with(capability.Write("."), capability.Deny("*.none"))
	must(t, os.Mkdir(filepath.Join(d.work, "empty"), 0o755))
	d.gives("list_dir", args{"path": "hidden"}, d.says("list_dir", args{"path": "empty"}, "may not read"))
	d.gives("glob", args{"pattern": "*", "path": "hidden"}, d.says("glob", args{"pattern": "*", "path": "empty"}))
}

func TestManySkippedFilesAreCounted(t *testing.T) {
	files := filesOf("\x00", strings.Split("a b c d e f g h i j 0/k l", " ")...)
	newDesk(t, files).says("grep", args{"pattern": "x"}, "not text: a, b, c, d, e, f, g, h, i, j and 2 more.")
}

func TestBracketsAndBracesAreAlsoTakenAsTheyStand(t *testing.T) {
	d := newDesk(t, filesOf("x", "app/[id]/a.tsx", "app/[id]/z.tsx", "app/i/b.tsx", "app/[user-id]/[[...rest]]/c.tsx",
		"{{name}}/d.py", "e.go"))
	for pattern, want := range map[string]string{
		"app/[id]/*.tsx":              "app/[id]/a.tsx app/[id]/z.tsx app/i/b.tsx",
		`app/\[id\]/a*`:               "app/[id]/a.tsx",
		"app/[id]/[a-b].tsx":          "app/[id]/a.tsx app/i/b.tsx",
		"app/[user-id]/[[...rest]]/*": "app/[user-id]/[[...rest]]/c.tsx",
		"{{name}}/*.{py,md}":          "{{name}}/d.py",
		"*.{go}":                      "e.go",
	} {
		want = strings.ReplaceAll(want, " ", "\n") + "\n"
		d.gives("glob", args{"pattern": pattern}, want)
		d.gives("grep", args{"pattern": "x", "include": pattern}, strings.ReplaceAll(want, "\n", ":1:x\n"))
	}
	d.fails("glob", args{"pattern": "[[:digit:]]*"}, "not supported")
	d.fails("glob", args{"pattern": strings.Repeat("[a]/", 20)}, "backslash")
}
