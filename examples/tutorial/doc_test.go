package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability/policy"
)

func Example() {
	main()
	// Output:
	// paid 80 to user-17
	// paid 5 to user-17
	// denied: argument amount
	// 2 calls verified
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheDocShowsThisCode(t *testing.T) {
	sources := map[string]string{
		"go":   read(t, "main.go") + read(t, "main_test.go"),
		"yaml": read(t, "policy.yaml") + read(t, "cases.yaml"),
		"text": strings.ReplaceAll(read(t, "doc_test.go"), "\t// ", ""), // the example's output
	}
	seen := map[string]bool{}
	blocks := regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/tutorial.md"), -1)
	for _, block := range blocks {
		language, code := block[1], block[2]
		seen[language] = true
		if language != "sh" && !strings.Contains(sources[language], code) {
			t.Errorf("this is not in examples/tutorial:\n%s", code)
		}
	}
	for language := range sources {
		if !seen[language] {
			t.Errorf("the doc has no %s block", language)
		}
	}
}

func TestTheCasesPass(t *testing.T) {
	cases, err := policy.ParseCases("cases.yaml", []byte(read(t, "cases.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	w, err := writlet.Config{Policy: "policy.yaml", Home: t.TempDir(), Subject: "user-17"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	if failures, err := policy.Test(w.Context(t.Context()), cases, w.Check); err != nil || len(failures) > 0 {
		t.Errorf("got %+v, %v", failures, err)
	}
}
