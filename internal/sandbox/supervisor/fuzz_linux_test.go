package supervisor

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

// A text is read as the kernel reads it, from memory that ends at the end of a page.
func FuzzText(f *testing.F) {
	f.Add([]byte("a/b\x00c"), uint16(4090))
	f.Add(bytes.Repeat([]byte("a"), 5000), uint16(1))
	f.Fuzz(func(t *testing.T, data []byte, start uint16) {
		const page = 4096
		memory := slices.Concat(make([]byte, start), data)
		memory = append(memory, bytes.Repeat([]byte("x"), page-len(memory)%page)...)
		read := func(address uint64, into []byte) error {
			if int(address)+len(into) > len(memory) {
				return unix.EFAULT
			}
			copy(into, memory[address:])
			return nil
		}
		got, err := readString(read, uint64(start), make([]byte, unix.PathMax))
		want, _, ends := bytes.Cut(memory[start:], []byte{0})
		switch {
		case len(want) >= unix.PathMax && errors.Is(err, unix.ENAMETOOLONG):
		case len(want) < unix.PathMax && !ends && errors.Is(err, unix.EFAULT):
		case len(want) < unix.PathMax && ends && err == nil && got == string(want):
		default:
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

// No address, time or ACL makes its decoder panic, or gives it more than it held.
func FuzzArguments(f *testing.F) {
	f.Add([]byte("\x02\x00\x1f\x90\x7f\x00\x00\x01"))
	f.Add([]byte("\x02\x00\x00\x00\x02\x00\x07\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < 2 {
			return // the least that a call is let pass
		}
		a := address(data)
		if name := a.unixName(); !bytes.HasPrefix(data[2:], []byte(name)) || a.ip().IsValid() && !isIP(a.family()) {
			t.Errorf("%q became %q and %v", data, name, a.ip())
		}
		if acl := withoutStrangers(data); len(acl) > len(data) || !bytes.Equal(acl, withoutStrangers(acl)) {
			t.Errorf("%q became %q", data, acl)
		}
		raw := append(slices.Clone(data), make([]byte, 32)...)[:32]
		if times, err := parseTimes(raw, microseconds); err == nil && (times[0].Nsec < 0 || times[1].Nsec >= 1e9) {
			t.Errorf("%q became %v", raw, times)
		}
	})
}

// An event is read back as it was written, whatever part of another comes after it.
func FuzzRecord(f *testing.F) {
	f.Add("/a b", "why", []byte("\x00\x01"))
	f.Fuzz(func(t *testing.T, target, rule string, after []byte) {
		if strings.ContainsRune(target+rule, 0) {
			return // a path ends at the first
		}
		e := event{refused,
			capability.Effect{Kind: capability.EffectDelete, Target: target, Facts: capability.FactMade}, rule}
		if got := ReadReport(append(e.appendTo(nil), after...)).Refused; got[0] != (Refusal{e.effect, rule}) {
			t.Errorf("got %v", got)
		}
	})
}

// A name is resolved to the very file that the kernel finds, or fails as it does.
func FuzzResolve(f *testing.F) {
	for _, name := range []string{"d/../l/f", "up/l/../f/", "loop/..", "gone/../f", "abs/./f", "file/.", "slash"} {
		f.Add(name, true)
		f.Add(name, false)
	}
	top := testenv.Dir(f)
	testenv.Write(f, top, map[string]string{"w/f": "", "w/d/f": "", "w/d/e/f": ""})
	for name, target := range map[string]string{
		"l": "d/e", "d/up": "..", "up": ".", "loop": "loop", "gone": "none", "abs": top +
			"/w/d", "file": "f", "slash": "f/",
	} {
		if err := os.Symlink(target, top+"/w/"+name); err != nil {
			f.Fatal(err)
		}
	}
	planner := &fileop.Planner{Workspace: top + "/w", Tree: disk.Host{}, Check: func(...capability.Effect) error {
		return nil
	}}
	f.Fuzz(func(t *testing.T, name string, follow bool) {
		leaves := strings.HasPrefix(name, "/") || strings.Count(name, "..")+strings.Count(name, "d/up") > 2
		if leaves || name == "" || len(name) > 2000 || strings.ContainsRune(name, 0) ||
			strings.Contains(name, ".writlet-tmp-") {
			return
		}
		flags := unix.AT_SYMLINK_NOFOLLOW
		if follow {
			flags = 0
		}
		var want, got unix.Stat_t
		wantErr := unix.Fstatat(unix.AT_FDCWD, top+"/w/"+name, &want, flags)
		_, at, _, err := planner.DecidePinned(fileop.Op{Verb: fileop.Read, Name: name, NoFollow: !follow})
		if err == nil {
			err = unix.Fstatat(at.Dir, at.Name, &got, unix.AT_SYMLINK_NOFOLLOW)
			at.Close()
		}
		if !errors.Is(err, wantErr) || kernel.StampOf(&got).ID != kernel.StampOf(&want).ID {
			t.Errorf("%q: got %d, %v; want %d, %v", name, got.Ino, err, want.Ino, wantErr)
		}
	})
}
