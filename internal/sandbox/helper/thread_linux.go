package helper

import "runtime"

// A thread runs functions on one thread of the system. Capabilities, Landlock and seccomp
// belong to threads, and a child gets those of the thread that forks it.
type thread struct {
	work chan func() error
	done chan error
}

func newThread() thread {
	t := thread{make(chan func() error), make(chan error)}
	go func() {
		runtime.LockOSThread()
		t.done <- nil
		for f := range t.work {
			t.done <- f()
		}
	}()
	<-t.done
	return t
}

// do is for one caller at a time.
func (t thread) do(f func() error) error {
	t.work <- f
	return <-t.done
}
