package stage

import (
	"path"
	"testing"
)

// FuzzManifest checks that each change in a manifest that loads has a clean path,
// a token that answers for it, and its content inside the stage.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"version":1,"workspace":"/w\\xff"}
{"author":["e30.e30.AA"],"entries":[{"path":"/w/a","after":{"kind":"file","mode":420},"object":"o","parts":[{"wrote":{"kind":"file","mode":420}}]}]}
{"entries":[{"path":"/w/b","before":{"kind":"folder"},"parts":[{"author":0,"deleted":true}]},{"path":"/w/c"}]}
`))
	f.Fuzz(func(t *testing.T, text []byte) {
		s := &Stage{store: &Store{dir: "/state"}, id: "id", table: table{}}
		if s.parse(text) != nil {
			return
		}
		for _, c := range s.Summary().Changes {
			if !path.IsAbs(c.Path) || path.Clean(c.Path) != c.Path || len(c.Tokens) == 0 || c.Before == c.After {
				t.Fatalf("loaded %+v", c)
			}
			if actual, err := s.locate(c.Path); err == nil && path.Dir(path.Clean(actual)) != "/state/id/objects" {
				t.Fatalf("the content of %q is at %q", c.Path, actual)
			}
		}
	})
}
