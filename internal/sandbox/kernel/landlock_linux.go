package kernel

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock's rights to files.
const (
	MayExecute = unix.LANDLOCK_ACCESS_FS_EXECUTE
	MayList    = unix.LANDLOCK_ACCESS_FS_READ_DIR
	MayRead    = unix.LANDLOCK_ACCESS_FS_READ_FILE | MayList
	MayWrite   = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	MayChange  = MayWrite | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	MayControl = unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	MayConnect = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX // to a socket that another command, or the host, serves

	MayUseDevice = MayRead | MayWrite | MayControl

	fileRights = MayExecute | unix.LANDLOCK_ACCESS_FS_READ_FILE | MayWrite | MayControl | MayConnect
)

// A Ruleset is one Landlock layer.
type Ruleset struct {
	ABI   int
	Rules []Rule

	// With no network namespace, Landlock keeps the host's abstract sockets away,
	// and with OnlyPorts allows TCP only to Ports.
	SharesNetwork, OnlyPorts bool
	Ports                    []uint16
}

// A Rule gives rights to a path and all beneath it.
type Rule struct {
	Path   string
	Rights uint64
}

// LandlockABI returns the kernel's Landlock version, at most limit.
func LandlockABI(limit int) (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		const remedy = "it needs Linux 5.13 or later, with landlock in the lsm= boot option"
		return 0, fmt.Errorf("Landlock is missing (%w); %s", errno, remedy) //nolint:staticcheck // it is a name
	}
	if limit > 0 {
		return min(int(abi), limit), nil
	}
	return int(abi), nil
}

func (r Ruleset) handled() uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_REFER - 1) // all of the first version
	for abi, right := range map[int]uint64{
		ABIRefer: unix.LANDLOCK_ACCESS_FS_REFER, ABITruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
		ABIIoctl: MayControl, ABISockets: MayConnect,
	} {
		if r.ABI >= abi {
			rights |= right
		}
	}
	return rights
}

func (r Ruleset) attr() unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: r.handled()}
	if r.ABI >= ABIScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
		if r.SharesNetwork {
			attr.Scoped |= unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
		}
	}
	if r.ABI >= ABITCP && r.OnlyPorts {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	return attr
}

// Enforce confines the calling thread, and what it starts.
func (r Ruleset) Enforce() error {
	attr := r.attr()
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer CloseFDs(int(fd))
	for _, rule := range r.Rules {
		// A rule that is left out allows nothing.
		if err := rule.addTo(fd, attr.Handled_access_fs); err != nil && !IsGone(err) && !errors.Is(err, unix.EACCES) {
			return &os.PathError{Op: "landlock_add_rule", Path: rule.Path, Err: err}
		}
	}
	if attr.Handled_access_net != 0 {
		if err := allowPorts(fd, r.Ports); err != nil {
			return err
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

func allowPorts(ruleset uintptr, ports []uint16) error {
	const portRule = 2 // LANDLOCK_RULE_NET_PORT
	for _, port := range ports {
		attr := struct{ rights, port uint64 }{unix.LANDLOCK_ACCESS_NET_CONNECT_TCP, uint64(port)}
		if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, portRule,
			uintptr(unsafe.Pointer(&attr)), 0, 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_add_rule", errno)
		}
	}
	return nil
}

func (r Rule) addTo(ruleset uintptr, handled uint64) error {
	fd, err := r.open()
	if err != nil {
		return err
	}
	defer CloseFDs(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: r.Rights & handled, Parent_fd: int32(fd)}
	if !IsDir(&st) {
		attr.Allowed_access &= fileRights
	}
	if attr.Allowed_access == 0 {
		return nil // a file has taken the place of a folder
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// OwnProgram leads to this process's program, even once that has been replaced or removed.
const OwnProgram = "/proc/self/exe"

func (r Rule) open() (int, error) {
	if r.Path == OwnProgram {
		return unix.Open(OwnProgram, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	return OpenExact(unix.AT_FDCWD, r.Path, unix.O_PATH)
}
