package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sample = `package sample

const Limit = 8

var ErrGone error

type Store interface{ Add(name string) error }

type Sealed interface{ seal() }

type Config struct {
	Name string "json:\"name\""
	inner
}

type inner struct{ Depth int }

func (Config) Open(dir string, more ...int) (*handle, error) { return nil, nil }

type handle struct{ private int }

func (*handle) Close() {}

type Func[In ~int | ~string] func(In) <-chan In

func Remove() {}
`

func featuresOf(t *testing.T, source string) []string {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "sample.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check(module+"/sample", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return describe(pkg)
}

func TestChangesAreJudged(t *testing.T) {
	const breaking, addition, harmless = "a breaking change", "an addition", ""
	for name, c := range map[string]struct{ from, to, want string }{
		"a removed name":              {"func Remove", "func remove", breaking},
		"a changed signature":         {"more ...int", "more []int", breaking},
		"a method for an interface":   {"error }", "error; Read() }", breaking},
		"a sealed interface":          {"error }", "error; seal() }", breaking},
		"a changed constant":          {"= 8", "= 9", breaking},
		"a changed tag":               {`\"name\"`, `\"id\"`, breaking},
		"a pointer receiver":          {"(Config)", "(*Config)", breaking},
		"a struct no longer compared": {"\tinner\n", "\tinner\n\tlist []int\n", breaking},
		"a promoted field":            {"Depth int", "depth int", breaking},
		"a hidden type's method":      {"Close()", "Stop()", breaking},
		"a narrower constraint":       {"~int | ~string", "~int", breaking},
		"a channel's direction":       {"<-chan", "chan<-", breaking},
		"a new function":              {"func Remove", "func New() {}\nfunc Remove", addition},
		"a new field":                 {"\tinner\n", "\tinner\n\tSize int\n", addition},
		"a sealed interface's method": {"seal() }", "seal(); Read() }", addition},
		"a renamed parameter":         {"dir string", "folder string", harmless},
		"a private field":             {"private int", "other bool", harmless},
	} {
		t.Run(name, func(t *testing.T) {
			record, changed := filepath.Join(t.TempDir(), "record.txt"), featuresOf(t, strings.Replace(sample, c.from, c.to, 1))
			if err := (mode{update: true}).reconcile(record, featuresOf(t, sample)); err != nil || !strings.Contains(sample, c.from) {
				t.Fatalf("no change was made: %v", err)
			}
			before, _ := os.ReadFile(record)
			if err := (mode{}).reconcile(record, changed); (err == nil) != (c.want == harmless) || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			err := mode{update: true}.reconcile(record, changed)
			if after, _ := os.ReadFile(record); (err != nil) != (c.want == breaking) || (string(after) != string(before)) != (c.want == addition) {
				t.Errorf("updating gave %v, and the record\n%s", err, after)
			}
			if (mode{update: true, force: true}).reconcile(record, changed) != nil || (mode{}).reconcile(record, changed) != nil {
				t.Error("forcing did not record the change")
			}
		})
	}
}
