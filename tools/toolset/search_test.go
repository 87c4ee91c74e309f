package toolset

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func filesOf(content string, names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		files[name] = content
	}
	return files
}

func TestGlob(t *testing.T) {
	d := newDesk(t, filesOf("", "a.go", "b.md", "src/c.go", "src/ui/d.ts", "src/ui/e.tsx", "x.go/f"))
	for pattern, want := range map[string]string{
		"*.go": "a.go src/c.go", "**/*.go": "a.go src/c.go", "./*.go": "a.go", "src/*": "src/c.go", "src/**": "src/c.go src/ui/d.ts src/ui/e.tsx",
		"src/**/*.{ts,tsx}": "src/ui/d.ts src/ui/e.tsx", "{a,{b,c}}.*": "a.go b.md src/c.go", filepath.ToSlash(d.work) + "/src/*.go": "src/c.go",
	} {
		d.gives("glob", args{"pattern": pattern}, strings.ReplaceAll(want, " ", "\n")+"\n")
	}
	d.gives("glob", args{"pattern": "ui/*.ts", "path": "src"}, "src/ui/d.ts\n")
	d.says("glob", args{"pattern": "*.rs"}, "[No files match.]\n")
	d.fails("glob", args{"pattern": "[a"}, "unclosed")
	d.fails("glob", args{"pattern": strings.Repeat("{a,b}", 50)}, "choices")
	d.fails("glob", args{"pattern": "*", "path": "absent"}, "absent")
}

func TestIgnoringAgreesWithGit(t *testing.T) {
	git := testenv.Program(t, "git")
	files := filesOf("x", "a.log", "keep.log", "build/out", "src/build", "src/top", "top", "src/b.log", "src/gen/c", "src/gen/keep/d", "src/e.tmp",
		"doc/x/f.pdf", "doc/g.pdf", "#h", "cache/i", "cache/j/k", "cache/wanted", "space ", "src/deep/l.log", "src/deep/m.bak")
	files[".gitignore"] = bom + "# a comment\r\n*.log\r\n!keep.log\nbuild/\n/top  \ndoc/*.pdf\n\\#h\ncache/**\n!cache/wanted\nspace\\ \n[\n**/deep/*.bak\n"
	files["src/.gitignore"] = "!b.log\ngen/*\n!gen/keep\n*.tmp"
	d := newDesk(t, files)
	run := func(a ...string) string {
		cmd := exec.Command(git, a...)
		cmd.Dir, cmd.Env = d.work, []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + t.TempDir()}
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	run("init", "-q")
	for _, folder := range []string{".", "src", "src/deep"} {
		want := slices.Sorted(strings.Lines(run("ls-files", "--others", "--exclude-standard", folder)))
		got := found(d.says("glob", args{"pattern": "*", "path": folder}))
		if !slices.Equal(got, want) {
			t.Errorf("in %s, got %q, want %q", folder, got, want)
		}
	}
	d.gives("grep", args{"pattern": "x", "path": "build"}, "build/out:1:x\n")
	d.gives("grep", args{"pattern": "x", "path": "a.log"}, "a.log:1:x\n")
	d.gives("list_dir", args{"path": "src/deep"}, "[Ignored by git: l.log, m.bak]\n")
}

func TestSearchesNeverShowWhatIsDenied(t *testing.T) {
	d := newDesk(t, filesOf(secret, ".env", "src/a", "src/b.pem", "src/prod/c", "docs/d", "other/e", "../outside/f"))
	for link, target := range map[string]string{"src/notes": "../.env", "src/out": "../../outside"} {
		must(t, os.Symlink(target, filepath.Join(d.work, link)))
	}
	holds(t, d.says("grep", args{"pattern": secret}), "b.pem", "prod/c", "other/e")
	d = d.with(capability.Read("src", "docs/d"), capability.Deny("*.pem", "src/prod"))
	d.gives("grep", args{"pattern": secret}, "docs/d:1:"+secret+"\nsrc/a:1:"+secret+"\n")
	d.gives("grep", args{"pattern": secret, "include": "src/*"}, "src/a:1:"+secret+"\n")
	d.gives("glob", args{"pattern": "*"}, "docs/d\nsrc/a\nsrc/notes\nsrc/out\n")
	d.gives("list_dir", args{"path": "src"}, "a\nnotes\t(symlink)\nout\t(symlink)\n")
	d.gives("list_dir", nil, "[This folder is not granted. These paths in it are:]\ndocs/d\nsrc/\n")
	d.denies("grep", args{"pattern": secret, "path": "src/out"})
	d.denies("grep", args{"pattern": secret, "path": "src/prod"})
}

func TestGrep(t *testing.T) {
	d := newDesk(t, map[string]string{"a.go": bom + "one\r\ntwo\r\n", "b.md": "two\ncafé two", "c.bin": "two\x00"})
	d.gives("grep", args{"pattern": "two$"}, "a.go:2:two\nb.md:1:two\nb.md:2:café two\n")
	d.gives("grep", args{"pattern": "(?i)^ONE|caf", "include": "*.go"}, "a.go:1:one\n")
	d.says("grep", args{"pattern": "three"}, "[No matches.]\n")
	d.fails("grep", args{"pattern": "f("}, "backslash")
}

func TestListsAreCutInOrder(t *testing.T) {
	files := map[string]string{}
	var want strings.Builder
	for i := range maxListed + 1 {
		files[fmt.Sprintf("%04d", i)] = "x\n"
		if i < maxMatches {
			fmt.Fprintf(&want, "%04d:1:x\n", i)
		}
	}
	d := newDesk(t, files)
	d.says("grep", args{"pattern": "x"}, want.String()+"[Cut after 200 lines")
	d.says("glob", args{"pattern": "*"}, "0999\n[Cut after 1000 lines")
	d.says("list_dir", nil, "0999\n[Cut after 1000 lines")
	lacks(t, d.says("grep", args{"pattern": "x", "include": "0[01]*"}), "Cut")
}

func scanned(t interface{ Fatal(...any) }, pattern, text string) (lines []int) {
	m, err := newMatcher(pattern)
	if err != nil {
		t.Fatal(err)
	}
	s := &scanner{matcher: m, buf: make([]byte, scanBuffer), most: maxMatches, line: 1}
	if err := s.scan(strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	for _, h := range s.hits {
		lines = append(lines, h.line)
	}
	return lines
}

func TestTheQuickTestLosesNoMatch(t *testing.T) {
	join := func(most int, pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most), func(s []string) string { return strings.Join(s, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		pattern := join(6, "a", "B", "k", "é", "\uFFFD", "(?i)", "(ab|K)", "(a|)", "(?:Ba)+", "a?", "(ab)*", "|", ".", "^", "$", "[aA]", `\b`).Draw(t, "pattern")
		text := join(60, "a", "A", "b", "B", "k", "\u212a", "é", "É", "\xff", " ", "\n").Draw(t, "text")
		var want []int
		for i, line := range slices.Collect(strings.Lines(text)) {
			if regexp.MustCompile(pattern).MatchString(strings.TrimSuffix(line, "\n")) {
				want = append(want, i+1)
			}
		}
		if got := scanned(t, pattern, text); !slices.Equal(got, want) {
			t.Fatalf("got lines %v, want %v", got, want)
		}
	})
}

func TestLinesLongerThanTheBuffer(t *testing.T) {
	for _, edge := range []int{scanBuffer - scanOverlap, scanBuffer} {
		for at := edge - 7; at <= edge+1; at++ {
			text := strings.Repeat("-", at) + "needle" + strings.Repeat("-", scanBuffer) + "\nneedle\n"
			for pattern, want := range map[string][]int{"needle": {1, 2}, "^needle": {2}, "needle$": {2}} {
				if got := scanned(t, pattern, text); !slices.Equal(got, want) {
					t.Errorf("%s at %d: got lines %v, want %v", pattern, at, got, want)
				}
			}
		}
	}
}

func TestPatternThroughALinkToTheWorkspace(t *testing.T) {
	d := newDesk(t, filesOf("x", "src/c.go", "d.go"))
	link := filepath.Join(filepath.Dir(d.work), "link")
	must(t, os.Symlink(d.work, link))
	d.gives("glob", args{"pattern": filepath.ToSlash(link) + "/src/*.go"}, "src/c.go\n")
	d.gives("grep", args{"pattern": "x", "include": filepath.ToSlash(link) + "/*.go"}, "d.go:1:x\n")
	d.gives("glob", args{"pattern": filepath.ToSlash(d.work) + "/*.go", "path": link}, "d.go\n")
}

func TestSearchesStartFromTheTasksWorkspace(t *testing.T) {
	d := newDesk(t, map[string]string{"../own/.gitignore": "*.log", "../own/src/a": "x", "../own/src/b.log": "x"})
	own := filepath.Join(filepath.Dir(d.work), "own")
	scope, err := policy.Resolve(capability.Read("."), own)
	must(t, err)
	ctx, done, err := d.Guard.Issue(t.Context(), d.Issuer, delegation.Terms{Scope: scope}, own)
	must(t, err)
	defer done()
	d.ctx = ctx
	d.gives("grep", args{"pattern": "x", "path": "src"}, "src/a:1:x\n")
	d.gives("glob", args{"pattern": filepath.ToSlash(own) + "/src/*"}, "src/a\n")
}
