package supervisor

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// nothing is a path at which there is never anything.
const nothing = "/proc/0"

// substitute makes the paths whose meaning depends on who asks mean the caller's.
func (c *call) substitute(path string) (target string, ok bool) {
	switch {
	case strings.HasPrefix(path, "/dev/"):
		return c.substituteDevice(path)
	case !strings.HasPrefix(path, "/proc/") || strings.Count(path, "/") != 2 || path == nothing:
		return "", false
	case path == "/proc/self" || path == "/proc/thread-self":
		pid, _ := c.field("Tgid", 10) // zero if the caller has gone
		target = "/proc/" + strconv.FormatUint(pid, 10)
		if path == "/proc/thread-self" {
			target += "/task/" + strconv.Itoa(int(c.tid))
		}
		return target, true
	}
	id, isProcess := processIn(path)
	return nothing, isProcess && !c.owns(id)
}

// processIn returns the process or thread whose folder in /proc holds path.
func processIn(path string) (id int, ok bool) {
	rest, inProc := strings.CutPrefix(path, "/proc/")
	first, _, _ := strings.Cut(rest, "/")
	id, err := strconv.Atoi(first)
	return id, inProc && err == nil
}

// maxAncestors bounds a walk that reused pids could lead in a circle.
const maxAncestors = 4096

// owns reports whether a process or thread is the command's. The supervisor's own
// threads are not: it could open anything of theirs.
func (c *call) owns(id int) bool {
	if id == int(c.tid) {
		return true
	}
	for range maxAncestors {
		task, ok := kernel.ReadProcess(id) // a thread has its process's parent
		if !ok || task.Parent == c.pid {
			return ok
		}
		id = task.Parent
	}
	return false
}

// showsHostsSockets reports whether path is one of the kernel's lists of connections.
func (c *call) showsHostsSockets(path string) bool {
	_, table, _ := strings.Cut(path, "/net/")
	_, isProcess := processIn(path)
	lists := []string{"tcp", "udp", "udplite", "raw", "unix"}
	return c.setup.Shared != nil && isProcess && slices.Contains(lists, strings.TrimSuffix(table, "6"))
}

// exec refuses a program that is denied. The kernel then finds it anew, so against a
// command that swaps the path meanwhile there are only Landlock and the mounts.
func (c *call) exec(dir int, address uint64, atFlags int) error {
	if c.forking.Swap(false) {
		return c.proceed()
	}
	n, err := c.name(dir, address, atFlags)
	if err != nil {
		return err
	}
	t, err := c.decide(operation{verb: fileop.Read, name: n, noFollow: atFlags&unix.AT_SYMLINK_NOFOLLOW != 0})
	if err != nil {
		return err
	}
	defer t.close()
	program := capability.Effect{Kind: capability.EffectExec, Target: t.At.Path}
	isListed := func(root string) bool { return disk.Within(root, program.Target) }
	if c.setup.OnlyPrograms && !slices.ContainsFunc(c.setup.Programs, isListed) {
		if t.At.IsFile() {
			c.cmd.record.add(event{outcome: refused, effect: program})
		}
		return unix.EACCES
	}
	if t.At.IsFile() {
		c.noteUse(program)
	}
	return c.proceed()
}

// kill serves the call of that name. It is trapped where the command would otherwise
// signal the host's processes, or take one of them for dead.
func (c *call) kill(pid, signal int) error {
	if signal == 0 && pid > 0 && c.setup.FirstPid > 0 {
		return c.probe(pid)
	}
	return c.onOwn(pid, true)
}

// probe answers whether a pid is in use. A lock file may have one of the host's.
func (c *call) probe(pid int) error {
	if c.owns(pid) {
		return c.proceed()
	}
	c.stepAside()
	if !c.cmd.question(Question{IsAlive: pid}) {
		return unix.ESRCH
	}
	return nil
}

// onOwn lets a call go on if it is aimed at the command's own processes: by id, or if
// mayBeGroup is set by a negative group id. Zero is the caller, or its group.
func (c *call) onOwn(id int, mayBeGroup bool) error {
	switch {
	case id == 0 || id > 0 && c.owns(id):
		return c.proceed()
	case id < 0 && !mayBeGroup:
		return unix.EINVAL
	case id < -1 && -id != c.pid:
		// A group lies within one session, and commands are in none of the host's.
		if slices.ContainsFunc(kernel.Descendants(), func(t kernel.Task) bool { return t.Group == -id }) {
			return c.proceed()
		}
	}
	if err := unix.Kill(id, 0); errors.Is(err, unix.ESRCH) {
		return err
	}
	return unix.EPERM
}
