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

type Spare struct{ Name string }

func (*handle) Flush() {}
`

// page shows all of sample but Spare and Flush, and some names that it may gain.
const page = "Set `Config.Name`, `Depth` and `Size`. Spare and Flush are only words here.\n" +
	"```go\nh, err := sample.Config{}.Open(sample.Limit)\nother.Spare()\n```\n" +
	"```sh\nFlush\n```\n" +
	"See `ErrGone`, `Store`, `Sealed`, `Func`, `New` and `sample.Remove`."

func judge(t *testing.T, m mode, record, source, page string) error {
	features, docs := featuresOf(t, source), newShown()
	docs.addPage(page)
	return m.reconcile(record, linesOfAll(features), docs.promised(features))
}

func featuresOf(t *testing.T, source string) []feature {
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
		"an undocumented type":        {"type Spare", "type spare", harmless},
		"an undocumented method":      {"Flush()", "Flush(int)", harmless},
		"an undocumented addition":    {"func Remove", "func Other() {}\nfunc Remove", harmless},
		"a renamed parameter":         {"dir string", "folder string", harmless},
		"a private field":             {"private int", "other bool", harmless},
	} {
		t.Run(name, func(t *testing.T) {
			record, changed := filepath.Join(t.TempDir(), "record.txt"), strings.Replace(sample, c.from, c.to, 1)
			if err := judge(t, mode{update: true}, record, sample, page); err != nil || !strings.Contains(sample, c.from) {
				t.Fatalf("no change was made: %v", err)
			}
			before, _ := os.ReadFile(record)
			if err := judge(t, mode{}, record, changed, page); (err == nil) != (c.want == harmless) || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			err := judge(t, mode{update: true}, record, changed, page)
			if after, _ := os.ReadFile(record); (err != nil) != (c.want == breaking) || (string(after) != string(before)) != (c.want == addition) {
				t.Errorf("updating gave %v, and the record\n%s", err, after)
			}
			if judge(t, mode{update: true, force: true}, record, changed, page) != nil || judge(t, mode{}, record, changed, page) != nil {
				t.Error("forcing did not record the change")
			}
		})
	}
}

func TestANameTakenOutOfTheDocsIsStillKept(t *testing.T) {
	record := filepath.Join(t.TempDir(), "record.txt")
	for _, page := range []string{page, "`Spare`"} {
		if err := judge(t, mode{update: true}, record, sample, page); err != nil {
			t.Fatal(err)
		}
	}
	if err := judge(t, mode{}, record, strings.Replace(sample, "func Remove", "func remove", 1), "`Spare`"); err == nil {
		t.Error("removing it passed")
	}
}
