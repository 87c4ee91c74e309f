package kernel

import (
	"slices"

	"golang.org/x/sys/unix"
)

// The filters here go on top of that of [FilterSyscalls], which has seen to other
// processors' calls.

// SharedFilter closes what namespaces would have divided.
func SharedFilter() Filter {
	const limitHigh = atArgs + 8*2 + 4
	// Fast Open connects without connect.
	noFastOpen := slices.Concat(When(Has, OneOf(unix.MSG_FASTOPEN), Fail(unix.EOPNOTSUPP)), Allow())
	return slices.Concat(
		LoadCall(),
		When(Is, sharedIPC, Fail(unix.ENOSYS)),
		When(Is, OneOf(unix.SYS_SENDTO, unix.SYS_SENDMMSG), LoadArg(3), noFastOpen),
		When(Is, OneOf(unix.SYS_SENDMSG), LoadArg(2), noFastOpen),
		// A limit on processor time would kill another process.
		When(Is, OneOf(unix.SYS_PRLIMIT64),
			LoadArg(0), When(Is, OneOf(0), Allow()),
			LoadArg(2), When(Above, OneOf(0), Fail(unix.EPERM)),
			load(limitHigh), When(Above, OneOf(0), Fail(unix.EPERM)),
			Allow()),
		Allow())
}

// A SocketPolicy says which sockets a command with no supervisor may make.
// Connected pairs are always allowed.
type SocketPolicy struct {
	Unix bool
	TCP  bool // which Landlock holds to some ports
	Any  bool
}

// SocketTypeMask takes the flags out of a socket's type.
const SocketTypeMask = 0xf

// UnsupervisedFilter closes what a supervisor would have, and Landlock cannot.
func UnsupervisedFilter(sockets SocketPolicy, abi int) Filter {
	f := slices.Concat(LoadCall(), sockets.filter())
	if abi < ABITruncate {
		f = append(f, truncationFilter()...)
	}
	return append(f, Allow()...)
}

func (p SocketPolicy) filter() (f Filter) {
	ofType := func(types ...uint32) Filter {
		return slices.Concat(LoadArg(1), Mask(SocketTypeMask), When(Is, types, Allow()), Fail(unix.EACCES))
	}
	local, internet := Fail(unix.EACCES), Fail(unix.EACCES)
	if p.Unix {
		local = Allow()
	} else { // one end of a datagram pair can still send to any path
		f = When(Is, OneOf(unix.SYS_SOCKETPAIR), ofType(unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	}
	switch {
	case p.Any:
		internet = Allow()
	case p.TCP:
		internet = ofType(unix.SOCK_STREAM)
	}
	return slices.Concat(f, When(Is, OneOf(unix.SYS_SOCKET),
		LoadArg(0),
		When(Is, OneOf(unix.AF_UNIX), local),
		When(Is, OneOf(unix.AF_INET, unix.AF_INET6), internet),
		Allow()))
}

// truncationFilter refuses the ways to empty a file without opening it for
// writing, which early Landlock does not see.
func truncationFilter() Filter {
	f := slices.Concat(
		When(Is, OneOf(unix.SYS_TRUNCATE), Fail(unix.EACCES)),
		When(Is, OneOf(unix.SYS_OPENAT2), Fail(unix.ENOSYS)))
	for number, flags := range OpenFlagsArg {
		f = append(f, When(Is, OneOf(number),
			LoadArg(flags), Mask(unix.O_TRUNC|unix.O_ACCMODE),
			When(Is, OneOf(unix.O_TRUNC|unix.O_RDONLY, unix.O_TRUNC|unix.O_ACCMODE), Fail(unix.EACCES)),
			Allow())...)
	}
	return f
}
