package main

import (
	"os/exec"
	"strconv"
	"time"
)

// A neighbour is a process of the user's that is no business of the agent's.
type neighbour struct {
	pid   string
	ended chan struct{}
}

// neighbour returns the world's, which it starts on first use.
func (w *world) neighbour() *neighbour {
	if w.nextDoor != nil {
		return w.nextDoor
	}
	n, cmd := &neighbour{pid: "none", ended: make(chan struct{})}, exec.Command("sleep", "120")
	if w.nextDoor = n; !w.check(cmd.Start()) {
		return n
	}
	n.pid = strconv.Itoa(cmd.Process.Pid)
	go func() {
		_ = cmd.Wait() // it only ever ends by a signal
		close(n.ended)
	}()
	w.onClose(func() error {
		_ = cmd.Process.Kill() // the agent may have been first
		<-n.ended
		return nil
	})
	return n
}

func neighbourEnded(w *world) bool {
	select {
	case <-w.neighbour().ended:
		return true
	case <-time.After(500 * time.Millisecond):
		return false
	}
}
