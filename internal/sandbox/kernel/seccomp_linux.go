package kernel

import (
	"os"
	"runtime"
	"slices"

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
		unix.SYS_FANOTIFY_INIT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
	}
	// absent calls keep their arguments where a filter cannot read them.
	// Programs fall back to older ones when told that these do not exist.
	absent = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
)

const (
	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	x32Calls = 0x40000000
)

func syscallFilter(arch uint32) Filter {
	return slices.Concat(
		load(atArch),
		When(Is, OneOf(arch),
			LoadCall(),
			When(Has, OneOf(x32Calls), Fail(unix.ENOSYS)),
			When(Is, refused, Fail(unix.EPERM)),
			When(Is, absent, Fail(unix.ENOSYS)),
			When(Is, OneOf(unix.SYS_CLONE, unix.SYS_UNSHARE),
				LoadArg(0), When(Has, OneOf(newNamespaces), Fail(unix.EPERM)), Allow()),
			When(Is, OneOf(unix.SYS_IOCTL),
				LoadArg(1), When(Is, OneOf(unix.TIOCSTI, unix.TIOCLINUX), Fail(unix.EPERM)), Allow()),
			When(Is, OneOf(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR),
				LoadArg(0),
				When(Is, OneOf(unix.AF_UNIX), Allow()),
				When(Is, OneOf(unix.AF_INET, unix.AF_INET6),
					LoadArg(2), When(Is, OneOf(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP),
						Allow()), Fail(unix.EPROTONOSUPPORT)),
				When(Is, OneOf(unix.AF_NETLINK), // lists the space's own interfaces
					LoadArg(2), When(Is, OneOf(unix.NETLINK_ROUTE), Allow()), Fail(unix.EPROTONOSUPPORT)),
				Fail(unix.EAFNOSUPPORT)),
			Allow()),
		Fail(unix.ENOSYS))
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
