package supervisor

import (
	"maps"
	"math"
	"slices"

	"github.com/writlet/writlet/capability"
	k "github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// filterFor returns the filter that traps calls. It goes on top of the sandbox's own,
// which has seen to other processors' calls, and whose refusals come first.
func filterFor(setup Setup) k.Filter {
	f := slices.Concat(
		k.LoadCall(),
		// A later call may name a file in a way that nobody here knows of.
		k.When(k.Above, k.OneOf(unix.SYS_MSEAL), k.Fail(unix.ENOSYS)),
		k.When(k.Is, k.OneOf(unix.SYS_OPENAT2), k.Fail(unix.ENOSYS)),
		opens(setup.Trace || slices.Contains(setup.Tells, capability.EffectRead)),
		k.When(k.Is, slices.Sorted(maps.Keys(onFiles())), k.Trap()),
		k.When(k.Is, k.OneOf(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR), socketKinds(setup)),
		// The supervisor could not read a process that is not dumpable. It is told that it is not.
		k.When(k.Is, k.OneOf(unix.SYS_PRCTL),
			k.LoadArg(0), k.When(k.Is, k.OneOf(unix.PR_SET_DUMPABLE), k.Fail(0)), k.Allow()),
		k.When(k.Is, k.OneOf(unix.SYS_IOCTL), ioctls(setup)),
		// If the supervisor were killed, a listener of the command's own could take its place.
		k.When(k.Is, k.OneOf(unix.SYS_SECCOMP),
			k.LoadArg(1), k.When(k.Has, k.OneOf(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), k.Fail(unix.EBUSY)), k.Allow()),
		// A program's own Landlock would not hold for what the supervisor does in its name.
		k.When(k.Is, k.OneOf(unix.SYS_LANDLOCK_CREATE_RULESET), k.Fail(unix.EOPNOTSUPP)),
	)
	switch {
	case setup.Shared != nil:
		f = slices.Concat(f, otherProcesses(setup.LandlockABI))
	case setup.FirstPid > 0:
		f = slices.Concat(f, k.When(k.Is, k.OneOf(unix.SYS_KILL),
			k.LoadArg(1), k.When(k.Above, k.OneOf(0), k.Allow()),
			k.LoadArg(0),
			k.When(k.Above, k.OneOf(math.MaxInt32), k.Allow()), // a group
			k.When(k.Above, k.OneOf(uint32(setup.LastPid)), k.Trap()),
			k.When(k.Above, k.OneOf(uint32(setup.FirstPid-1)), k.Allow()),
			k.Trap()))
	}
	return slices.Concat(f, k.Allow())
}

// opens traps all but those that can neither read a file nor change anything. A shell takes
// a folder that it could not open for an empty one, and a signal can fail a trapped call.
func opens(trace bool) (f k.Filter) {
	const changes = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | unix.O_TMPFILE&^unix.O_DIRECTORY
	ofFolder := k.When(k.Has, k.OneOf(unix.O_DIRECTORY), k.Allow())
	if trace {
		ofFolder = nil
	}
	for number, flags := range k.OpenFlagsArg {
		f = slices.Concat(f, k.When(k.Is, k.OneOf(number),
			k.LoadArg(flags),
			k.When(k.Has, k.OneOf(unix.O_PATH), k.Allow()),
			k.When(k.Has, k.OneOf(changes), k.Trap()),
			ofFolder,
			k.Trap()))
	}
	return f
}

// socketKinds refuses the sockets that can send to an address without connect.
func socketKinds(setup Setup) k.Filter {
	made := slices.Concat(k.LoadCall(), k.When(k.Is, k.OneOf(unix.SYS_SOCKET), k.Trap()), k.Allow())
	connected := slices.Concat(
		k.LoadArg(1), k.Mask(k.SocketTypeMask),
		k.When(k.Is, k.OneOf(unix.SOCK_STREAM, unix.SOCK_SEQPACKET), made),
		k.Fail(unix.EACCES))
	f := k.LoadArg(0)
	if setup.LandlockABI < k.ABISockets {
		f = slices.Concat(f, k.When(k.Is, k.OneOf(unix.AF_UNIX), connected))
	}
	if setup.Shared != nil {
		f = slices.Concat(f, k.When(k.Is, k.OneOf(unix.AF_INET, unix.AF_INET6), connected))
	}
	return slices.Concat(f, made)
}

// ioctls refuses those by which a file's owner can change it through a descriptor that only
// reads, as chattr does. A file system that lacks them gives the same error.
func ioctls(setup Setup) k.Filter {
	const writes, group = 0x4000_0000, 0xff00
	const fiemap, clone, cloneRange = 0xc020_660b, 0x4004_9409, 0x4020_940d
	const setOwner, setGroup = 0x8901, 0x8902 // FIOSETOWN and SIOCSPGRP
	f := k.LoadArg(1)
	if setup.Shared != nil && setup.LandlockABI < k.ABIScopes {
		f = slices.Concat(f, k.When(k.Is, k.OneOf(setOwner, setGroup), k.Fail(unix.EPERM)))
	}
	return slices.Concat(f,
		k.When(k.Is, k.OneOf(fiemap, clone, cloneRange), k.Allow()),
		k.Mask(writes|group),
		// These are of all file systems, and then of ext4, XFS, btrfs and F2FS.
		k.When(k.Is, k.OneOf(writes|'f'<<8, writes|'v'<<8, writes|'X'<<8, writes|0x94<<8, writes|0xf5<<8),
			k.Fail(unix.ENOTTY)),
		k.Allow())
}

// otherProcesses traps what could reach a process of the host's, where they are in sight.
func otherProcesses(abi int) k.Filter {
	const ioprioProcess = 1
	unlessSelf := func(arg int) k.Filter {
		return slices.Concat(k.LoadArg(arg), k.When(k.Is, k.OneOf(0), k.Allow()), k.Trap())
	}
	ofOneProcess := func(which uint32) k.Filter {
		return slices.Concat(k.LoadArg(0), k.When(k.Is, k.OneOf(which), unlessSelf(1)), k.Fail(unix.EPERM))
	}
	f := slices.Concat(
		k.When(k.Is, scheduling, unlessSelf(0)),
		k.When(k.Is, k.OneOf(unix.SYS_SETPRIORITY), ofOneProcess(unix.PRIO_PROCESS)),
		k.When(k.Is, k.OneOf(unix.SYS_IOPRIO_SET), ofOneProcess(ioprioProcess)))
	if abi >= k.ABIScopes {
		return f
	}
	return slices.Concat(f,
		k.When(k.Is, k.OneOf(unix.SYS_KILL), k.LoadArg(1), k.When(k.Is, k.OneOf(0), k.Allow()), k.Trap()),
		// Go preempts its own threads with SIGURG, the supervisor's too, and others ignore it.
		k.When(k.Is, k.OneOf(unix.SYS_TGKILL), k.LoadArg(2),
			k.When(k.Is, k.OneOf(uint32(unix.SIGURG)), k.Allow()), k.Trap()),
		k.When(k.Is, signalling, k.Trap()),
		// Another thread could swap the descriptor.
		k.When(k.Is, k.OneOf(unix.SYS_PIDFD_SEND_SIGNAL), k.Fail(unix.ENOSYS)),
		k.When(k.Is, k.OneOf(unix.SYS_FCNTL),
			k.LoadArg(1),
			k.When(k.Is, k.OneOf(unix.F_SETOWN), k.Trap()),
			k.When(k.Is, k.OneOf(unix.F_SETOWN_EX), k.Fail(unix.EPERM)),
			k.Allow()))
}
