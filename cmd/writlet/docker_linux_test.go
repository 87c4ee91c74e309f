package main

import (
	"os"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	k "github.com/writlet/writlet/internal/sandbox/kernel"
)

// asInDocker has this program refuse itself the calls, of those that Writlet could use,
// which Docker's default profile refuses to a container with its default capabilities.
const asInDocker = "TEST_AS_IN_DOCKER"

func init() {
	if os.Getenv(asInDocker) == "" {
		return
	}
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	filter := slices.Concat(k.LoadCall(),
		k.When(k.Is, k.OneOf(unix.SYS_CLONE3), k.Fail(unix.ENOSYS)),
		k.When(k.Is, k.OneOf(
			unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE,
			unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_FSOPEN, unix.SYS_FSMOUNT, unix.SYS_PIDFD_GETFD,
			unix.SYS_KCMP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_BPF, unix.SYS_FANOTIFY_INIT,
			unix.SYS_IO_URING_SETUP, unix.SYS_USERFAULTFD, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_PROCESS_MADVISE,
		), k.Fail(unix.EPERM)),
		k.When(k.Is, k.OneOf(unix.SYS_CLONE), k.LoadArg(0), k.When(k.Has, k.OneOf(namespaces), k.Fail(unix.EPERM))),
		k.Allow())
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := k.ForbidNewPrivileges()
	if err == nil {
		_, err = filter.Install(unix.SECCOMP_FILTER_FLAG_TSYNC)
	}
	if err != nil {
		panic(err)
	}
}

func TestDockersProfileGivesTheBasicTier(t *testing.T) {
	a := newAccount(t, nil)
	a.env = []string{asInDocker + "=1"}
	a.expect(1, `"tier": ?"basic"`, "writlet", "doctor", "--json")
}
