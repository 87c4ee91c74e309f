package kernel

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// BecomeReaper makes this process the parent of its orphaned descendants.
func BecomeReaper() error {
	return os.NewSyscallError("becoming a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// KillAll returns once the runner has no descendant.
func KillAll() {
	if os.Getpid() != 1 { // anywhere else, killing "every process" would be dire
		KillChildren(nil)
		return
	}
	for {
		_ = unix.Kill(-1, unix.SIGKILL) // fails when there is nobody to kill
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}

// KillChildren kills a subreaper's descendants, but for spared children and
// theirs. It goes one generation at a time: only a child's pid cannot come to
// mean another process. Spared children that have ended are forgotten.
func KillChildren(spared map[int]bool) {
	for ReapEnded(spared) {
		var killed []int
		for _, child := range childrenByParent()[os.Getpid()] {
			pid := child.ID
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
			_, _ = Retry(func() (int, error) { return unix.Wait4(pid, nil, unix.WALL, nil) })
		}
	}
}

// ReapEnded reports whether any child is left.
func ReapEnded(known map[int]bool) bool {
	for {
		pid, err := Retry(func() (int, error) { return unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil) })
		if err != nil || pid == 0 {
			return err == nil
		}
		delete(known, pid)
	}
}
