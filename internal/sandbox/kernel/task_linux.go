package kernel

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// States of a task, as in proc_pid_stat(5).
const (
	StateStopped = 'T'
	stateTraced  = 't'
	stateZombie  = 'Z'
	stateDead    = 'X'
)

// A Task is a process or a thread, as /proc showed it.
type Task struct {
	ID, Parent, Group int
	Name              string
	State             byte
	Terminal          uint64 // the device that controls it, or zero
	threads           int
	started           uint64 // tells it from a later one with its id
	StopPending       bool   // it has a SIGSTOP of its own to act on
}

// ReadProcess reports false if there is no such process.
func ReadProcess(pid int) (Task, bool) { return readTask(fmt.Sprintf("/proc/%d/stat", pid)) }

// ReadThread reports false if there is no such thread.
func ReadThread(pid, id int) (Task, bool) {
	return readTask(fmt.Sprintf("/proc/%d/task/%d/stat", pid, id))
}

func readTask(name string) (Task, bool) {
	stat, _ := os.ReadFile(name) // it may have ended
	return parseTask(stat)
}

// parseTask reads "id (name) state parent ...", where the name may hold anything.
func parseTask(stat []byte) (Task, bool) {
	// Fields are numbered as in the manual.
	const state, parent, group, terminal, threads, started, pending = 3, 4, 5, 7, 20, 22, 31
	id, rest, _ := bytes.Cut(stat, []byte(" ("))
	end := bytes.LastIndexByte(rest, ')')
	fields := bytes.Fields(rest[end+1:])
	if end < 0 || len(fields) <= pending-state {
		return Task{}, false
	}
	field := func(i int) uint64 {
		n, _ := strconv.ParseUint(string(fields[i-state]), 10, 64) // the kernel wrote it
		return n
	}
	t := Task{
		Name: string(rest[:end]), State: fields[0][0], Terminal: field(terminal),
		Parent: int(field(parent)), Group: int(field(group)), threads: int(field(threads)),
		started: field(started), StopPending: field(pending)&(1<<(unix.SIGSTOP-1)) != 0,
	}
	var err error
	t.ID, err = strconv.Atoi(string(id))
	return t, err == nil
}

// IsHalted reports whether the task is stopped, or has ended.
func (t Task) IsHalted() bool {
	return t.State == StateStopped || t.State == stateTraced || t.State == stateZombie || t.State == stateDead
}

// HasExited reports whether all that is left of a process is its status.
func (t Task) HasExited() bool { return t.State == stateZombie && t.threads <= 1 }

// Signal sends sig to a process, unless its pid has come to mean another.
func (t Task) Signal(sig syscall.Signal) {
	fd, err := unix.PidfdOpen(t.ID, 0)
	if err != nil {
		return
	}
	defer CloseFDs(fd)
	if now, ok := ReadProcess(t.ID); ok && now.started == t.started {
		_ = unix.PidfdSendSignal(fd, sig, nil, 0) // it may just have ended
	}
}

// ThreadsOf returns the ids of a process's threads.
func ThreadsOf(pid int) []int { return numbersIn(fmt.Sprintf("/proc/%d/task", pid)) }

// SwitchesOf returns how often a thread has left a processor.
func SwitchesOf(pid, id int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", pid, id)) // it may have ended
	return ProcField(status, "voluntary_ctxt_switches") + ProcField(status, "nonvoluntary_ctxt_switches")
}

// Descendants returns the processes beneath this one, parents first.
func Descendants() []Task {
	children := childrenByParent()
	all := []Task{{ID: os.Getpid()}}
	for i := 0; i < len(all); i++ {
		next := children[all[i].ID]
		delete(children, all[i].ID) // pids that are reused meanwhile could make a loop
		all = append(all, next...)
	}
	return all[1:]
}

func childrenByParent() map[int][]Task {
	children := map[int][]Task{}
	for _, pid := range numbersIn("/proc") {
		if p, ok := ReadProcess(pid); ok {
			children[p.Parent] = append(children[p.Parent], p)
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

// ProcField returns the number on the line "name: number", or zero.
func ProcField(text []byte, name string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	for field := range bytes.FieldsSeq(rest) {
		n, _ := strconv.ParseInt(string(field), 10, 64)
		return n
	}
	return 0
}
