package staged_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/fstool"
)

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// share sets an ACL that gives all to one other user, and nothing to the group or to others.
func (f *fixture) share(name, attribute string) {
	f.t.Helper()
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	const user, namedUser, group, mask, other = 1, 2, 4, 16, 32
	for _, entry := range [][2]uint16{{user, 7}, {namedUser, 7}, {group, 0}, {mask, 7}, {other, 0}} {
		acl = binary.LittleEndian.AppendUint16(acl, entry[0])
		acl = binary.LittleEndian.AppendUint16(acl, entry[1])
		acl = binary.LittleEndian.AppendUint32(acl, 4321)
	}
	err := unix.Setxattr(filepath.Join(f.work, name), attribute, acl, 0)
	if errors.Is(err, errors.ErrUnsupported) {
		testenv.Unavailable(f.t, "the file system has no ACLs")
	}
	f.ok(err)
}

// metadata returns the real tree, with the owner and attributes of each path.
func (f *fixture) metadata() stagetest.Tree {
	tree := stagetest.Read(f.t, f.work)
	buf := make([]byte, 4096)
	for name := range tree {
		path := filepath.Join(f.work, name)
		var st unix.Stat_t
		f.ok(unix.Lstat(path, &st))
		tree[name] += fmt.Sprintf(" %d:%d", st.Uid, st.Gid)
		n, err := unix.Llistxattr(path, buf)
		f.ok(err)
		attributes := strings.FieldsFunc(string(buf[:n]), func(r rune) bool { return r == 0 })
		for _, attribute := range slices.Sorted(slices.Values(attributes)) {
			n, err := unix.Lgetxattr(path, attribute, buf)
			f.ok(err)
			tree[name] += fmt.Sprintf(" %q=%x", attribute, buf[:n])
		}
	}
	return tree
}

// A change is one piece of work, as a script and as calls of the file tools.
type change struct {
	script string
	calls  func(context.Context, *fstool.Files) error
}

func writing(name string) change {
	return change{"printf new > " + name, func(ctx context.Context, files *fstool.Files) error {
		return files.WriteFile(ctx, name, []byte("new"), 0o666)
	}}
}

func making(name string) change {
	return change{"mkdir " + name, func(ctx context.Context, files *fstool.Files) error {
		return files.Mkdir(ctx, name, 0o777)
	}}
}

func moving(from, to string) change {
	return change{"mv " + from + " " + to, func(ctx context.Context, files *fstool.Files) error {
		return files.Rename(ctx, from, to)
	}}
}

// A way makes the changes real.
type way func(f *fixture, changes []change) error

func byFileTools(f *fixture, changes []change) error {
	f.files = fstool.New(f.Guard)
	return byStagedFileTools(f, changes)
}

func byStagedFileTools(f *fixture, changes []change) error {
	ctx := f.Context(capability.Write("."))
	for _, c := range changes {
		if err := c.calls(ctx, f.files); err != nil {
			return err
		}
	}
	return f.applyAsStored()
}

// applyAsStored applies what another process would find of the stage.
func (f *fixture) applyAsStored() error {
	if len(f.stage.Summary().Changes) == 0 {
		return nil
	}
	f.ok(f.stage.Close())
	stored, err := f.store.Get(f.stage.ID())
	f.ok(err)
	return stored.Apply(f.t.Context(), nil)
}

var ways = map[string]way{
	"file tools":        byFileTools,
	"staged file tools": byStagedFileTools,
	"staged commands": func(f *fixture, changes []change) error {
		ctx := f.Context(capability.Write("."), runs)
		for _, c := range changes {
			f.passes(ctx, f.staged, c.script)
		}
		return f.applyAsStored()
	},
	"staged file tools, then a command": func(f *fixture, changes []change) error {
		ctx := f.Context(capability.Write("."), runs)
		last := len(changes) - 1
		for _, c := range changes[:last] {
			f.ok(c.calls(ctx, f.files))
		}
		f.passes(ctx, f.staged, changes[last].script)
		return f.stage.Apply(ctx, nil)
	},
}

func TestChangesLeaveTheMetadataThatTheyWouldBare(t *testing.T) {
	plant := func(t *testing.T) *fixture {
		f := setUp(t, map[string]string{"private": "old", "team/plain": "old", "dir/inner": "old"})
		f.share("private", accessACL)
		f.share("dir", accessACL)
		f.share("dir/inner", accessACL)
		f.share("team", defaultACL)
		f.share(".", defaultACL)
		f.ok(unix.Setxattr(f.work+"/private", "user.origin\xff", []byte("kept"), 0))
		f.ok(os.Chmod(f.work+"/team/plain", 0o640))
		f.ok(os.Chmod(f.work+"/team", 0o775|fs.ModeSetgid))
		return f
	}
	chmod := func(name string) change { return change{script: "chmod 600 " + name} }
	for name, changes := range map[string][]change{
		"a file with an ACL":            {writing("private")},
		"a file beneath a default ACL":  {writing("team/plain")},
		"new beneath a default ACL":     {writing("top"), making("team/sub"), writing("team/sub/new")},
		"a move, and then a write":      {moving("private", "team/moved"), writing("team/moved")},
		"a move to a default ACL":       {moving("team/plain", "plain")},
		"a move of a folder":            {moving("dir", "other"), {script: "true"}},
		"a write, and then a mode":      {writing("private"), chmod("private")},
		"a new file, and then its mode": {writing("team/new"), chmod("team/new")},
		"a program that renames":        {{script: "sed -i s/old/new/ team/plain dir/inner"}},
		"a sticky folder":               {{script: "mkdir -m 1777 drop"}},
	} {
		t.Run(name, func(t *testing.T) {
			bare := plant(t)
			for _, c := range changes {
				cmd := exec.Command("sh", "-ec", c.script)
				cmd.Dir = bare.work
				bare.ok(cmd.Run())
			}
			callable := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.script == "true" })
			onlyScript := slices.ContainsFunc(callable, func(c change) bool { return c.calls == nil })
			for wayName, do := range ways {
				// An overlay has mv copy a folder, and the sandbox cannot name the ACL's user.
				copies := name == "a move of a folder" && strings.Contains(wayName, "command")
				if copies || onlyScript && strings.HasSuffix(wayName, "file tools") {
					continue
				}
				t.Run(wayName, func(t *testing.T) {
					f := plant(t)
					f.ok(do(f, callable))
					if diff := cmp.Diff(bare.metadata(), f.metadata()); diff != "" {
						t.Errorf("(-bare +got):\n%s", diff)
					}
				})
			}
		})
	}
}

func TestWhatAReplacementLosesIsLogged(t *testing.T) {
	for name, do := range ways {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, map[string]string{"linked": "old", "program": "old", "plain": "old"})
			outside := filepath.Dir(f.work) + "/outside"
			f.ok(os.Link(f.work+"/linked", outside))
			f.ok(os.Chmod(f.work+"/program", 0o755|fs.ModeSetgid))
			f.ok(do(f, []change{writing("plain"), writing("program"), writing("linked")}))
			if data, err := os.ReadFile(outside); err != nil || string(data) != "old" {
				t.Errorf("the name outside the grant holds %q, %v", data, err)
			}
			logged := fmt.Sprintf("%+v", f.Records(provenance.Filter{Tool: "fs.replaced"}))
			for text, want := range map[string]bool{"hard link": true, "setgid": true, "/plain": false} {
				if strings.Contains(logged, text) != want {
					t.Errorf("looking for %q in %s", text, logged)
				}
			}
		})
	}
}

func TestAStageSaysWhatItCannotKeep(t *testing.T) {
	f := setUp(t, map[string]string{"linked": "old", "dir/f": ""})
	f.ok(os.Link(f.work+"/linked", f.work+"/other"))
	ctx := f.Context(capability.Write("."), runs)
	f.passes(ctx, f.staged, "printf new > linked; chmod 1777 dir")
	var diff strings.Builder
	f.ok(f.stage.Diff(ctx, &diff))
	f.ok(f.stage.Apply(ctx, nil))
	for _, text := range []string{diff.String(), strings.Join(f.stage.Notes(), "\n")} {
		if !strings.Contains(text, "linked") || !strings.Contains(text, "other hard links") {
			t.Errorf("it says %q", text)
		}
	}
	// Without its sticky bit, the folder would be open to all.
	if mode := stagetest.Read(t, f.work)["dir"]; mode != f.old["dir"] {
		t.Errorf("the folder is %s", mode)
	}
	logged := fmt.Sprintf("%+v", f.Records(provenance.Filter{Tool: "fs.replaced"}))
	if !strings.Contains(logged, "not kept") {
		t.Errorf("logged %s", logged)
	}
}

func TestAMoveIsRefusedWhereTheRealPathWouldKeepItsACL(t *testing.T) {
	for _, shared := range []string{"new", "old", "new/same"} {
		t.Run(shared, func(t *testing.T) {
			f := setUp(t, map[string]string{"old/same": "", "new/same": ""})
			f.share(shared, accessACL)
			f.ok(errors.Join(os.Chmod(f.work+"/old/same", 0o640), os.Chmod(f.work+"/new/same", 0o640)))
			before, ctx := f.metadata(), f.Context(capability.Write("."))
			f.ok(f.files.Rename(ctx, "old", "aside"))
			if err := f.files.Rename(ctx, "new", "old"); !errors.Is(err, syscall.EXDEV) {
				t.Fatalf("the move gave %v", err)
			}
			f.ok(f.files.Rename(ctx, "aside", "old"))
			f.ok(f.applyAsStored())
			if diff := cmp.Diff(before, f.metadata()); diff != "" {
				t.Errorf("(-before +got):\n%s", diff)
			}
		})
	}
}

func TestAFolderThatIsMadeAgainIsNotOpenedToItsGroup(t *testing.T) {
	removing := change{"rmdir dir", func(ctx context.Context, files *fstool.Files) error {
		return files.Remove(ctx, "dir")
	}}
	for name, do := range ways {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, nil)
			f.ok(os.Mkdir(f.work+"/dir", 0o700))
			f.share(".", defaultACL)
			f.ok(do(f, []change{removing, making("dir")}))
			if got := f.metadata()["dir"]; !strings.Contains(got, accessACL) {
				if info, err := os.Stat(f.work + "/dir"); err != nil || info.Mode().Perm() != 0o700 {
					t.Errorf("the folder is %s", got)
				}
			}
		})
	}
}

func TestAFileThatLosesItsACLIsNotOpenedToItsGroup(t *testing.T) {
	for script, name := range map[string]string{
		"cp -a dir/shared copy":                    "copy",
		"cp -p dir/shared team/plain":              "team/plain",
		"cp -a dir/. team":                         "team",
		"mv dir moved":                             "moved",
		"printf new >team/t; mv team/t team/plain": "team/plain",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := setUp(t, map[string]string{"dir/shared": "new", "team/plain": "old"})
			f.ok(errors.Join(os.Chmod(f.work+"/team/plain", 0o600), os.Chmod(f.work+"/team", 0o700)))
			f.share("dir", accessACL)
			f.share("dir/shared", accessACL)
			f.share("team", defaultACL)
			f.passes(f.Context(capability.Write("."), runs), f.staged, script+" || true")
			f.ok(f.applyAsStored())
			info, err := os.Stat(filepath.Join(f.work, name))
			f.ok(err)
			if got := f.metadata()[name]; info.Mode()&0o070 != 0 && !strings.Contains(got, accessACL) {
				t.Errorf("%s is %s", name, got)
			}
		})
	}
}

// The ids of an ordinary user, who is in two groups, and of a stranger.
const self, team, stranger = 4001, 4002, 4003

// asOrdinaryUser has the process act as self until the test ends.
func asOrdinaryUser(t *testing.T) (chown func(path string, uid, gid int, mode fs.FileMode) error) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make another user's files") // which nothing that CI installs can change
	}
	groups, err := syscall.Getgroups()
	gid := os.Getegid()
	err = errors.Join(err, syscall.Setgroups([]int{team}), syscall.Setegid(self), syscall.Seteuid(self))
	if err != nil {
		testenv.Unavailable(t, "root cannot become another user: "+err.Error())
	}
	t.Cleanup(func() {
		if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(gid), syscall.Setgroups(groups)); err != nil {
			t.Fatal(err)
		}
	})
	return func(path string, uid, gid int, mode fs.FileMode) error {
		return errors.Join(syscall.Seteuid(0), os.Chown(path, uid, gid), os.Chmod(path, mode), syscall.Seteuid(self))
	}
}

func TestAnOwnerOrGroupThatCannotBeKept(t *testing.T) {
	for name, c := range map[string]struct {
		uid, gid int
		mode     fs.FileMode
		want     string // the file afterwards, or "" if it must be refused
	}{
		"one's other group":             {self, team, 0o640, "-rw-r----- new 4001:4002"},
		"a group that alone may read":   {self, stranger, 0o640, ""},
		"a group that is kept out":      {self, stranger, 0o604, ""},
		"a group like any other":        {self, stranger, 0o644, "-rw-r--r-- new 4001:4001"},
		"shared with the team":          {stranger, team, 0o660, "-rw-rw---- new 4001:4002"},
		"its owner alone may run it":    {stranger, team, 0o760, ""},
		"only its owner may write":      {stranger, team, 0o644, ""},
		"not even its owner may write":  {self, self, 0o444, ""},
		"setgid that runs as no others": {self, team, 0o640 | fs.ModeSetgid, "grw-r----- new 4001:4002"},
	} {
		for _, wayName := range []string{"file tools", "staged file tools"} {
			t.Run(name+"/"+wayName, func(t *testing.T) {
				chown := asOrdinaryUser(t)
				f := setUp(t, map[string]string{"f": "old"})
				f.ok(chown(f.work+"/f", c.uid, c.gid, c.mode))
				want := stagetest.Tree{"f": c.want}
				if c.want == "" {
					want = f.metadata()
				}
				err := ways[wayName](f, []change{writing("f")})
				if c.want == "" {
					f.is(err, fs.ErrPermission)
					f.ok(f.stage.Apply(t.Context(), nil)) // the refusal left nothing in its way
				} else {
					f.ok(err)
				}
				if diff := cmp.Diff(want, f.metadata()); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}
