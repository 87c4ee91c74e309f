package home

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// FuzzGrants checks that a file of saved grants holds only for its own workspace, that a change
// keeps all that it had, and that one which is refused is left as it is.
func FuzzGrants(f *testing.F) {
	f.Add([]byte(`{"version":1,"workspace":"/","grants":["{net: {allow: [\"example.com\"]}}"]}`))
	f.Add([]byte(`{"version":2,"grants":["a"]}`))
	f.Add([]byte(`{"version":1,"grants":["a",`))
	d, workspace := Dir(f.TempDir()), filepath.FromSlash("/srv/project")
	name := d.grantsFile(workspace)
	if err := os.Mkdir(filepath.Dir(name), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		before, refusal := d.readGrants(workspace)
		err := d.ChangeGrants(workspace, func(old []string) ([]string, error) { return append(old, "new"), nil })
		if refusal != nil {
			if now, _ := os.ReadFile(name); err == nil || !bytes.Equal(now, data) {
				t.Fatalf("a refused file became %q", now)
			}
			return
		}
		after, err := d.Grants(filepath.Join(workspace, "sub"))
		if err != nil || len(after) != 1 || after[0].Workspace != workspace ||
			!slices.Equal(after[0].Grants, append(before.Grants, "new")) {
			t.Errorf("%+v became %+v, %v", before, after, err)
		}
	})
}
