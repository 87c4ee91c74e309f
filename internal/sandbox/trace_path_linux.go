package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// A target is what a traced call's path leads to, just before the call.
type target struct {
	path          string // empty if not even its folder exists
	exists, isDir bool
}

// usesOf returns what a call is about to do. It fails if the caller cannot be
// looked into, as when it has made itself undumpable.
func usesOf(n *notification) (uses []Use, err error) {
	movesDir := false
	for _, call := range kernel.FileCalls {
		if call.Number != n.call {
			continue
		}
		flags, err := n.openFlags(call)
		if err != nil {
			return nil, ignoreFault(err)
		}
		t, err := n.target(call, call.Use <= kernel.UseChange && flags&unix.O_NOFOLLOW == 0 || call.Use == kernel.UseRun)
		if err != nil {
			return nil, ignoreFault(err)
		}
		verbs := verbsOf(call.Use, t, flags)
		if len(verbs) == 0 {
			return nil, nil // the call will fail
		}
		movesDir = movesDir || t.isDir
		for _, verb := range verbs {
			uses = append(uses, Use{verb, t.path, movesDir || call.Use == kernel.UseMakeDir})
		}
	}
	return uses, nil
}

// ignoreFault passes over a bad address, on which the call will fail too.
func ignoreFault(err error) error {
	if errors.Is(err, unix.EFAULT) {
		return nil
	}
	return err
}

func verbsOf(u kernel.PathUse, t target, flags uint64) []Verb {
	verb, works := Write, t.exists
	switch u {
	case kernel.UseOpen:
		return openVerbs(t, flags)
	case kernel.UseCreate, kernel.UseReplace:
		works = t.path != ""
	case kernel.UseMake, kernel.UseMakeDir:
		works = t.path != "" && !t.exists
	case kernel.UseRead:
		verb = Read
	case kernel.UseRemove:
		verb = Delete
	case kernel.UseRun:
		verb, works = Run, t.exists && !t.isDir
	case kernel.UseChange:
	}
	if !works {
		return nil
	}
	return []Verb{verb}
}

func openVerbs(t target, flags uint64) (verbs []Verb) {
	creates, mode := flags&unix.O_CREAT != 0, flags&unix.O_ACCMODE
	switch {
	case t.path == "" || flags&unix.O_PATH != 0 || !t.exists && !creates || t.exists && creates && flags&unix.O_EXCL != 0:
		return nil
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return []Verb{Write}
	case t.isDir && mode != unix.O_RDONLY, !t.isDir && flags&unix.O_DIRECTORY != 0:
		return nil
	}
	if mode != unix.O_WRONLY && t.exists {
		verbs = append(verbs, Read)
	}
	if mode != unix.O_RDONLY || !t.exists || flags&unix.O_TRUNC != 0 {
		verbs = append(verbs, Write)
	}
	return verbs
}

func (n *notification) openFlags(call kernel.FileCall) (uint64, error) {
	switch {
	case call.Flags == kernel.NoArg:
		return 0, nil
	case call.Number != unix.SYS_OPENAT2:
		return n.args[call.Flags], nil
	}
	var flags [8]byte // the first field of struct open_how
	err := n.read(n.args[call.Flags], flags[:])
	return binary.NativeEndian.Uint64(flags[:]), err
}

func (n *notification) read(address uint64, into []byte) error {
	local := []unix.Iovec{{Base: &into[0]}}
	local[0].SetLen(len(into))
	_, err := unix.ProcessVMReadv(int(n.pid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	return err
}

// text reads a string, in pieces that never cross the end of a page.
func (n *notification) text(address uint64) (string, error) {
	const piece = 256
	var text []byte
	for len(text) < unix.PathMax {
		next := make([]byte, piece-address%piece)
		if err := n.read(address, next); err != nil {
			return "", err
		}
		if last, _, found := bytes.Cut(next, []byte{0}); found {
			return string(append(text, last...)), nil
		}
		text, address = append(text, next...), address+uint64(len(next))
	}
	return "", unix.EFAULT
}

// target finds a call's path as its caller would.
func (n *notification) target(call kernel.FileCall, follow bool) (target, error) {
	name, err := n.text(n.args[call.Path])
	if err != nil {
		return target{}, err
	}
	proc := "/proc/" + strconv.Itoa(int(n.pid))
	if !path.IsAbs(name) {
		from := proc + "/cwd"
		if call.Dir != kernel.NoArg && int32(n.args[call.Dir]) != unix.AT_FDCWD {
			from = proc + "/fd/" + strconv.Itoa(int(int32(n.args[call.Dir])))
		}
		base, _ := os.Readlink(from)
		if !path.IsAbs(base) || name == "" && call.Use != kernel.UseRun {
			return target{}, nil
		}
		name = base + "/" + name
	}
	root, err := unix.Open(proc+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return target{}, err
	}
	defer kernel.CloseFDs(root)
	name = strings.TrimRight(name, "/")
	if t := findIn(root, name, follow); t.exists {
		return t, nil
	}
	dir, base := path.Split(name)
	if parent := findIn(root, dir, true); parent.isDir {
		return target{path: path.Join(parent.path, base)}, nil
	}
	return target{}, nil
}

func findIn(root int, name string, follow bool) target {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat2(root, "/"+name, &how)
	for tries := 0; tries < 8 && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)); tries++ {
		fd, err = unix.Openat2(root, "/"+name, &how) // any rename on the machine disturbs ".."
	}
	if err != nil {
		return target{}
	}
	defer kernel.CloseFDs(fd)
	var st unix.Stat_t
	resolved, err := os.Readlink(kernel.FDPath(fd))
	if err != nil || unix.Fstat(fd, &st) != nil || st.Nlink == 0 {
		return target{}
	}
	return target{resolved, true, kernel.IsDir(&st)}
}
