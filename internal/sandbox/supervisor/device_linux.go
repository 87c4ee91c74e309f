package supervisor

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// isSharedDevice reports whether path is a device that everyone may use.
func isSharedDevice(path string) bool {
	return slices.Contains(kernel.Devices, path) || path == "/dev/ptmx" || path == "/dev/pts/ptmx"
}

func (c *call) isOwnDevice(path string) bool {
	if isSharedDevice(path) {
		return true
	}
	number, isTerminal := strings.CutPrefix(path, "/dev/pts/")
	return isTerminal && (c.setup.Shared == nil || c.terminals.has(number))
}

func (c *call) substituteDevice(path string) (target string, ok bool) {
	switch path {
	case "/dev/tty":
		task, _ := kernel.ReadProcess(int(c.tid)) // one that has gone has no terminal
		const firstMajor = 136                    // of terminals in /dev/pts
		if unix.Major(task.Terminal) == firstMajor {
			return "/dev/pts/" + strconv.Itoa(int(unix.Minor(task.Terminal))), true
		}
	case "/dev/shm":
		if c.setup.Shared != nil {
			return c.setup.Shared.Shm, true
		}
	}
	return "", false
}

// terminals are those that commands made, where /dev/pts has the host's too. Each is held
// by O_PATH, which tells when it has gone and its number may be another's.
type terminals struct {
	mu       sync.Mutex
	byNumber map[string]int
}

// AddTerminal lets commands open the terminal that has this master.
func (s *Supervisor) AddTerminal(master int) error {
	if s.setup.Shared == nil {
		return nil
	}
	n, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	number := strconv.Itoa(int(n))
	fd, err := unix.Open("/dev/pts/"+number, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	t := &s.terminals
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.byNumber[number]; ok {
		kernel.CloseFDs(old)
	}
	t.byNumber[number] = fd
	return nil
}

func (t *terminals) has(number string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	fd, ok := t.byNumber[number]
	var st unix.Stat_t
	return ok && unix.Fstat(fd, &st) == nil && st.Nlink > 0
}
