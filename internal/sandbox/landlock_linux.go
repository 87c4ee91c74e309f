package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	mayExecute = unix.LANDLOCK_ACCESS_FS_EXECUTE
	mayList    = unix.LANDLOCK_ACCESS_FS_READ_DIR
	mayRead    = unix.LANDLOCK_ACCESS_FS_READ_FILE | mayList
	mayWrite   = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	mayChange  = mayWrite | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	mayControl = unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	mayConnect = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX // to a socket that another command, or the host, serves

	fileRights = mayExecute | unix.LANDLOCK_ACCESS_FS_READ_FILE | mayWrite | mayControl | mayConnect
)

// loaders match the dynamic loader, which the kernel executes for most programs.
var loaders = []string{"/lib*/ld-*.so*", "/lib/*-linux-*/ld-*.so*"}

// A ruleset is one Landlock layer.
type ruleset struct {
	ABI   int
	Rules []rule

	// With no network namespace, Landlock keeps the host's abstract sockets away,
	// and with OnlyPorts allows TCP only to Ports.
	SharesNetwork, OnlyPorts bool
	Ports                    []uint16
}

type rule struct {
	Path   string
	Rights uint64
}

// landlockABI returns the kernel's Landlock version, at most limit.
func landlockABI(limit int) (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, fmt.Errorf("%w: Landlock is missing (%w); it needs Linux 5.13 or later, with landlock in the lsm= boot option", ErrUnavailable, errno)
	}
	if limit > 0 {
		return min(int(abi), limit), nil
	}
	return int(abi), nil
}

// programRules returns the rights that go with reading, and the rules for a
// list of programs.
func programRules(plan *Plan) (read uint64, rules []rule) {
	if !plan.OnlyPrograms {
		return mayRead | mayExecute, nil
	}
	for _, program := range plan.Programs {
		rules = append(rules, rule{program, mayExecute})
	}
	for _, pattern := range loaders {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, loader := range matches {
			if loader, err := filepath.EvalSymlinks(loader); err == nil {
				rules = append(rules, rule{loader, mayExecute})
			}
		}
	}
	return mayRead, rules
}

// rulesFor repeats in Landlock what the mounts allow, and adds what they cannot
// say: which programs run, and which sockets and FIFOs answer.
func rulesFor(plan *Plan, mounts []pinnedMount) []rule {
	read, rules := programRules(plan)
	rules = append(rules, rule{"/", mayList}, rule{"/proc", mayRead}, rule{"/dev", mayRead | mayWrite | mayControl})
	for _, dir := range privateFolders {
		if !insideMount(dir, mounts) {
			rules = append(rules, rule{dir, read | mayChange | mayConnect})
		}
	}
	for _, m := range mounts {
		rights := read
		if m.Write {
			rights |= mayChange
		}
		rules = append(rules, rule{m.Path, rights})
	}
	return rules
}

func (r ruleset) handled() uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_REFER - 1) // all of the first version
	for abi, right := range map[int]uint64{
		abiRefer: unix.LANDLOCK_ACCESS_FS_REFER, abiTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
		abiIoctl: mayControl, abiSockets: mayConnect,
	} {
		if r.ABI >= abi {
			rights |= right
		}
	}
	return rights
}

func (r ruleset) attr() unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: r.handled()}
	if r.ABI >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
		if r.SharesNetwork {
			attr.Scoped |= unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
		}
	}
	if r.ABI >= abiTCP && r.OnlyPorts {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	return attr
}

// enforce confines the calling thread, and what it starts.
func (r ruleset) enforce() error {
	attr := r.attr()
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer closeFDs(int(fd))
	for _, rule := range r.Rules {
		// A rule that is left out allows nothing.
		if err := rule.addTo(fd, attr.Handled_access_fs); err != nil && !isGone(err) && !errors.Is(err, unix.EACCES) {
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
		if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, portRule, uintptr(unsafe.Pointer(&attr)), 0, 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_add_rule", errno)
		}
	}
	return nil
}

func (r rule) addTo(ruleset uintptr, handled uint64) error {
	fd, err := openExact(unix.AT_FDCWD, r.Path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer closeFDs(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: r.Rights & handled, Parent_fd: int32(fd)}
	if !isDir(&st) {
		attr.Allowed_access &= fileRights
	}
	if attr.Allowed_access == 0 {
		return nil // a file has taken the place of a folder
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
