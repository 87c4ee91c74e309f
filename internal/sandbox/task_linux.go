package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// States of a task, as in proc_pid_stat(5).
const stateStopped, stateTraced, stateZombie, stateDead = 'T', 't', 'Z', 'X'

// A task is a process or a thread, as /proc showed it.
type task struct {
	id, parent, group int
	name              string
	state             byte
	threads           int
	started           uint64 // tells it from a later one with its id
	stopPending       bool   // it has a SIGSTOP of its own to act on
}

func readProcess(pid int) (task, bool) { return readTask(fmt.Sprintf("/proc/%d/stat", pid)) }

func readThread(pid, id int) (task, bool) {
	return readTask(fmt.Sprintf("/proc/%d/task/%d/stat", pid, id))
}

func readTask(name string) (task, bool) {
	stat, _ := os.ReadFile(name) // it may have ended
	return parseTask(stat)
}

// parseTask reads "id (name) state parent ...", where the name may hold anything.
func parseTask(stat []byte) (task, bool) {
	// Fields are numbered as in the manual.
	const state, parent, group, threads, started, pending = 3, 4, 5, 20, 22, 31
	id, rest, _ := bytes.Cut(stat, []byte(" ("))
	end := bytes.LastIndexByte(rest, ')')
	fields := bytes.Fields(rest[end+1:])
	if end < 0 || len(fields) <= pending-state {
		return task{}, false
	}
	field := func(i int) uint64 {
		n, _ := strconv.ParseUint(string(fields[i-state]), 10, 64) // the kernel wrote it
		return n
	}
	t := task{
		name: string(rest[:end]), state: fields[0][0],
		parent: int(field(parent)), group: int(field(group)), threads: int(field(threads)),
		started: field(started), stopPending: field(pending)&(1<<(unix.SIGSTOP-1)) != 0,
	}
	var err error
	t.id, err = strconv.Atoi(string(id))
	return t, err == nil
}

// isHalted reports whether the task is stopped, or has ended.
func (t task) isHalted() bool {
	return t.state == stateStopped || t.state == stateTraced || t.state == stateZombie || t.state == stateDead
}

// hasExited reports whether all that is left of a process is its status.
func (t task) hasExited() bool { return t.state == stateZombie && t.threads <= 1 }

// signal sends sig to a process, unless its pid has come to mean another.
func (t task) signal(sig syscall.Signal) {
	fd, err := unix.PidfdOpen(t.id, 0)
	if err != nil {
		return
	}
	defer closeFDs(fd)
	if now, ok := readProcess(t.id); ok && now.started == t.started {
		_ = unix.PidfdSendSignal(fd, sig, nil, 0) // it may just have ended
	}
}

func threadsOf(pid int) []int { return numbersIn(fmt.Sprintf("/proc/%d/task", pid)) }

// switchesOf returns how often a thread has left a processor.
func switchesOf(pid, id int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", pid, id)) // it may have ended
	return procField(status, "voluntary_ctxt_switches") + procField(status, "nonvoluntary_ctxt_switches")
}

// offspring returns the processes beneath this one, parents first.
func offspring() []task {
	children := childrenByParent()
	all := []task{{id: os.Getpid()}}
	for i := 0; i < len(all); i++ {
		next := children[all[i].id]
		delete(children, all[i].id) // pids that are reused meanwhile could make a loop
		all = append(all, next...)
	}
	return all[1:]
}

func childrenByParent() map[int][]task {
	children := map[int][]task{}
	for _, pid := range numbersIn("/proc") {
		if p, ok := readProcess(pid); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	return children
}

func numbersIn(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir) // /proc is mounted, or no helper could have started
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
