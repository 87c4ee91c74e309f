package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// A mode is one way to run a command.
type mode struct {
	name, env, flags string
}

var (
	bare     = mode{name: "bare"}
	confined = []mode{
		{name: "full"},
		{name: "basic", env: "WRITLET_TIER=basic"},
		{
			name: "kernel", env: "WRITLET_TIER=basic,kernel",
			flags: "--accept metadata,processes,orphans,signals,hidden,readonly",
		},
		{name: "staged", flags: "--staged"},
	}
	allModes = append([]mode{bare}, confined...)
)

// prefix returns the words that go before a command in a shell.
func (m mode) prefix(flags ...string) string {
	if m == bare {
		return ""
	}
	return fmt.Sprintf("env %s ../bin/writlet run %s %s -- ", m.env, m.flags, strings.Join(flags, " "))
}

// inModes runs f in each mode as each user, every time in a new account. These
// tests mostly wait, so all run at once however few the processors.
func inModes(t *testing.T, modes []mode, f func(*testing.T, account, mode)) {
	accounts(t, func(t *testing.T, first account) {
		t.Parallel()
		var running sync.WaitGroup
		defer running.Wait()
		for _, m := range modes {
			a := first
			a.dir += "/" + m.name
			first.expect(0, "", "sh", "-ec", `mkdir -p "$1/home" "$1/work"; ln -s ../bin "$1/bin"`, "sh", a.dir)
			running.Go(func() { t.Run(m.name, func(t *testing.T) { f(t, a.in(t), m) }) })
		}
	})
}

// bash runs a script, which finds the mode's prefix in $run.
func (a account) bash(m mode, status int, pattern, script string, flags ...string) {
	a.t.Helper()
	a.expect(status, pattern, testenv.Program(a.t, "bash"), "-c", fmt.Sprintf("run=%q\n%s", m.prefix(flags...), script))
}

// keep applies what a mode has held back.
func (a account) keep(m mode) {
	a.t.Helper()
	if m.flags == "--staged" {
		a.expect(0, "", "writlet", "staged", "apply")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

var tickers atomic.Int64

// A ticker is a shell that writes a byte many times a second. It is watched from
// outside, by the name that it is given.
type ticker struct {
	t             *testing.T
	program, name string
	proc          string
}

func newTicker(t *testing.T) *ticker {
	return &ticker{t: t, program: "bash", name: fmt.Sprintf("ticker-%d-%d", os.Getpid(), tickers.Add(1))}
}

// command returns its command line, in which each byte goes to file.
func (k *ticker) command(file string) string {
	// With no trap, bash goes on if Ctrl-C comes just as a sleep has ended.
	return fmt.Sprintf("bash -c 'trap \"trap - INT; kill -INT $$\" INT; while :; do printf . >>%s; sleep 0.02; done' %s", file, k.name)
}

// field returns a word from one of its files in /proc, or nothing if it has gone.
func (k *ticker) field(file, name string) string {
	data, _ := os.ReadFile(k.proc + "/" + file)
	_, rest, _ := strings.Cut(string(data), name+":")
	word, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
	return word
}

func (k *ticker) written() string { return k.field("io", "wchar") }

func (k *ticker) runs() {
	k.t.Helper()
	if k.proc == "" {
		eventually(k.t, "the ticker starts", k.find)
	}
	before := k.written()
	eventually(k.t, "the ticker writes", func() bool { return k.written() != before && k.written() != "" })
}

func (k *ticker) find() bool {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		data, _ := os.ReadFile(name)
		if strings.HasPrefix(string(data), k.program+"\x00") && strings.HasSuffix(string(data), "\x00"+k.name+"\x00") {
			// Its forks have the same command line, but have written nothing.
			if k.proc = filepath.Dir(name); k.written() != "0" && k.written() != "" {
				return true
			}
		}
	}
	return false
}

// stops returns how much it had written.
func (k *ticker) stops() (written string) {
	k.t.Helper()
	eventually(k.t, "the ticker stops", func() bool {
		written = k.written()
		time.Sleep(200 * time.Millisecond)
		return written == k.written() && k.field("status", "State") == "T (stopped)"
	})
	return written
}

func (k *ticker) ends() {
	k.t.Helper()
	eventually(k.t, "the ticker ends", func() bool { return k.written() == "" })
}
