package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// becomeReaper makes this process the parent of its orphaned descendants.
func becomeReaper() error {
	return os.NewSyscallError("becoming a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// killAll returns once the runner has no descendant.
func killAll() {
	if os.Getpid() != 1 { // anywhere else, killing "every process" would be dire
		killChildren(nil)
		return
	}
	for {
		_ = unix.Kill(-1, unix.SIGKILL) // fails when there is nobody to kill
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}

// killChildren kills a subreaper's descendants, but for spared children and
// theirs. It goes one generation at a time: only a child's pid cannot come to
// mean another process. Spared children that have ended are forgotten.
func killChildren(spared map[int]bool) {
	for reapEnded(spared) {
		var killed []int
		for _, child := range childrenByParent()[os.Getpid()] {
			pid := child.id
			if spared[pid] {
				continue
			}
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
			// No fork escapes a signal to its group, and each runner has its own session.
			if group, err := unix.Getpgid(pid); err == nil && group > 1 && group != unix.Getpgrp() && !spared[group] {
				_ = unix.Kill(-group, unix.SIGKILL)
			}
			killed = append(killed, pid)
		}
		if killed == nil {
			return
		}
		for _, pid := range killed {
			_, _ = retry(func() (int, error) { return unix.Wait4(pid, nil, unix.WALL, nil) })
		}
	}
}

// reapEnded reports whether any child is left.
func reapEnded(known map[int]bool) bool {
	for {
		pid, err := retry(func() (int, error) { return unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil) })
		if err != nil || pid == 0 {
			return err == nil
		}
		delete(known, pid)
	}
}
