package kernel

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadProcessAgreesWithTheKernel(t *testing.T) {
	p, ok := ReadProcess(os.Getpid())
	comm, err := os.ReadFile("/proc/self/comm")
	if err != nil {
		t.Fatal(err)
	}
	name := strings.TrimSuffix(string(comm), "\n")
	if !ok || p.ID != os.Getpid() || p.Parent != os.Getppid() || p.Group != unix.Getpgrp() || p.Name != name {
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
		want := Task{ID: 7, Parent: 5, Group: 6, Name: name, State: 'S', threads: 3, started: 99, StopPending: true}
		if got, ok := parseTask(fmt.Appendf(nil, stat, name)); !ok || got != want {
			t.Errorf("got %+v", got)
		}
	})
}
