package compat

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/home"
)

func TestSavedGrantsOpenWhole(t *testing.T) {
	want := []string{
		`{files: {read: ["/srv/data/"]}}`,
		`{exec: {sockets: ["/run/db.sock"], publish: ["5173"]}, net: {allow: ["example.com"]}}`,
	}
	for _, dir := range must(filepath.Glob("testdata/grants/*")) {
		var got []string
		for _, saved := range must(home.Dir(dir).Grants("/srv/project/sub")) {
			for _, text := range saved.Grants {
				got = append(got, must(policy.Parse("grant", []byte(text))).Request().String())
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q", dir, got)
		}
	}
}

func TestLaterSavedGrantsAreRefused(t *testing.T) {
	f := fixture(t.TempDir())
	check(t, os.CopyFS(string(f), os.DirFS("testdata/grants/v1")))
	f.raise(t, "grants/*.json", `"version": 1`, `"version": 9`)
	_, err := home.Dir(f).Grants("/srv/project")
	says(t, err, "upgrade")
}
