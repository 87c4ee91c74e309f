package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadProcessAgreesWithTheKernel(t *testing.T) {
	p, ok := readProcess(os.Getpid())
	name := strings.TrimSuffix(content(t, "/proc/self/comm"), "\n")
	if !ok || p.id != os.Getpid() || p.parent != os.Getppid() || p.group != unix.Getpgrp() || p.name != name {
		t.Errorf("%+v", p)
	}
}

// A process chooses its own name, and must not be able to pass for another by it.
func FuzzParseTask(f *testing.F) {
	for _, name := range []string{"sh", "", "a) Z 1 1 (b", ")\n("} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		parseTask([]byte(name))
		const stat = "7 (%s) S 5 6 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 99 0 0 0 0 0 0 0 0 262144 0 0\n"
		want := task{id: 7, parent: 5, group: 6, name: name, state: 'S', threads: 3, started: 99, stopPending: true}
		if got, ok := parseTask(fmt.Appendf(nil, stat, name)); !ok || got != want {
			t.Errorf("got %+v", got)
		}
	})
}
