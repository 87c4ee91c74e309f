package sandbox

import (
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func TestAnOpeningThatIsNotUsedLeavesNoHelper(t *testing.T) {
	for name, end := range map[string]func(*Opening){
		"abandoned": (*Opening).Abandon,
		"refused":   func(o *Opening) { _, _ = o.Open(Plan{Basic: new(Basic)}) },
	} {
		o := Prepare(nil)
		start := o.start
		if start == nil {
			testenv.Unavailable(t, Supported().Error())
		}
		k, _, err := start()
		if err != nil {
			testenv.Unavailable(t, err.Error())
		}
		o.start = start
		handle, err := unix.FcntlInt(uintptr(k.handle), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		end(o)
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, 0); n != 1 {
			t.Errorf("%s: its keeper is still there (%v)", name, err)
		}
		_ = unix.Close(handle)
	}
}
