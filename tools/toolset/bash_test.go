package toolset

import (
	"errors"
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
)

func TestBash(t *testing.T) {
	d := newDesk(t, map[string]string{"src/a": secret, ".env": "hidden-" + secret}).withShell()
	d.gives("bash", args{"command": "echo one; echo two >&2\n[[ -f a ]] && echo three > b", "dir": "src"}, "one\ntwo\n")
	d.has("src/b", "three\n")
	d.gives("bash", args{"command": "true"}, "(no output)")
	d.fails("bash", args{"command": "cat src/a; exit 3"}, secret+"\nerror: exit status 3")
	lacks(t, d.says("bash", args{"command": "cat .env"}, "[denied: fs.read", "grant"), secret)
	d.fails("bash", args{"command": "echo begun; sleep 600", "timeout": 1}, "time limit of 1s")
	d.fails("bash", args{"command": "true", "timeout": -1}, "seconds")
	d.fails("bash", args{"command": "true", "dir": "absent"}, "absent")
	d.fails("bash", args{"command": " "}, "empty")
	if text := d.says("bash", args{"command": "seq 1000000"}, "1\n2\n", "bytes left out]", "999999\n1000000\n"); len(text) > maxOutput+100 {
		t.Errorf("%d bytes", len(text))
	}
	lacks(t, d.log(), secret)
}

func TestATokenWithNoShellRunsPlainCommands(t *testing.T) {
	d := newDesk(t, map[string]string{"a b": "text"}).withShell().
		with(capability.Write("."), capability.Request{Programs: []string{"cat"}, Toolchains: []string{}})
	d.gives("bash", args{"command": `cat "a b"`}, "text")
	d.denies("bash", args{"command": `cat "a b" > c`}, "bash")
	d.denies("bash", args{"command": "touch c"}, "touch")
	d.has("c", "(absent)")
}

func TestPlainWords(t *testing.T) {
	for command, want := range map[string][]string{
		` git  commit -m 'a && $b' `: {"git", "commit", "-m", "a && $b"},
		`go test -run="A|B" '' a~1`:  {"go", "test", "-run=A|B", "", "a~1"},
		`echo "it's"`:                {"echo", "it's"},
		`echo "$HOME"`:               nil, `A=1 go`: nil, `ls *`: nil, `ls ~`: nil, "a\nb": nil, `a 'b`: nil, `a; b`: nil,
	} {
		if got := plainWords(command); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestJobs(t *testing.T) {
	d := newDesk(t, nil).withShell()
	d.says("bash", args{"command": "until [ -e go ]; do sleep 0.01; done; echo late; exit 4", "background": true}, "job-1")
	d.gives("job_output", args{"id": "job-1"}, "[job-1 is still running.]\n")
	d.withShell().fails("job_kill", args{"id": "job-1"}, "no such job")
	d.says("write_file", args{"path": "go", "content": ""})
	d.fails("job_output", args{"id": "job-1", "wait": 600}, "late\n[job-1 has ended.]\nerror: exit status 4")

	d.says("bash", args{"command": "sleep 600", "background": true}, "job-2")
	d.says("job_kill", args{"id": "job-2"}, "has ended")
	d.fails("job_output", args{"id": "job-2"}, "killed")
}

func TestKillingAJobReportsWhatItWasRefused(t *testing.T) {
	d := newDesk(t, nil).withShell()
	d.says("bash", args{"command": "echo order > .envrc; touch /tmp/ready; sleep 600", "background": true}, "job-1")
	d.says("bash", args{"command": "until [ -e /tmp/ready ]; do sleep 0.01; done"})
	d.says("job_kill", args{"id": "job-1"}, "has ended")
	d.fails("job_output", args{"id": "job-1"}, "default protection")
}

func TestBuiltinsUnderAProof(t *testing.T) {
	d := newDesk(t, map[string]string{"a": "text", ".env": secret}).withShell()
	chain, key := d.Issue(capability.Write("."), capability.Request{Exec: true, Toolchains: []string{}})
	call := func(name string, a args) (string, error) {
		proof, err := delegation.Prove(chain, key, delegation.Invocation{Tool: name, Args: a.json()})
		must(t, err)
		out, err := d.tool(short(name)).CallWithProof(t.Context(), proof, "", a.json())
		return tools.Text(out, err), err
	}
	for _, c := range []struct {
		name, want string
		args       args
	}{
		{builtin.Grep, "a:1:text", args{"pattern": "t"}},
		{builtin.EditFile, "Edited", args{"path": "a", "old_string": "x", "new_string": "s"}},
		{builtin.Bash, "test", args{"command": "cat a"}},
		{builtin.Bash, "foreground", args{"command": "cat a", "background": true}},
		{builtin.Permissions, "Read: ./", args{}},
	} {
		text, _ := call(c.name, c.args)
		holds(t, text, c.want)
	}
	if text, err := call(builtin.ReadFile, args{"path": ".env"}); !errors.Is(err, capability.ErrDenied) {
		t.Error(text)
	}
}
