package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A socketPolicy says which sockets commands may make on the host's network.
// Connected pairs are always allowed.
type socketPolicy struct {
	Unix bool
	TCP  bool // which Landlock holds to some ports
	Any  bool
}

const socketTypeMask = 0xf

func mask(bits uint32) filter {
	return filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

// basicFilter closes what namespaces would have. It goes on top of
// syscallFilter, which has seen to other processors' calls.
func basicFilter(sockets socketPolicy, abi int) filter {
	f := slices.Concat(
		load(atCall),
		when(is, sharedIPC, fail(unix.ENOSYS)),
		// A limit on processor time would kill another process.
		when(is, oneOf(unix.SYS_PRLIMIT64),
			load(atArg0), when(is, oneOf(0), allow()),
			load(atArg2), when(is, oneOf(0), load(atArg2+4), when(is, oneOf(0), allow()), fail(unix.EPERM)), fail(unix.EPERM)),
		sockets.filter())
	if abi < abiTruncate {
		f = append(f, truncationFilter()...)
	}
	return append(f, allow()...)
}

func (p socketPolicy) filter() (f filter) {
	ofType := func(types ...uint32) filter {
		return slices.Concat(load(atArg1), mask(socketTypeMask), when(is, types, allow()), fail(unix.EACCES))
	}
	local, internet := fail(unix.EACCES), fail(unix.EACCES)
	if p.Unix {
		local = allow()
	} else { // one end of a datagram pair can still send to any path
		f = when(is, oneOf(unix.SYS_SOCKETPAIR), ofType(unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	}
	switch {
	case p.Any:
		internet = allow()
	case p.TCP:
		internet = ofType(unix.SOCK_STREAM)
		// Fast Open connects without connect, which is all that Landlock checks.
		noFastOpen := slices.Concat(when(has, oneOf(unix.MSG_FASTOPEN), fail(unix.EOPNOTSUPP)), allow())
		f = slices.Concat(f,
			when(is, oneOf(unix.SYS_SENDTO, unix.SYS_SENDMMSG), load(atArg3), noFastOpen),
			when(is, oneOf(unix.SYS_SENDMSG), load(atArg2), noFastOpen))
	}
	return slices.Concat(f, when(is, oneOf(unix.SYS_SOCKET),
		load(atArg0), when(is, oneOf(unix.AF_UNIX), local), when(is, oneOf(unix.AF_INET, unix.AF_INET6), internet), allow()))
}

// truncationFilter refuses the ways to empty a file without opening it for
// writing, which early Landlock does not see.
func truncationFilter() filter {
	f := slices.Concat(when(is, oneOf(unix.SYS_TRUNCATE), fail(unix.EACCES)), when(is, oneOf(unix.SYS_OPENAT2), fail(unix.ENOSYS)))
	for _, call := range fileCalls {
		if call.use == useOpen && call.number != unix.SYS_OPENAT2 {
			f = append(f, when(is, oneOf(call.number),
				load(atArg0+8*uint32(call.flags)), mask(unix.O_TRUNC|unix.O_ACCMODE),
				when(is, oneOf(unix.O_TRUNC|unix.O_RDONLY, unix.O_TRUNC|unix.O_ACCMODE), fail(unix.EACCES)), allow())...)
		}
	}
	return f
}
