package writlet_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability/policy"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func block(t *testing.T, text, language string) string {
	t.Helper()
	found := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("there is no %s block", language)
	}
	return found[1]
}

func TestReadmeCodeIsReal(t *testing.T) {
	readme := read(t, "README.md")
	if !strings.Contains(read(t, "examples/guarded/main.go"), block(t, readme, "go")) {
		t.Error("the README's Go is not that of examples/guarded")
	}
	if _, err := policy.Parse("README.md", []byte(block(t, readme, "yaml"))); err != nil {
		t.Error(err)
	}
}

func TestDocsLinkToWhatExists(t *testing.T) {
	pages, _ := filepath.Glob("docs/*.md")
	readme := read(t, "README.md")
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md") {
		if page != "README.md" && !strings.Contains(readme, "("+filepath.ToSlash(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[#)]`).FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
