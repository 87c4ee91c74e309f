package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A heldFile is measured by a descriptor. Its path may be moved by another call, closed by a
// folder's mode or too long to look up, and it may have names that the command never used.
type heldFile struct {
	fd     int
	before kernel.Stamp
	names  int // unlike its links, these leave out what undo keeps of the command's deletions
}

// hold is for a file that is about to be written.
func (c *call) hold(t *target, st *unix.Stat_t) error {
	if !c.isHostsFile(t) {
		return nil
	}
	if t.unnamed >= 0 && st.Nlink > 0 {
		return unix.EACCES // it is what undo keeps, or has a name under which no record would show the write
	}
	id := kernel.StampOf(st).ID
	if _, isHeld := c.cmd.held[id]; isHeld || !c.setup.Counts || st.Nlink == 0 {
		return nil
	}
	fd, err := t.open(unix.O_PATH, 0)
	if err != nil {
		return err
	}
	if st.Nlink == 1 && !canSpare(fd) {
		kernel.CloseFDs(fd) // it is still measured by its path
		return nil
	}
	c.cmd.held[id] = heldFile{fd, stampBefore(st), int(st.Nlink)}
	return nil
}

// canSpare reports whether a new descriptor leaves half of them for serving calls.
func canSpare(fd int) bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && uint64(fd) < limit.Cur/2
}

// countingNames returns act, made to let go of a held file whose last name it takes.
func (c *call) countingNames(o operation, act func(*target) error) func(*target) error {
	return func(t *target) error {
		at, more := t.at, -1
		switch {
		case len(c.cmd.held) == 0:
			return act(t)
		case o.verb == fileop.HardLink:
			more = 1
		case o.verb == fileop.Replace && !t.isOneFile():
			at = t.to
		case o.verb != fileop.Remove:
			return act(t)
		}
		id := idAt(at)
		if err := act(t); err != nil {
			return err
		}
		if f, isHeld := c.cmd.held[id]; isHeld {
			f.names += more
			c.cmd.held[id] = f
			if f.names == 0 {
				c.cmd.release(id)
			}
		}
		return nil
	}
}

// idAt returns the zero id if nothing is there.
func idAt(at disk.Entry) kernel.FileID {
	var st unix.Stat_t
	if unix.Fstatat(at.Dir, at.Name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return kernel.FileID{}
	}
	return kernel.StampOf(&st).ID
}

// isOneFile reports whether both names are of one file, which a rename leaves as it is.
func (t *target) isOneFile() bool { return idAt(t.at) == idAt(t.to) }

func (c *command) release(id kernel.FileID) {
	kernel.CloseFDs(c.held[id].fd)
	delete(c.held, id)
}
