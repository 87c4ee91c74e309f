package toolset

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// found returns the lines of a search, sorted, or nil if it found nothing.
func found(text string) []string {
	if strings.HasPrefix(text, "[No ") {
		return nil
	}
	return slices.Sorted(strings.Lines(text))
}

var treeSeed = flag.Uint64("tree-seed", 1, "which trees to generate")

// A forest is many generated trees in one workspace, so that one run of another program judges them all.
type forest struct {
	*desk
	files map[string]string
	trees []string
}

// newForest makes names from some words, and the lines of ignore files from some pieces.
func newForest(t *testing.T, trees int, words, pieces []string) *forest {
	r := rand.New(rand.NewPCG(*treeSeed, 0))
	join := func(from []string, most int, separator string) string {
		chosen := make([]string, 1+r.IntN(most))
		for i := range chosen {
			chosen[i] = from[r.IntN(len(from))]
		}
		return strings.Join(chosen, separator)
	}
	f := &forest{files: map[string]string{}}
	for i := range trees {
		tree := fmt.Sprint("t", i)
		f.trees = append(f.trees, tree)
		folders := map[string]bool{}
		var names []string
		for range 20 {
			name := tree + "/" + join(words, 3, "/")
			names = append(names, name)
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				folders[dir] = true
			}
		}
		for _, name := range names {
			if !folders[name] {
				f.files[name] = join([]string{"one", "Two", "one two", "é", ""}, 3, "\n") + "\n"
			}
		}
		for _, dir := range []string{tree, path.Dir(names[0]), path.Dir(names[1])} {
			for range 3 {
				f.files[dir+"/.gitignore"] += join([]string{"", "", "", "!", "/", "!/"}, 1, "") + join(pieces, 3, "") +
					join([]string{"\n", "\n", "\n", "/\n", " \n", "\r\n"}, 1, "")
			}
		}
	}
	f.desk = newDesk(t, f.files)
	f.run("git", "init", "-q", "--template=")
	return f
}

func (f *forest) run(program string, a ...string) string {
	cmd := exec.Command(testenv.Program(f.t, program), a...)
	cmd.Dir, cmd.Env = f.work, []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + f.t.TempDir()}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || program != "rg" || exit.ExitCode() != 1 {
		must(f.t, err)
	}
	return strings.ReplaceAll(string(out), "\x00", "\n")
}

// agrees compares a search of each tree with that tree's part of another program's output.
func (f *forest) agrees(theirs, tool string, a args) {
	f.t.Helper()
	all := found(theirs)
	if len(all) == 0 {
		f.t.Fatalf("%s %v: the other program found nothing", tool, a)
	}
	for _, tree := range f.trees {
		a["path"] = tree
		want := slices.DeleteFunc(slices.Clone(all), func(line string) bool {
			return !strings.HasPrefix(line, tree+"/")
		})
		if got := found(f.says(tool, a)); !slices.Equal(got, want) {
			for name, content := range f.files {
				if strings.HasPrefix(name, tree+"/") && path.Base(name) == ".gitignore" {
					f.t.Logf("%s: %q", name, content)
				}
			}
			f.t.Fatalf("%s %v:\n got %q\nwant %q", tool, a, got, want)
		}
	}
}

func TestGeneratedIgnoreFilesAgreeWithGit(t *testing.T) {
	words := []string{"a", "b", "ab", "A", "a.b", "1", "é", "]", "-", "[a]", "!a", "#a", "a ", "*", `a\`}
	pieces := slices.Concat(words, []string{
		"a", "b", "*", "*", "?", "??", "/", "/", "/**/", "/**", "/***/", `\`, `\ `, `\*`, `\!`, `\#`,
		"[", "[ab]", "[!a]", "[^a]", "[]a]", "[!]]", "[a-]", "[b-a]", "[A-a]", `[\]]`, "[[:digit:]]",
		"[![:alpha:]-]", "[[:no:]]", "[[:]", "[é]", "[a/]", "[a-b-1]", "\xff",
	})
	f := newForest(t, 100, words, pieces)
	f.agrees(f.run("git", "ls-files", "-z", "--others", "--exclude-standard"), "glob", args{"pattern": "*"})
}

// Its patterns are those that ripgrep reads as git does.
func TestGeneratedSearchesAgreeWithRipgrep(t *testing.T) {
	f := newForest(t, 30, []string{"a", "b", "ab", "A", "a.go", "b.md", ".c", "d e"},
		[]string{"a", "b", "a/b", "*.go", "*b", "?", "[ab]", "a/**/b", "b/*b"})
	rg := func(a ...string) string {
		return f.run("rg", append([]string{"--hidden", "--no-heading", "-n"}, a...)...)
	}
	f.agrees(rg("--files"), "glob", args{"pattern": "*"})
	f.agrees(rg("--files", "--type-add", "x:*.{go,md}", "-tx"), "glob", args{"pattern": "*.{go,md}"})
	for _, pattern := range []string{"one", "(?i)^two$", `é|\btwo`, "^$"} {
		f.agrees(rg(pattern), "grep", args{"pattern": pattern})
	}
	f.agrees(rg("--type-add", "x:a*", "-tx", "o"), "grep", args{"pattern": "o", "include": "a*"})
}

func TestEachRepositoryHasItsOwnRules(t *testing.T) {
	f := &forest{trees: []string{"src"}, desk: newDesk(t, map[string]string{
		".gitignore": "*.log\n!kept\n", ".git/info/exclude": "notes\nkept\n",
		"src/notes": "", "src/kept": "", "src/a.log": "",
		"src/inner/.git/info/exclude": "local\n", "src/inner/local": "", "src/inner/b.log": "", "src/inner/notes": "",
	})}
	f.run("git", "init", "-q", "--template=")
	f.run("git", "init", "-q", "--template=", "src/inner")
	must(t, os.Symlink("inner/.git/info/exclude", filepath.Join(f.work, "src/.gitignore")))
	const want = "src/.gitignore\nsrc/inner/b.log\nsrc/inner/notes\nsrc/kept\n"
	f.gives("glob", args{"pattern": "*"}, ".gitignore\n"+want)
	f.gives("glob", args{"pattern": "*", "path": "src"}, want)
	f.gives("glob", args{"pattern": "*", "path": "src/inner"}, "src/inner/b.log\nsrc/inner/notes\n")
	holds(t, f.run("git", "ls-files", "-o", "--exclude-standard"), "src/.gitignore\nsrc/inner/\nsrc/kept\n")
	holds(t, f.run("git", "-C", "src/inner", "ls-files", "-o", "--exclude-standard"), "b.log\nnotes\n")
}
