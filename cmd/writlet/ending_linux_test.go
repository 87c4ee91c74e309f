package main

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// hasResult reports whether the log has the status of a command.
func (a account) hasResult() bool {
	out, _ := a.run("writlet", "log", "show", "--json")
	return regexp.MustCompile(`"exit":\d`).MatchString(out)
}

func TestLeftoversFinish(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gzip")
	inModes(t, allModes, func(_ *testing.T, a account, m mode) {
		// Bare, cat waits for the filters, since they hold its pipe.
		a.bash(m, 0, "^(writlet: staged .*\n)?$", `set -o pipefail
			$run bash -c 'seq 300000 | tee >(sleep 0.2; gzip >o.gz) >/dev/null
				exec > >(sleep 0.2; tee log); echo last' 2>&1 | sed /^last$/d`)
		a.keep(m)
		a.bash(m, 0, "^last\n$", "gzip -d <o.gz | cmp - <(seq 300000) && cat log")

		const filtered = `bash -c 'exec > >(sleep 0.2; tr a-z A-Z); echo on a terminal'`
		a.console().types(m.prefix()+filtered+"\n", "ON A TERMINAL")
	})
}

func TestLeftoversThatStayAreEndedAndNamed(t *testing.T) {
	t.Parallel()
	inModes(t, confined, func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"work/leave": `
			setsid bash -c 'trap "echo cleaned >lock; exit" TERM; echo held >lock; tail -f /dev/null & wait' &
			trap '' TERM; sleep 600 &`})
		a.bash(m, 0, `left \["bash" "sleep" "tail"\] running`, "$run sh leave")
		a.keep(m)
		a.expect(0, "^cleaned\n$", "cat", "lock")
		a.expect(0, "leftovers.ended", "writlet", "log", "show", "--json")
	})
}

// busyRepository is past the threshold at which a commit starts a gc in the background.
const busyRepository = `
	git init -q; git config user.name Test; git config user.email test@example.com
	git config gc.autoPackLimit 1; git config gc.autoDetach true; git config maintenance.autoDetach true
	git config gc.auto 0
	for i in 1 2 3; do seq $i 20000 >file; git add file; git commit -qm $i; git repack -q; done
	git config gc.auto 1`

func TestGitLeavesNoLock(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "git")
	const locks = `find .git -name '*.lock' -o -name gc.pid`
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		a.expect(0, "", "sh", "-ec", busyRepository)
		a.bash(m, 0, "",
			`$run git -c gc.autoDetach=true -c maintenance.autoDetach=true commit -q --allow-empty -m more`)
		a.keep(m)
		eventually(t, "the gc has packed everything, and removed its locks", func() bool {
			out, _ := a.run("sh", "-c", locks+"; git count-objects -v | grep packs:")
			return out == "packs: 1\n"
		})

		// At a time limit, git is waiting for its editor with the index locked.
		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {write: .}, exec: {programs: any, timeout: 3s}}"})
		commit, status := `git -c 'core.editor=touch asked; sleep 600; :' commit -a`, statusRunFailed
		if m == bare {
			commit, status = "timeout 3 "+commit, 124
		}
		a.bash(m, status, "", "echo more >>file; $run "+commit, "-p ../p.yaml")
		a.keep(m)
		a.expect(0, "^asked\n$", "sh", "-c", locks+"; ls asked")
	})
}

func TestAReaderThatLeavesLosesNothingElse(t *testing.T) {
	t.Parallel()
	edit := mode{name: "edit", flags: "-p ../p.yaml"}
	inModes(t, append([]mode{edit}, allModes...), func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {read: ., edit: .}, exec: {programs: any}}"})
		a.expect(0, "", "touch", "file")
		a.bash(m, 0, "^y\n141\n$", `$run sh -c 'echo changed >file; exec yes' 2>&1 | head -1; echo ${PIPESTATUS[0]}`)
		if m != bare && !a.hasResult() {
			t.Error("the log has no result")
		}
		a.keep(m)
		a.expect(0, "^changed\n$", "cat", "file")
	})
}

func TestLostOutputIsNoSuccess(t *testing.T) {
	t.Parallel()
	a := newAccount(t, nil)
	lines := []string{"run echo", "--help", "doctor", "policy schema", "key public", "log show", "log verify"}
	for _, line := range lines {
		a.bash(bare, 0, "no space left", "! ../bin/writlet "+line+" >/dev/full")
	}
	// A reader that has gone ends a command quietly, even one that would wait for more.
	for _, line := range []string{"--help", "log show", "log show -f"} {
		a.bash(bare, 141, "^$", "exec 3> >(:); wait $!; timeout 30 ../bin/writlet "+line+" >&3")
	}
}

func TestASlowReaderGetsEverything(t *testing.T) {
	t.Parallel()
	inModes(t, confined[:2], func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {read: .}, exec: {programs: any, timeout: 2s}}"})
		// The command ends at once, and its time limit passes while its output waits.
		a.bash(m, 0, "^100000\n$", `set -o pipefail
			$run head -c 100000 /dev/zero |
			{ head -c 1 >/dev/null; sleep 3.5; echo $(($(wc -c) + 1)); }`, "-p ../p.yaml")
	})
}

func TestNohupHolds(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		k := newTicker(t)
		host := a.startHost("nohup " + m.prefix() + k.command("ticks"))
		k.runs()
		host.signal(syscall.SIGHUP)
		for range 10 {
			k.runs()
		}
	})
}
