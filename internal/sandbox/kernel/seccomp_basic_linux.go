package kernel

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A SocketPolicy says which sockets commands may make on the host's network.
// Connected pairs are always allowed.
type SocketPolicy struct {
	Unix bool
	TCP  bool // which Landlock holds to some ports
	Any  bool
}

const socketTypeMask = 0xf

func mask(bits uint32) Filter {
	return Filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

// BasicFilter closes what namespaces would have. It goes on top of
// syscallFilter, which has seen to other processors' calls.
func BasicFilter(sockets SocketPolicy, abi int) Filter {
	f := slices.Concat(
		load(atCall),
		when(is, sharedIPC, fail(unix.ENOSYS)),
		// A limit on processor time would kill another process.
		when(is, oneOf(unix.SYS_PRLIMIT64),
			load(atArg0), when(is, oneOf(0), Allow()),
			load(atArg2), when(is, oneOf(0), load(atArg2+4), when(is, oneOf(0), Allow()), fail(unix.EPERM)), fail(unix.EPERM)),
		sockets.filter())
	if abi < ABITruncate {
		f = append(f, truncationFilter()...)
	}
	return append(f, Allow()...)
}

func (p SocketPolicy) filter() (f Filter) {
	ofType := func(types ...uint32) Filter {
		return slices.Concat(load(atArg1), mask(socketTypeMask), when(is, types, Allow()), fail(unix.EACCES))
	}
	local, internet := fail(unix.EACCES), fail(unix.EACCES)
	if p.Unix {
		local = Allow()
	} else { // one end of a datagram pair can still send to any path
		f = when(is, oneOf(unix.SYS_SOCKETPAIR), ofType(unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	}
	switch {
	case p.Any:
		internet = Allow()
	case p.TCP:
		internet = ofType(unix.SOCK_STREAM)
		// Fast Open connects without connect, which is all that Landlock checks.
		noFastOpen := slices.Concat(when(has, oneOf(unix.MSG_FASTOPEN), fail(unix.EOPNOTSUPP)), Allow())
		f = slices.Concat(f,
			when(is, oneOf(unix.SYS_SENDTO, unix.SYS_SENDMMSG), load(atArg3), noFastOpen),
			when(is, oneOf(unix.SYS_SENDMSG), load(atArg2), noFastOpen))
	}
	return slices.Concat(f, when(is, oneOf(unix.SYS_SOCKET),
		load(atArg0), when(is, oneOf(unix.AF_UNIX), local), when(is, oneOf(unix.AF_INET, unix.AF_INET6), internet), Allow()))
}

// truncationFilter refuses the ways to empty a file without opening it for
// writing, which early Landlock does not see.
func truncationFilter() Filter {
	f := slices.Concat(when(is, oneOf(unix.SYS_TRUNCATE), fail(unix.EACCES)), when(is, oneOf(unix.SYS_OPENAT2), fail(unix.ENOSYS)))
	for _, call := range FileCalls {
		if call.Use == UseOpen && call.Number != unix.SYS_OPENAT2 {
			f = append(f, when(is, oneOf(call.Number),
				load(atArg0+8*uint32(call.Flags)), mask(unix.O_TRUNC|unix.O_ACCMODE),
				when(is, oneOf(unix.O_TRUNC|unix.O_RDONLY, unix.O_TRUNC|unix.O_ACCMODE), fail(unix.EACCES)), Allow())...)
		}
	}
	return f
}
