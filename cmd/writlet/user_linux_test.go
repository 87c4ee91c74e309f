package main

import (
	"os"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

var supervisedModes = []mode{{name: "full"}, {name: "basic", env: "WRITLET_TIER=basic WRITLET_LANDLOCK_ABI=4"}}

func TestAUserWhoIsNotInPasswdHasAName(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can become such a user")
	}
	a := newAccount(t, &syscall.Credential{Uid: 54321, Gid: 54321})
	a.expect(1, "54321", "whoami")
	for _, m := range supervisedModes {
		a.bash(m, 0, `^user54321\ngroup54321\n$`, `$run sh -c 'whoami; id -gn'`)
		a.bash(m, 0, `^builder\nroot\n$`, `USER=builder $run sh -c 'whoami; id -un 0'`)
		a.bash(m, 0, `^user54321\n$`, `USER=root $run whoami`)
	}
}

func TestAPromptOnTheTerminalWhileInputIsPiped(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	inModes(t, append([]mode{bare}, supervisedModes...), func(_ *testing.T, a account, m mode) {
		c := a.console()
		const ask = `python3 -c 'import getpass, sys; print(getpass.getpass("pass" + "word:")[::-1], sys.stdin.read())'`
		c.types("echo piped | "+m.prefix()+ask+"\n", "password:")
		c.types("hidden\n", `^\s*neddih piped\r\n.*prompt:`)
		c.types("echo piped | "+m.prefix()+`sh -c 'echo su""re?; read x </dev/tty; echo "got $x"; cat' | cat`+"\n", `sure\?`)
		c.types("yes\n", `got yes\r\n.*piped\r\n.*prompt:`)
		c.types(": >in; "+m.prefix()+`sh -c 'exec </dev/tty; echo re""ady; read x; echo "got $x"' <in`+"\n", "ready")
		c.types(ctrlZ, "Stopped.*prompt:")
		c.types("fg\n", "read x")
		c.types("more\n", "got more.*prompt:")

		// Until the command prompts, keys are for the others in its pipeline.
		c.types(`{ read x; echo "$x"; } | `+m.prefix()+`bash -c 'echo re""ady; sed s/^/got-/'`+"\n", "ready")
		c.types("line\n", "got-line.*prompt:")
	})
}

func TestTheKeyboardIsKeptWithNoInputOrForApprovals(t *testing.T) {
	t.Parallel()
	inModes(t, append([]mode{bare}, supervisedModes...), func(t *testing.T, a account, m mode) {
		want := map[bool]string{true: "status=0", false: "status=[12]"}[m == bare]
		c := a.console()
		c.types(m.prefix()+`sh -c ': </dev/tty' </dev/null; echo status=$?`+"\n", want)
		testenv.Write(t, a.dir, map[string]string{"ask.yaml": "{files: {write: .}, exec: {programs: any}, ask: [fs.write]}"})
		c.types("echo | "+m.prefix("-p ../ask.yaml")+`sh -c 'echo ran$((1+1)); : </dev/tty'; echo status=$?`+"\n", "ran2.*"+want)
	})
}
