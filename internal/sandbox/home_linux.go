package sandbox

import (
	"errors"
	"os"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// OpenHome opens the private home, without the mounts beneath [Plan.HomeAt]. Commands
// may have put anything in it.
func (s *Space) OpenHome() (*os.Root, error) {
	if s.isBasic() {
		return os.OpenRoot(s.plan.Basic.Home())
	}
	raw, err := s.keeper.root.SyscallConn()
	if err != nil {
		return nil, err
	}
	var home *os.Root
	closed := raw.Control(func(fd uintptr) { home, err = os.OpenRoot(kernel.FDPath(int(fd)) + Home) })
	return home, errors.Join(closed, err)
}
