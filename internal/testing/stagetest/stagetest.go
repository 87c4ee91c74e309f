// Package stagetest compares whole trees, for tests of staging.
package stagetest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A Tree has the mode and content of each path beneath a folder.
type Tree map[string]string

// Read returns what dir holds now.
func Read(t testing.TB, dir string) Tree {
	t.Helper()
	tree := Tree{}
	err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		content, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(name)
			content = string(data)
		}
		tree[name[len(dir)+1:]] = fmt.Sprint(info.Mode(), " ", content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// Expect fails the test unless dir holds just the tree.
func (want Tree) Expect(t testing.TB, dir string) {
	t.Helper()
	if diff := cmp.Diff(want, Read(t, dir)); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", dir, diff)
	}
}
