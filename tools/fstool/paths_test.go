package fstool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

func TestRelativeNamesStartAtTheWorkspace(t *testing.T) {
	x := setUp(t, map[string]string{"a": "inside", "../elsewhere/a": secret})
	t.Chdir(x.path("../elsewhere"))
	ctx := x.Context(capability.Write("."))
	for _, name := range []string{"a", "./a", ".//a", "absent/../a", "../ws/a", x.path("a")} {
		x.reads(ctx, name, "inside")
	}
	must(t, x.WriteFile(ctx, "b", []byte("new"), 0o644))
	same(t, x.snapshot()["b"], "new")
}

func TestWorkspaceBehindALink(t *testing.T) {
	x := setUp(t, map[string]string{"a": "inside", ".env": secret, "../alias": "-> ws"})
	h := guardtest.New(t, x.path("../alias"))
	x.Files = New(h.Guard)
	ctx := h.Context(capability.Write("."))
	for _, folder := range []string{".", x.ws, x.path("../alias")} {
		x.reads(ctx, filepath.Join(folder, "a"), "inside")
		must(t, x.WriteFile(ctx, filepath.Join(folder, "a"), []byte("inside"), 0o644))
		if _, err := x.ReadFile(ctx, filepath.Join(folder, ".env")); !isDenial(err) {
			t.Errorf(".env in %s: %v", folder, err)
		}
	}
}

func TestWaysOutOfAGrantAreDenied(t *testing.T) {
	x := setUp(t, map[string]string{
		"src/spare": "", "src/key.pem": secret, "src/prod/x": secret, "src/.env": secret,
		"other/x": secret, "other/deep/": "", "src-old/x": secret, "../outside/x": secret,
		"src/up": "-> ..", "src/out": "-> $WS/../outside", "src/deep": "-> ../other/deep", "src/here": "-> .",
		"src/notes.txt": "-> .env", "src/absolute": "-> $WS/other/x", "src/chain": "-> notes.txt", "src/dangling": "-> ../other/new",
	})
	ctx := x.Context(capability.Write("src"), capability.Deny("*.pem", "src/prod"))
	before := x.snapshot()
	denies := func(opName string, op operation, names ...string) {
		for _, name := range names {
			if err := op(x.Files, ctx, name); !isDenial(err) {
				t.Errorf("%s(%q) = %v, want a denial", opName, name, err)
			}
		}
	}
	for opName, op := range everyOp {
		denies(opName, op, "src/../other/x", x.ws+"/src/../other/x", "src-old/x", "../outside/x", "src/..", "/",
			"src/key.pem", x.path("src/key.pem"), "src/KEY.PEM", x.path("src/prod/x"), "src/here/prod", "src/.env",
			"src/up/other/x", "src/out/x", "src/deep/../x", x.State, "src/.writlet-tmp-A", "", "src/a\x00b", "src/"+strings.Repeat("a/", 3000))
	}
	for opName, op := range followingOps {
		denies(opName, op, "src/absolute", "src/dangling", "src/out", "src/notes.txt", "src/chain")
	}
	same(t, x.snapshot(), before)
}

func TestLinksToGrantedTargetsAreFollowed(t *testing.T) {
	x := setUp(t, map[string]string{
		"src/dir/a": "old", "src/relative": "-> dir/a", "src/absolute": "-> $WS/src/dir/a", "src/folder": "-> dir/",
		"src/round": "-> ../../outside/back", "../outside/back": "-> ../ws/src/dir/a", "src/dangling": "-> dir/new/b",
	})
	ctx := x.Context(capability.Write("src"))
	for _, name := range []string{"src/relative", "src/absolute", "src/folder/a", "src/round", "../outside/back", "src/folder/../dir/a"} {
		must(t, x.WriteFile(ctx, name, []byte(name), 0o644))
		same(t, x.snapshot()["src/dir/a"], name)
		x.reads(ctx, name, name)
		same(t, x.lastRecord().Effects[0].Target, x.path("src/dir/a"))
	}
	must(t, x.WriteFile(ctx, "src/dangling", []byte("made"), 0o644))
	same(t, x.snapshot()["src/dir/new/b"], "made")
	same(t, x.snapshot()["src/relative"], "-> dir/a")
}

func TestALinkItselfNeedsNoGrantOfItsTarget(t *testing.T) {
	x := setUp(t, map[string]string{".env": secret, "notes": "-> .env"})
	ctx := x.Context(capability.Write("."))
	info, err := x.Lstat(ctx, "notes")
	must(t, err)
	same(t, info.Mode().Type(), fs.ModeSymlink)
	must(t, x.Rename(ctx, "notes", "moved"))
	target, err := x.Readlink(ctx, "moved")
	must(t, err)
	same(t, target, ".env")
	must(t, x.Remove(ctx, "moved"))
	same(t, x.snapshot(), map[string]string{"../": "", "./": "", ".env": secret})
}

func TestLinkLoops(t *testing.T) {
	x := setUp(t, map[string]string{"a": "-> b", "b": "-> a", "grow": "-> grow/grow"})
	ctx := x.Context(capability.Write("."))
	for _, op := range followingOps {
		for _, name := range []string{"a", "a/x", "grow"} {
			x.changesNothing(syscall.ELOOP, func() error { return op(x.Files, ctx, name) })
		}
	}
}

func TestARootThatBecomesALinkGrantsNothing(t *testing.T) {
	x := setUp(t, map[string]string{"src/x": "", "../outside/x": secret})
	ctx := x.Context(capability.Write("src"))
	must(t, os.RemoveAll(x.path("src")))
	x.plant(map[string]string{"src": "-> ../outside"})
	for _, op := range everyOp {
		x.changesNothing(capability.ErrDenied, func() error { return op(x.Files, ctx, "src/x") })
	}
	if _, err := policy.Resolve(capability.Write("src"), x.ws); err == nil || !strings.Contains(err.Error(), x.path("src")) {
		t.Errorf("a new grant through the link: %v", err)
	}
}

func TestADenialIsTheSameWhateverIsThere(t *testing.T) {
	x := setUp(t, map[string]string{"src/spare": "", "other/": "", "../outside/x": secret})
	ctx := x.Context(capability.Write("src"), capability.Deny("src/hidden"))
	for _, name := range []string{"other/thing", "src/hidden"} {
		answers := func() map[string]string {
			all := map[string]string{}
			for opName, op := range everyOp {
				for _, suffix := range []string{"", "/", "/x", "/x/y", "/.", "/x/.."} {
					err := op(x.Files, ctx, name+suffix)
					if !isDenial(err) {
						t.Errorf("%s(%q) = %v, want a denial", opName, name+suffix, err)
					}
					all[opName+suffix] = fmt.Sprint(err)
				}
			}
			_, err := x.FS(ctx).Open(name)
			all["FS"] = fmt.Sprint(err)
			return all
		}
		whenAbsent := answers()
		for _, there := range []map[string]string{
			{name: secret}, {name + "/": ""}, {name + "/x/y": secret},
			{name: "-> $WS/../outside"}, {name: "-> $WS/other/nowhere"}, {name: "-> " + filepath.Base(name)},
		} {
			x.plant(there)
			same(t, answers(), whenAbsent)
			must(t, os.RemoveAll(x.path(name)))
		}
	}
}

// The rule for ".env" spares folders, so what lies beneath the name is granted.
func TestADeniedFileIsNotRevealedByTreatingItAsAFolder(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Read("."))
	answers := func() (all []string) {
		for _, name := range []string{".env", ".env/", ".env/x", ".ENV", ".env/../absent"} {
			for _, op := range []string{"ReadFile", "ReadDir", "Stat"} {
				all = append(all, fmt.Sprint(followingOps[op](x.Files, ctx, name)))
			}
		}
		return all
	}
	whenAbsent := answers()
	x.plant(map[string]string{".env": secret})
	same(t, answers(), whenAbsent)
}

func TestListingsLeaveOutWhatIsDenied(t *testing.T) {
	x := setUp(t, map[string]string{
		"src/b": "", "src/a": "", "src/.env": secret, "src/.env.example": "", "src/k.pem": secret, "src/prod/x": secret,
		"src/venv/.env/bin/python": "", "other/x": secret,
	})
	ctx := x.Context(capability.Read("src"), capability.Deny("*.pem", "src/prod"))
	same(t, x.lists(ctx, "src"), []string{".env.example", "a", "b", "venv"})
	same(t, x.lists(ctx, "src/venv/.env"), []string{"bin"})
	if entries, err := x.ReadDir(ctx, "."); !isDenial(err) || entries != nil {
		t.Errorf("the parent of a root: %v, %v", entries, err)
	}
}

func TestOddNames(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("."))
	names := []string{"9.41\u202fAM.png", "cafe\u0301", "[id].tsx", "-rf", "a b ", "*", "a\nb", `back\slash`, "a..b", "~", "latin\xe9", strings.Repeat("n", 255)}
	for _, name := range names {
		if os.Mkdir(x.path(name), 0o755) != nil {
			testenv.Unavailable(t, fmt.Sprintf("the file system refuses the name %q", name))
		}
		must(t, x.WriteFile(ctx, name+"/"+name, []byte(name), 0o644))
	}
	listed := x.lists(ctx, ".")
	same(t, len(listed), len(names))
	for _, name := range listed {
		data, err := fs.ReadFile(x.FS(ctx), name+"/"+x.lists(ctx, name)[0])
		must(t, err)
		same(t, string(data), name)
		same(t, x.lastRecord().Effects[0].Target, x.path(name+"/"+name))
		must(t, x.Rename(ctx, name, "moved"))
		must(t, x.RemoveAll(ctx, "moved"))
	}
	same(t, x.lists(ctx, "."), nil)
}

func TestNearMissesGetAHint(t *testing.T) {
	x := setUp(t, map[string]string{
		"9.41\u202fAM.png": "", "cafe\u0301/menu": "", "README.md": "", "it’s": "", "Key\u00a0file": secret, "../Ws\u00a0x/a": secret,
	})
	ctx := x.Context(capability.Read(".", x.path("../Ws x")+"/"), capability.Deny("Key\u00a0file"))
	for name, hint := range map[string]string{
		"9.41 AM.png": `"9.41\u202fAM.png"`, "caf\u00e9/menu": `"cafe\u0301"`, "readme.md": `"README.md"`, "it's": `"it\u2019s"`,
		"unlike": "", "Key file": "", "../Ws x/a": "",
	} {
		_, err := x.ReadFile(ctx, name)
		if !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("%q: %v", name, err)
		}
		_, got, _ := strings.Cut(err.Error(), "did you mean ")
		got, _, _ = strings.Cut(got, " for ")
		same(t, got, hint)
	}
}

func TestNoAuthorityNoEffect(t *testing.T) {
	x := setUp(t, map[string]string{"src/a": secret, "src/spare": ""})
	ended, done, err := x.Guard.Delegate(x.Context(capability.Write(".")), "brief", capability.Write("."))
	must(t, err)
	done()
	foreign := guardtest.New(t, x.ws).Context(capability.Write("."))
	for name, op := range everyOp {
		for _, ctx := range []context.Context{t.Context(), ended, foreign} {
			logged := len(x.Records(provenance.Filter{Decision: provenance.Denied}))
			x.changesNothing(capability.ErrDenied, func() error { return op(x.Files, ctx, "src/a") })
			same(t, len(x.Records(provenance.Filter{Decision: provenance.Denied})), logged+1)
		}
		if err := op(New(nil), foreign, x.path("src/a")); !isDenial(err) {
			t.Errorf("%s with no guard: %v", name, err)
		}
	}
}
