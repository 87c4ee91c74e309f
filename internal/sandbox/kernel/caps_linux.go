package kernel

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/securebits.h.
const (
	secbitNoRoot       = 1 << 0
	secbitNoRootLocked = 1 << 1
)

// NarrowInheritance leaves the programs that this thread starts with
// CAP_SYS_ADMIN alone, and no way to get it back once dropped, even as root.
func NarrowInheritance() error {
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, secbitNoRoot|secbitNoRootLocked, 0, 0, 0); err != nil {
		return os.NewSyscallError("locking securebits", err)
	}
	for c := uintptr(0); ; c++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && c > unix.CAP_SYS_ADMIN {
			break // past the last one that this kernel has
		}
		if err != nil {
			return os.NewSyscallError("emptying the bounding set", err)
		}
	}
	return os.NewSyscallError("narrowing ambient capabilities", errors.Join(
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_SYS_ADMIN, 0, 0)))
}

// DropCaps empties the capability sets of every thread. With cgo, Go can reach
// only the calling one; the others are then held by seccomp, which leaves
// CAP_SYS_ADMIN no use.
func DropCaps() error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	none := new([2]unix.CapUserData)
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)),
		uintptr(unsafe.Pointer(none)), 0)
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError("capset", unix.Capset(header, &none[0]))
}
