package exectool

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestFailuresAreExplained(t *testing.T) {
	testenv.Program(t, "python3")
	testenv.Program(t, "node")
	f := newFixture(t, map[string]string{".env": secret, "src/.envrc": "", "private/key": secret, "docs/a b": ""})
	testenv.Write(t, f.outside, map[string]string{"a b": secret})
	must(t, os.Symlink(f.outside+"/file", f.work+"/link"))
	base := []capability.Request{capability.Read("."), capability.Write("src"), withTools("python", "node")}
	ctx := f.Context(append(base, capability.Deny("private"))...)
	for script, want := range map[string]string{
		"cat $OUTSIDE/file":         "fs.read outside/file",
		`cat "$OUTSIDE/a b"`:        "fs.read outside/a b",
		"cat ../outside/file":       "fs.read outside/file",
		"cat $OUTSIDE/file || true": "fs.read outside/file",
		"cat link":                  "fs.read outside/file",
		"ls $OUTSIDE":               "fs.read outside",
		"cd $OUTSIDE":               "fs.read outside",
		"cat < $OUTSIDE/file":       "fs.read outside/file",
		"cat .env":                  "fs.read work/.env",
		"tar cf /tmp/t .env":        "fs.read work/.env",
		"sed p .env":                "fs.read work/.env",
		"sed p ../outside/file":     "fs.read outside/file",
		"awk 1 .env":                "fs.read work/.env",
		"cat private/key":           "fs.read work/private/key",
		"echo x > readme":           "fs.write work/readme",
		"touch 'docs/a b'":          "fs.write work/docs/a b",
		"echo x > 'docs/a b'":       "fs.write work/docs/a b",
		"touch $OUTSIDE/new":        "fs.write outside/new",
		"rm src/.envrc":             "fs.delete work/src/.envrc",

		`python3 -c "open('$OUTSIDE/file')"`:                    "fs.read outside/file",
		`node -e "require('fs').writeFileSync('docs/new', '')"`: "fs.write work/docs/new",

		"cat absent":                            "",
		"cat /tmp/absent ~/absent":              "",
		"cat /usr/bin/absent":                   "",
		"no-such-program":                       "",
		"echo $OUTSIDE/file; exit 1":            "",
		"touch src/x; chmod 0 src/x; cat src/x": "",
	} {
		cmd := f.shell(ctx, script)
		out, err := cmd.CombinedOutput()
		var got []string
		for _, d := range cmd.Result.Denials {
			got = append(got, d.Name+" "+strings.TrimPrefix(d.Target, strings.TrimSuffix(f.work, "work")))
			if err != nil && !strings.Contains(err.Error(), d.Error()) || !slices.Contains(cmd.Result.Notes(), d.Error()) {
				t.Errorf("%s: the error or the notes leave out %v", script, d)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: explained as %q, want %q\n%s", script, got, want, out)
			continue
		}
		if want != "" && !strings.Contains(want, "private") {
			missing := cmd.Result.Denials[0].Missing
			if missing == nil {
				t.Fatalf("%s: no grant is named", script)
			}
			f.passes(f.Context(append(base, *missing)...), script)
			testenv.Write(t, f.work, map[string]string{"src/.envrc": ""})
		}
	}
}

func TestDeniedGrandchildIsExplained(t *testing.T) {
	f := newFixture(t, nil)
	cmd := f.shell(f.Context(capability.Programs("sh"), capability.Request{Toolchains: []string{}}), "ls")
	if err := cmd.Run(); err == nil || len(cmd.Result.Denials) != 1 || cmd.Result.Denials[0].Name != "exec" {
		t.Errorf("got %v", err)
	}
}
