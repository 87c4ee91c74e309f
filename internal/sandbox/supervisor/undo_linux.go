package supervisor

import (
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/undo"
	"golang.org/x/sys/unix"
)

// A history is what a supervisor needs to keep old files.
type history struct {
	store int // -1 if none are kept
	// roots are the writable areas as the host has them. A hard link cannot cross from the
	// sandbox's mounts to the store's.
	roots map[string]int
}

func (h *history) open(setup Setup) (err error) {
	h.store, h.roots = -1, map[string]int{}
	if setup.Undo == "" {
		return nil
	}
	if h.store, err = kernel.OpenExact(unix.AT_FDCWD, setup.Undo, unix.O_PATH|unix.O_DIRECTORY); err != nil {
		return err
	}
	for _, a := range setup.Areas {
		if !a.IsWritable || setup.Shared != nil {
			continue
		}
		// What lies beneath no root is copied instead.
		if fd, err := kernel.OpenExact(unix.AT_FDCWD, a.Path, unix.O_PATH|unix.O_DIRECTORY); err == nil {
			h.roots[a.Path] = fd
		}
	}
	return nil
}

func (h *history) recorder(call undo.Call) *undo.Recorder {
	if h.store < 0 {
		return nil
	}
	return undo.NewRecorder(h.store, call, h.roots)
}

// keeping calls act once what it would lose has been kept.
func (c *call) keeping(o operation, t *target, act func(*target) error) error {
	op := o.undoOp(t)
	if op == 0 || t.unnamed >= 0 || !c.policy.isHosts(t.At.Path) {
		return act(t)
	}
	change := undo.Change{Op: op, At: undo.Name{Path: t.At.Path, Entry: t.at}}
	if o.hasTwoNames() {
		change.To = undo.Name{Path: t.To.Path, Entry: t.to}
	}
	changes := []undo.Change{change}
	if _, isVetted := t.Vetted[t.To.Path]; isVetted {
		changes = []undo.Change{{Op: undo.Replace, At: change.To}, {Op: undo.Remove, At: change.At}}
	}
	return c.cmd.undo.Record(func() error { return act(t) }, changes...)
}

// undoOp returns zero for what changes no file, such as a write to a FIFO.
func (o operation) undoOp(t *target) undo.Op {
	switch {
	case o.content != nil:
		return undo.Replace
	case o.verb == fileop.SetMeta:
		return undo.SetMeta
	case o.verb == fileop.Remove:
		return undo.Remove
	case o.verb == fileop.HardLink:
		return undo.Link
	case o.verb == fileop.Exchange:
		return undo.Exchange
	case isRename(o.verb):
		return undo.Rename
	case t.At.Info == nil:
		return undo.Create
	case !t.At.IsFile():
		return 0
	case o.truncates:
		return undo.Truncate
	}
	return undo.Write
}
