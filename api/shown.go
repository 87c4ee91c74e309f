package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

// shown is what the user docs show of Go names. It goes by text, so where it
// errs it keeps a name that no doc meant.
type shown struct {
	words     map[string]bool // every exported identifier
	qualified map[string]bool // as in "tools.Wrap"
	bare      map[string]bool // in a page, with no qualifier, as in "`Wrap`"
}

var (
	codeInPage = regexp.MustCompile("(?s)```go\n.*?```|```.*?```|`[^`\n]+`")
	identifier = regexp.MustCompile(`(\w*\.)?\b([A-Z]\w*)`)
)

// implied are the methods that a program calls through the standard library's
// interfaces, and so without naming them.
var implied = strings.Fields("Close Error Is MarshalJSON Read RoundTrip String UnmarshalJSON Unwrap")

func newShown() shown {
	s := shown{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, name := range implied {
		s.words[name] = true
	}
	return s
}

// readShown reads the README, docs, examples and Example functions under root.
func readShown(root string) (shown, error) {
	s, tree := newShown(), os.DirFS(root)
	return s, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() && (d.Name() == ".git" || d.Name() == "node_modules") {
			return fs.SkipDir
		}
		isPage := name == "README.md" || path.Dir(name) == "docs"
		inExamples := strings.HasPrefix(name, "examples/") && !strings.HasSuffix(name, "_test.go")
		isExample := inExamples || strings.HasPrefix(d.Name(), "example_")
		if !isPage && (!isExample || path.Ext(name) != ".go") {
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		if isPage {
			s.addPage(string(data))
		} else {
			s.addCode(string(data), false)
		}
		return err
	})
}

func (s shown) addPage(text string) {
	for _, code := range codeInPage.FindAllString(text, -1) {
		if isSpan := !strings.HasPrefix(code, "```"); isSpan || strings.HasPrefix(code, "```go") {
			s.addCode(code, isSpan)
		}
	}
}

func (s shown) addCode(code string, isSpan bool) {
	for _, found := range identifier.FindAllStringSubmatch(code, -1) {
		qualifier, name := found[1], found[2]
		s.words[name] = true
		s.qualified[qualifier+name] = true
		if isSpan && qualifier == "" {
			s.bare[name] = true
		}
		if owner, ok := strings.CutSuffix(qualifier, "."); ok && isSpan && owner != strings.ToLower(owner) {
			s.bare[owner] = true // as in "`Config.Approve`"
		}
	}
}

// promised returns the lines of the features that the docs show, and of the types
// that those take or give. Of a type, only the members that are shown count.
func (s shown) promised(features []feature) (lines []string) {
	reached := map[string]bool{}
	for _, f := range features {
		_, name, _ := strings.Cut(path.Base(f.owner), ".")
		reached[f.owner] = name == "" || s.qualified[path.Base(f.owner)] || s.bare[name]
	}
	kept := make([]bool, len(features))
	for grew := true; grew; {
		grew = false
		for i, f := range features {
			if kept[i] || !reached[f.owner] || f.member != "" && !s.words[f.member] {
				continue
			}
			kept[i], grew = true, true
			lines = append(lines, f.line)
			for _, used := range f.uses {
				reached[used] = true
			}
		}
	}
	return lines
}
