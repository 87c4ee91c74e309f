package main

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

func TestDoctor(t *testing.T) {
	a := newAccount(t, nil)
	a.env = []string{"WRITLET_HOME=" + a.dir + "/unmade"}
	a.expect(0, `(?s)^sandbox +full\nlandlock +version \d+\n.*/unmade\n.*memory`, "writlet", "doctor")
	a.expect(2, "usage", "writlet", "doctor", "extra")
	if _, err := os.Stat(a.dir + "/unmade"); err == nil {
		t.Error("it made the state folder")
	}

	a.env = []string{"WRITLET_TIER=basic,kernel", "WRITLET_LANDLOCK_ABI=1"}
	out, status := a.run("writlet", "doctor", "--json")
	var m exectool.Machine
	err := json.Unmarshal([]byte(out), &m)
	if err != nil || status != 1 || m.Tier != exectool.TierKernel || m.Landlock != 1 || m.Limits["tmp"] != "" ||
		!slices.ContainsFunc(m.Gaps, func(g exectool.Gap) bool { return g.Name == "signals" }) {
		t.Errorf("status %d, %v: %s", status, err, out)
	}
	a.expect(125, `"all" is not a gap`, "writlet", "run", "--accept", "all", "true")
	a.expect(2, `"all" is not a gap`, "writlet", "serve", "--accept", "metadata,all")
}

// A machine runs a shell script where user namespaces are of no use.
type machine func(a account, script string) (string, int)

// inNamespace changes settings that belong to a new user namespace alone.
func inNamespace(setup string) machine {
	return func(a account, script string) (string, int) {
		return a.run(testenv.Program(a.t, "unshare"), "-Urm", "sh", "-c", setup+" && "+script)
	}
}

// refusing fails one system call: always, or if its first argument has these bits.
func refusing(call, bits uint32) machine {
	test := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET, K: bits, Jf: 1}
	if bits == 0 {
		test = unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA}
	}
	const load = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	filter := []unix.SockFilter{
		{Code: load}, {Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 3}, {Code: load, K: 16}, test,
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	return func(a account, script string) (string, int) {
		cmd, done := a.command("sh", "-c", script), make(chan error)
		var out []byte
		go func() {
			runtime.LockOSThread() // so that the filter ends with this goroutine
			program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
			err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
			if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
				uintptr(unsafe.Pointer(program))); errno != 0 {
				err = errors.Join(err, errno)
			} else {
				out, err = cmd.CombinedOutput()
			}
			done <- err
		}()
		if err := <-done; cmd.ProcessState == nil {
			a.t.Fatal(err)
		}
		return string(out), cmd.ProcessState.ExitCode()
	}
}

func TestFallingBackToTheBasicTier(t *testing.T) {
	accounts(t, func(t *testing.T, a account) {
		for name, on := range map[string]machine{
			"namespaces are off":          inNamespace("echo 0 > /proc/sys/user/max_user_namespaces"),
			"part of proc is masked":      inNamespace("mount --bind /dev/null /proc/uptime"),
			"seccomp refuses namespaces":  refusing(unix.SYS_CLONE, unix.CLONE_NEWUSER),
			"a namespace gives no mounts": refusing(unix.SYS_MOUNT, 0),
		} {
			expect := func(status int, pattern, args string) {
				t.Helper()
				out, got := on(a, "../bin/writlet "+args)
				if got != status || !regexp.MustCompile(pattern).MatchString(out) {
					t.Errorf("%s: %s: status %d:\n%s", name, args, got, out)
				}
			}
			expect(1, `(?s)^sandbox +basic: user namespaces are off.*To get the full sandbox`, "doctor")
			expect(0, "^inside$", "run sh -c 'cp readme copy && cat copy'")
			expect(1, "denied: fs.read", "run cat ../home/notes")
			expect(1, "default protection", "run touch .envrc")
		}
	})
}

func TestFallingBackToTheKernel(t *testing.T) {
	a := newAccount(t, nil)
	on := refusing(unix.SYS_PROCESS_VM_READV, 0)
	const accept = "--accept hidden,readonly"
	if out, status := on(a, "../bin/writlet run touch ran"); status != 125 || !strings.Contains(out, accept+"\n") {
		t.Errorf("status %d: %s", status, out)
	}
	out, _ := on(a, "../bin/writlet run "+accept+" sh -c 'test ! -e ran && cp readme copy && cat copy ../home/notes'")
	if !strings.Contains(out, "inside") || !strings.Contains(out, "No such file") {
		t.Errorf("with the gaps accepted: %s", out)
	}
}

func TestDoctorWithoutLandlock(t *testing.T) {
	out, status := refusing(unix.SYS_LANDLOCK_CREATE_RULESET, 0)(newAccount(t, nil), "../bin/writlet doctor")
	if status != 1 || !regexp.MustCompile(`^sandbox +none: .*lsm=`).MatchString(out) {
		t.Errorf("status %d: %s", status, out)
	}
}

func TestRunTrace(t *testing.T) {
	accounts(t, func(_ *testing.T, a account) {
		a.expect(0, "^inside$", "writlet", "run", "--trace", "sh", "-c", "cp readme copy && cat copy")
		a.expect(0, `"fs.write","target":"`+a.dir+`/work/copy"`, "writlet", "log", "show", "--json")
	})
}
