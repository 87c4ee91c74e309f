package kernel

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Filter is a piece of classic BPF, for seccomp.
type Filter []unix.SockFilter

// Offsets in struct seccomp_data. An argument's is that of its low half.
const atCall, atArch, atArgs = 0, 4, 16

func load(offset uint32) Filter {
	return Filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// LoadCall loads the number of the call.
func LoadCall() Filter { return load(atCall) }

// LoadArg loads the low half of an argument.
func LoadArg(i int) Filter { return load(atArgs + 8*uint32(i)) }

// Mask clears all other bits of the loaded word.
func Mask(bits uint32) Filter {
	return Filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

// Allow lets the call through.
func Allow() Filter { return Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}} }

// Fail skips the call. With zero, it seems to succeed.
func Fail(errno unix.Errno) Filter {
	return Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

// Trap hands the call to the filter's listener.
func Trap() Filter { return Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}} }

// The tests of [When].
const (
	Is    = unix.BPF_JEQ
	Has   = unix.BPF_JSET
	Above = unix.BPF_JGT
)

// When runs body, which must return, if the loaded word passes the test against
// any of values.
func When(test uint16, values []uint32, body ...Filter) Filter {
	then := slices.Concat(body...)
	if len(then) > 0xff || len(values) > 0xff {
		panic("a jump in a seccomp filter is too long")
	}
	var f Filter
	for i, value := range values {
		f = append(f, unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	f[len(f)-1].Jf = uint8(len(then))
	return append(f, then...)
}

// OneOf lists the values for [When].
func OneOf(values ...uint32) []uint32 { return values }

// Install adds the filter to the calling thread. It returns a listener, if flags
// ask for one.
func (f Filter) Install(flags uintptr) (int, error) {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
