package fileop

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// scoped returns a planner that has only a scope: all of a scratch folder, less the
// patterns that are read-only and those named "secret".
func scoped(t testing.TB, readOnly ...string) *Planner {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"f": "", "g": "", "d/x": "", "hides/secret": "", "fixed": ""})
	err := errors.Join(os.Symlink("f", dir+"/tof"), os.Symlink("fixed", dir+"/tofixed"), os.Symlink("d", dir+"/tod"))
	exceptions := []capability.Exception{{Base: dir, Pattern: "secret"}}
	readable, readErr := capability.NewPathSet([]string{dir + "/"}, exceptions...)
	for _, pattern := range append(readOnly, "/fixed") {
		exceptions = append(exceptions, capability.Exception{Base: dir, Pattern: pattern})
	}
	writable, writeErr := capability.NewPathSet([]string{dir + "/"}, exceptions...)
	scope, scopeErr := capability.Effects{Read: readable, Write: writable, Delete: writable}.Scope(nil)
	if err := errors.Join(err, readErr, writeErr, scopeErr); err != nil {
		t.Fatal(err)
	}
	return &Planner{
		Workspace: dir,
		Tree:      disk.Host{},
		Writable:  func() (capability.PathSet, error) { return writable, nil },
		Check: func(effects ...capability.Effect) error {
			for _, e := range effects {
				if err := scope.CheckEffect(e); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// spell gives each effect as its initial and its path, with a slash for a folder.
func spell(p *Planner, plan *Plan) string {
	var words []string
	for _, e := range plan.Effects {
		word := e.Kind.String()[len("fs."):][:1] + ":" + strings.TrimPrefix(e.Target, p.Workspace+"/")
		if e.Dir {
			word += "/"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestTheEffectsOfEachVerb(t *testing.T) {
	p := scoped(t)
	for op, want := range map[Op]string{
		{Verb: Read, Name: "tof"}:                        "r:f",
		{Verb: Read, Name: "tof", NoFollow: true}:        "r:tof",
		{Verb: Read, Name: "tod/", NoFollow: true}:       "r:d/",
		{Verb: Read, Name: "x", Dir: p.Workspace + "/d"}: "r:d/x",
		{Verb: List, Name: "d"}:                          "r:d/",
		{Verb: Write, Name: "n/m"}:                       "w:n/m",
		{Verb: Write, Name: "n/m", All: true}:            "w:n/m w:n/",
		{Verb: ReadWrite, Name: "tof"}:                   "w:f r:f",
		{Verb: SetMeta, Name: "tod"}:                     "w:d/",
		{Verb: Mkdir, Name: "n"}:                         "w:n/",
		{Verb: Symlink, Name: "tof"}:                     "w:tof",
		{Verb: Remove, Name: "tod/"}:                     "d:tod",
		{Verb: Remove, Name: "d", All: true}:             "d:d/ d:d/x",
		{Verb: Rename, Name: "d", To: "n"}:               "r:d/ d:d/ w:n/ r:d/x d:d/x w:n/x",
		{Verb: Replace, Name: "f", To: "g"}:              "r:f d:f w:g",
		{Verb: Replace, Name: "f", To: "d"}:              "r:f d:f w:d",
		{Verb: Exchange, Name: "f", To: "d"}:             "r:f d:f w:d r:d/ d:d/ w:f/ r:d/x d:d/x w:f/x",
		{Verb: HardLink, Name: "tof", To: "n"}:           "r:f w:f w:n",
	} {
		if plan, err := p.Decide(op); err != nil || spell(p, plan) != want {
			t.Errorf("%+v: got %q, %v; want %q", op, spell(p, plan), err, want)
		}
	}
}

func TestWhatIsDenied(t *testing.T) {
	p, open := scoped(t, "/way/hooks", "/n/x"), scoped(t)
	for _, op := range []Op{
		{Verb: Symlink, Name: "way"},
		{Verb: Symlink, Name: "WAY"},
		{Verb: Rename, Name: "tof", To: "way"},
		{Verb: Exchange, Name: "way", To: "tof"},
		{Verb: HardLink, Name: "tof", To: "way", NoFollow: true},
		{Verb: Rename, Name: "d", To: "n"},
		{Verb: Exchange, Name: "n", To: "d"},
	} {
		if _, err := open.Decide(op); err != nil {
			t.Errorf("%+v with nothing protected: %v", op, err)
		}
		if _, err := p.Decide(op); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("%+v: %v", op, err)
		}
	}
	for _, op := range []Op{
		{Verb: Write, Name: "tofixed"},
		{Verb: SetMeta, Name: "tofixed"},
		{Verb: HardLink, Name: "fixed", To: "m"},
		{Verb: Replace, Name: "f", To: "fixed"},
		{Verb: Rename, Name: "hides", To: "m"},
		{Verb: Exchange, Name: "f", To: "hides"},
		{Verb: Rename, Name: "f", To: ".writlet-tmp-a"},
		{Verb: -1, Name: "f"},
	} {
		if _, err := p.Decide(op); !errors.Is(err, capability.ErrDenied) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: %v", op, err)
		}
	}
}

func TestASymlinkIsRefusedInEitherFold(t *testing.T) {
	// Only as it is written does the first begin with "e", and only once composed is the second "é".
	for pattern, name := range map[string]string{"/e*/hooks": "e\u0301", "/\u00e9/hooks": "e\u0301"} {
		p := scoped(t, pattern)
		_, err := p.Decide(Op{Verb: Symlink, Name: name})
		_, changeErr := p.DecideChange(filepath.Join(p.Workspace, name), Absent, SymlinkFile)
		if !errors.Is(err, capability.ErrDenied) || !errors.Is(changeErr, capability.ErrDenied) {
			t.Errorf("%+q under %+q: %v; as a change: %v", name, pattern, err, changeErr)
		}
	}
}

func TestAFolderThatCannotBeListedIsNotAllowedToMove(t *testing.T) {
	p := scoped(t)
	p.Tree = unlistable{}
	if _, err := p.Decide(Op{Verb: Replace, Name: "hides", To: "n"}); !errors.Is(err, unix.EACCES) {
		t.Errorf("got %v", err)
	}
}

type unlistable struct{ disk.Host }

func (unlistable) List(string) ([]*disk.Info, error) { return nil, unix.EACCES }

func TestAPinnedNameStaysInItsFolder(t *testing.T) {
	p := scoped(t)
	_, at, to, err := p.DecidePinned(Op{Verb: Rename, Name: "tod/x", To: "tod/y"})
	if err != nil {
		t.Fatal(err)
	}
	defer at.Close()
	defer to.Close()
	dir := p.Workspace
	err = errors.Join(
		os.Rename(dir+"/d", dir+"/moved"), os.Symlink("hides", dir+"/d"), disk.RenameNew(at.Dir, at.Name, to.Dir, to.Name))
	if _, statErr := os.Lstat(dir + "/moved/y"); err != nil || statErr != nil {
		t.Error(err, statErr)
	}
	for name, want := range map[string]error{
		"f": nil, "absent": unix.ENOENT, "absent/x": unix.ENOENT, "absent/../f": unix.ENOENT, "f/": unix.ENOTDIR, "f/../g": unix.ENOTDIR,
	} {
		_, at, _, err := p.DecidePinned(Op{Verb: Read, Name: name})
		at.Close()
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func BenchmarkDecidePinned(b *testing.B) {
	p := scoped(b)
	b.ReportAllocs()
	for b.Loop() {
		_, at, _, err := p.DecidePinned(Op{Verb: Read, Name: "d/x"})
		if err != nil {
			b.Fatal(err)
		}
		at.Close()
	}
}
