package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// sockets are a supervisor's copies of its command's sockets. To bind or connect one for
// the command it needs a copy, and Docker forbids taking one. So it makes every socket,
// and holds on to it until it is connected or listens, or the command has closed it.
type sockets struct {
	notes int // the folder [Setup].Sockets

	mu    sync.Mutex
	held  map[string]*heldSocket // by what /proc calls it
	timer *time.Timer            // nil unless a sweep is due
}

type heldSocket struct {
	fd, family, kind int
	link             string // where in /proc it was last seen
}

const (
	// sweepPeriod is how long a socket that the command has closed can keep its address.
	sweepPeriod = 50 * time.Millisecond
	// sweepAt is a number of copies at which it is worth looking sooner.
	sweepAt = 256
)

// hold takes over a socket that the command has been given.
func (s *sockets) hold(h *heldSocket) error {
	id, err := os.Readlink(kernel.FDPath(h.fd))
	if err != nil {
		kernel.CloseFDs(h.fd)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held)%sweepAt == sweepAt-1 {
		s.sweepLocked()
	}
	s.held[id] = h
	s.schedule()
	return nil
}

func (s *sockets) schedule() {
	if s.timer != nil || len(s.held) == 0 {
		return
	}
	s.timer = time.AfterFunc(sweepPeriod, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.timer = nil
		s.sweepLocked()
		s.schedule()
	})
}

var errNotHeld = errors.New("the socket is connected, or listens")

// borrow returns a copy of a held socket, whose fd the caller must close.
func (s *sockets) borrow(id string) (heldSocket, error) {
	if !strings.HasPrefix(id, "socket:[") {
		return heldSocket{}, unix.ENOTSOCK
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.held[id]
	if h == nil {
		return heldSocket{}, errNotHeld
	}
	borrowed := *h
	var err error
	borrowed.fd, err = unix.FcntlInt(uintptr(h.fd), unix.F_DUPFD_CLOEXEC, 0)
	return borrowed, err
}

func (s *sockets) drop(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked(id)
}

func (s *sockets) dropLocked(id string) {
	if h := s.held[id]; h != nil {
		kernel.CloseFDs(h.fd)
		delete(s.held, id)
	}
}

func (s *sockets) dropAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.held {
		s.dropLocked(id)
	}
}

func (s *sockets) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweepLocked()
}

// sweepLocked drops the sockets that no process of the command has any more.
func (s *sockets) sweepLocked() {
	var links map[string]string
	for id, h := range s.held {
		if now, _ := os.Readlink(h.link); now == id {
			continue
		}
		if links == nil {
			links = openByDescendants()
		}
		if h.link = links[id]; h.link == "" {
			s.dropLocked(id)
		}
	}
}

// openByDescendants returns a link to each thing that the command has open.
func openByDescendants() map[string]string {
	links := map[string]string{}
	for _, p := range kernel.Descendants() {
		dir := fmt.Sprintf("/proc/%d/fd/", p.ID)
		entries, _ := os.ReadDir(dir) // it may have ended
		for _, entry := range entries {
			if id, err := os.Readlink(dir + entry.Name()); err == nil {
				links[id] = dir + entry.Name()
			}
		}
	}
	return links
}

// note tells the sandbox's other supervisors, and its host, that something is a command's.
func (s *sockets) note(name string) error {
	if err := unix.Mknodat(s.notes, name, unix.S_IFREG, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func (s *sockets) isNoted(name string) bool {
	var st unix.Stat_t
	return unix.Fstatat(s.notes, name, &st, 0) == nil
}

// fileNote names a socket's file. Inode numbers are soon reused, so its birth is part of that.
func fileNote(fd int) (string, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &st)
	return fmt.Sprintf("file-%d-%d-%d-%d-%d", st.Dev_major, st.Dev_minor, st.Ino, st.Btime.Sec, st.Btime.Nsec), err
}

// servers counts those in the shared network that match, from the kernel's tables of
// sockets. A row's fields are as the table has them.
func (s *sockets) servers(tables []string, inodeField int, matches func(row []string) bool) (own, others int) {
	for _, table := range tables {
		text, _ := os.ReadFile("/proc/self/net/" + table) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			row := strings.Fields(line)
			switch {
			case len(row) <= inodeField || !matches(row):
			case s.isNoted("socket:[" + row[inodeField] + "]"):
				own++
			default:
				others++
			}
		}
	}
	return own, others
}

func (s *sockets) tcpServers(port uint16) (own, others int) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	suffix := fmt.Sprintf(":%04X", port)
	return s.servers([]string{"tcp", "tcp6"}, inode, func(row []string) bool {
		return row[state] == listening && strings.HasSuffix(row[address], suffix)
	})
}

func (s *sockets) abstractServers(name string) (own, others int) {
	const flags, inode, address, listening = 3, 6, 7, "00010000"
	shown := strings.ReplaceAll(name, "\x00", "@")
	return s.servers([]string{"unix"}, inode, func(row []string) bool {
		return len(row) == address+1 && row[flags] == listening && row[address] == shown
	})
}
