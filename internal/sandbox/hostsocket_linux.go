package sandbox

import (
	"encoding/binary"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// From linux/unix_diag.h.
const (
	diagRequestSize = 24
	diagMessageSize = 16
	diagShowFile    = 2
	diagFile        = 1
)

// servedByHost reports whether a socket of the host's network namespace is bound
// to name, so that it is no command's own. It reports false if it cannot tell.
func servedByHost(name string) bool {
	var st unix.Stat_t
	if unix.Lstat(name, &st) != nil {
		return false
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return false
	}
	defer kernel.CloseFDs(fd)
	if unix.Sendto(fd, diagRequest(), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return false
	}
	buffer := make([]byte, 32<<10)
	for {
		n, err := kernel.Retry(func() (int, error) { return unix.Read(fd, buffer) })
		if err != nil {
			return false
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return false
		}
		for _, m := range messages {
			if m.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return false // the end, or a kernel without unix_diag
			}
			// Devices are not compared: on btrfs and overlayfs, stat gives another.
			if inode, ok := boundInode(m.Data); ok && inode == uint32(st.Ino) {
				return true
			}
		}
	}
}

// diagRequest asks for every Unix socket, and the file that it is bound to.
func diagRequest() []byte {
	request := make([]byte, unix.SizeofNlMsghdr+diagRequestSize)
	order, body := binary.NativeEndian, request[unix.SizeofNlMsghdr:]
	order.PutUint32(request, uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body[0] = unix.AF_UNIX
	order.PutUint32(body[4:], ^uint32(0)) // in any state
	order.PutUint32(body[12:], diagShowFile)
	return request
}

// boundInode reads the first attribute, which is the file if there is one.
func boundInode(message []byte) (inode uint32, ok bool) {
	if len(message) < diagMessageSize+8 || binary.NativeEndian.Uint16(message[diagMessageSize+2:]) != diagFile {
		return 0, false
	}
	return binary.NativeEndian.Uint32(message[diagMessageSize+4:]), true
}
