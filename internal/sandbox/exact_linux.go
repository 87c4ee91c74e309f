package sandbox

import (
	"os"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// OpenExact opens a file of the host for reading, by way of no link. It is for
// what lies where commands can write.
func OpenExact(name string) (*os.File, error) {
	fd, err := kernel.OpenExact(unix.AT_FDCWD, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
