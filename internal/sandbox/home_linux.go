package sandbox

import (
	"errors"
	"os"
	"slices"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// guardBeneathHome makes up for Landlock, which gives the mounts beneath the private
// home all the rights that the home has: their sockets and FIFOs are masked instead.
func (ix *index) guardBeneathHome(l wire.Layout) {
	ix.abi = min(ix.abi, kernel.ABISockets-1)
	protect := ix.protect
	ix.protect = func(name string, isDir bool) (Protection, bool) {
		inWritable := func(m wire.PinnedMount) bool { return m.Write && wire.Within(name, m.Path) }
		if !isDir && wire.Within(name, l.HomeAt) && !slices.ContainsFunc(l.Mounts, inWritable) && isFIFO(name) {
			return Hidden, false
		}
		return protect(name, isDir)
	}
}

func isFIFO(name string) bool {
	var st unix.Stat_t
	return unix.Lstat(name, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO
}

// OpenHome opens the private home, without the mounts beneath [Plan.HomeAt]. Commands
// may have put anything in it.
func (s *Space) OpenHome() (*os.Root, error) {
	if s.isBasic() {
		return os.OpenRoot(s.plan.Basic.Home())
	}
	raw, err := s.keeper.view.root.SyscallConn()
	if err != nil {
		return nil, err
	}
	var home *os.Root
	closed := raw.Control(func(fd uintptr) { home, err = os.OpenRoot(kernel.FDPath(int(fd)) + Home) })
	return home, errors.Join(closed, err)
}
