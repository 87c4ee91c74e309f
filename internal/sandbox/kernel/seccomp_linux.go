package kernel

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AuditArch lists the processors that the filter is right for: little-endian,
// with clone's flags first and no socketcall.
var AuditArch = map[string]uint32{
	"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
}

var (
	// refused calls change the sandbox, or reach what no namespace divides.
	refused = []uint32{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_SETNS,
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
	}
	// absent calls keep their arguments where a filter cannot read them.
	// Programs fall back to older ones when told that these do not exist.
	absent = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
)

const (
	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	x32Calls = 0x40000000

	// Offsets in struct seccomp_data. An argument's is that of its low half.
	atCall, atArch, atArg0, atArg1, atArg2, atArg3 = 0, 4, 16, 24, 32, 40

	is, has = unix.BPF_JEQ, unix.BPF_JSET
)

// A Filter is a piece of classic BPF.
type Filter []unix.SockFilter

func load(offset uint32) Filter {
	return Filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// Allow lets the call through.
func Allow() Filter { return Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}} }

func fail(errno unix.Errno) Filter {
	return Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

// when runs body, which must return, if the loaded word passes the test against
// any of values.
func when(test uint16, values []uint32, body ...Filter) Filter {
	then := slices.Concat(body...)
	var f Filter
	for i, value := range values {
		f = append(f, unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	f[len(f)-1].Jf = uint8(len(then))
	return append(f, then...)
}

func oneOf(values ...uint32) []uint32 { return values }

func syscallFilter(arch uint32) Filter {
	return slices.Concat(
		load(atArch),
		when(is, oneOf(arch),
			load(atCall),
			when(has, oneOf(x32Calls), fail(unix.ENOSYS)),
			when(is, refused, fail(unix.EPERM)),
			when(is, absent, fail(unix.ENOSYS)),
			when(is, oneOf(unix.SYS_CLONE, unix.SYS_UNSHARE),
				load(atArg0), when(has, oneOf(newNamespaces), fail(unix.EPERM)), Allow()),
			when(is, oneOf(unix.SYS_IOCTL),
				load(atArg1), when(is, oneOf(unix.TIOCSTI, unix.TIOCLINUX), fail(unix.EPERM)), Allow()),
			when(is, oneOf(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR),
				load(atArg0),
				when(is, oneOf(unix.AF_UNIX), Allow()),
				when(is, oneOf(unix.AF_INET, unix.AF_INET6),
					load(atArg2), when(is, oneOf(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP), Allow()), fail(unix.EPROTONOSUPPORT)),
				when(is, oneOf(unix.AF_NETLINK), // lists the space's own interfaces
					load(atArg2), when(is, oneOf(unix.NETLINK_ROUTE), Allow()), fail(unix.EPROTONOSUPPORT)),
				fail(unix.EAFNOSUPPORT)),
			Allow()),
		fail(unix.ENOSYS))
}

// ForbidNewPrivileges sets no_new_privs on the calling thread.
func ForbidNewPrivileges() error {
	return os.NewSyscallError("setting no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// FilterSyscalls sets no_new_privs and the filter on every thread.
func FilterSyscalls() error {
	if err := ForbidNewPrivileges(); err != nil {
		return err
	}
	_, err := syscallFilter(AuditArch[runtime.GOARCH]).Install(unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH)
	return err
}

// Install adds the filter to the calling thread. It returns a listener, if flags
// ask for one.
func (f Filter) Install(flags uintptr) (int, error) {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
