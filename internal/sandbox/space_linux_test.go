package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func TestOnlyGrantsAreReached(t *testing.T) {
	f := newFixture(t, map[string]string{"src/a": "a"})
	f.plan.Mounts[0].Write = false
	f.plan.Mounts = append(f.plan.Mounts,
		Mount{Path: f.work + "/src", Write: true}, Mount{Path: f.work + "/new/deep", Write: true, Create: true},
		Mount{Path: f.work + "/absent"}, Mount{Path: f.outside + "/absent"})
	must(t, os.Symlink(f.outside+"/file", f.work+"/src/link"))
	before, err := os.Stat(f.work + "/readme")
	must(t, err)

	f.passes("cat readme && mkdir src/b && mv src/a src/b/a && echo x > new/deep/x")
	f.fails("cat $OUTSIDE/file", "cat src/link", "mkdir -p $OUTSIDE/new", "echo x > ../beside",
		"echo x > readme", "rm readme", "chmod 600 readme", "touch readme", "ln readme src/hard", "mv src other")
	f.failsWith(denied, "echo x > /x", "touch /dev/null")
	f.failsWith(absent, "cat /proc/1/root$OUTSIDE/file", "cat /proc/1/environ")

	after, err := os.Stat(f.work + "/readme")
	must(t, err)
	if after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) || content(t, f.work+"/src/b/a") != "a" || !exists(f.work+"/new/deep/x") {
		t.Error("the host's files are not as the commands should have left them")
	}
}

func TestGrantThroughLinkIsRefused(t *testing.T) {
	f := newFixture(t, nil)
	must(t, os.Symlink(f.outside, f.work+"/src"))
	f.plan.Mounts[0] = Mount{Path: f.work + "/src/file"}
	if _, err := Open(f.plan); err == nil || !strings.Contains(err.Error(), "symlink") {
		t.Fatalf("got %v", err)
	}
}

func TestWholeMachineCanBeGranted(t *testing.T) {
	f := newFixture(t, nil)
	f.plan.Mounts, f.plan.Links = append(f.plan.Mounts[:1], Mount{Path: "/", Fixed: true}), nil
	f.passes("cat /etc/group && ls /var && touch made /tmp/made ~/made")
}

func TestReplacedGrantMakesSpaceStale(t *testing.T) {
	f := newFixture(t, nil)
	f.passes("true")
	must(t, os.Rename(f.work, f.work+".old"))
	must(t, os.Mkdir(f.work, 0o755))
	if _, err := f.space.Start(f.shell("true")); !errors.Is(err, ErrStale) {
		t.Fatalf("got %v", err)
	}
}

func TestBadInput(t *testing.T) {
	f := newFixture(t, nil)
	for _, plan := range []Plan{
		{Mounts: []Mount{{Path: "relative"}}}, {Mounts: []Mount{{Path: "/usr/../etc"}}}, {Mounts: []Mount{{Path: "/proc/1"}}},
		{Rules: &Rules{}}, {TmpBytes: -1},
	} {
		if _, err := Open(plan); err == nil {
			t.Errorf("opened %+v", plan)
		}
	}
	for _, c := range []Command{
		{Dir: "/"}, {Args: []string{"/bin/true"}}, {Args: []string{"/bin/true", "a\x00"}, Dir: "/"},
		{Args: []string{"/bin/true", strings.Repeat("a", 4<<20)}, Dir: "/"}, {Args: []string{"/bin/true"}, Dir: f.outside},
		{Args: []string{"./readme"}, Dir: f.work}, {Args: []string{"/usr"}, Dir: "/"},
	} {
		if _, err := f.open().Start(c); err == nil {
			t.Errorf("started %.40q in %q", c.Args, c.Dir)
		}
	}
	c := f.shell(`printf %s "$0"`)
	c.Args = append(c.Args, "\xff\xfe")
	if out, _ := f.runCommand(c); out != "\xff\xfe" {
		t.Errorf("an argument that is not UTF-8 became %q", out)
	}
}

func TestPrivateFoldersBelongToTheSpace(t *testing.T) {
	f, other := newFixture(t, nil), newFixture(t, nil)
	f.plan.HomeFiles = map[string][]byte{".config/x": []byte("set")}
	name := "private-" + strconv.Itoa(os.Getpid())
	f.passes("echo 1 > /tmp/" + name + " && echo 2 > ~/f && echo 3 > /dev/shm/" + name)
	if got := f.passes("cat /tmp/" + name + " ~/f /dev/shm/" + name + " ~/.config/x"); got != "1\n2\n3\nset" {
		t.Errorf("got %q", got)
	}
	other.failsWith(absent, "cat /tmp/"+name, "cat ~/f", "cat /dev/shm/"+name)
	if exists("/tmp/"+name) || exists("/dev/shm/"+name) {
		t.Error("a private file reached the host")
	}
}

func TestNoPrivilege(t *testing.T) {
	f := newFixture(t, nil)
	none := "\t0000000000000000\n"
	want := "CapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "CapBnd:" + none + "CapAmb:" + none + "NoNewPrivs:\t1\nSeccomp:\t2\n"
	if diff := cmp.Diff(want, f.passes(`grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status`)); diff != "" {
		t.Error(diff)
	}
	pid := kernel.ProcField([]byte(content(t, fmt.Sprint("/proc/self/fdinfo/", int(f.space.idle[0].handle)))), "Pid")
	runner := content(t, fmt.Sprintf("/proc/%d/status", pid))
	if got := f.passes("id -u"); got != strconv.Itoa(os.Getuid())+"\n" || !strings.Contains(runner, "CapPrm:"+none) {
		t.Errorf("the user is %q, and the runner has\n%s", got, runner)
	}
	testenv.Program(t, "unshare")
	f.fails("unshare -U true")
}

func TestHostsDescriptorsAndEnvironmentStayOutside(t *testing.T) {
	f := newFixture(t, nil)
	fd, err := unix.Open(f.outside+"/file", unix.O_RDONLY, 0) // not close-on-exec
	must(t, err)
	defer kernel.CloseFDs(fd)
	t.Setenv("HOST_ONLY", secret)
	killLauncher() // so that the next one inherits both
	if got := f.passes("ls /proc/$$/fd; env | grep -c HOST_ONLY; true"); got != "0\n1\n2\n0\n" {
		t.Errorf("got %q", got)
	}
}

// python runs a script with the system's Python, confined or not.
func (f *fixture) python(script string) (bare, confined bool) {
	testenv.Program(f.t, "/usr/bin/python3")
	c := f.shell("")
	c.Args = []string{"/usr/bin/python3", "-I", "-S", "-c", script}
	_, exit := f.runCommand(c)
	return exec.Command(c.Args[0], c.Args[1:]...).Run() == nil, exit.Code == 0
}

func TestHostsServersAreOutOfReach(t *testing.T) {
	elsewhere, err := os.MkdirTemp("/var/tmp", "s") // where /tmp's rights are not inherited
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(elsewhere) })
	for _, f := range []*fixture{newFixture(t, nil), fixtureIn(t, elsewhere, nil)} {
		f.plan.Mounts[0].Write = false
		for _, server := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", f.work + "/s"}, {"unix", "@" + f.work}} {
			l, err := net.Listen(server[0], server[1])
			must(t, err)
			dial := "socket(AF_UNIX).connect('" + strings.Replace(server[1], "@", `\0`, 1) + "')"
			if tcp, ok := l.Addr().(*net.TCPAddr); ok {
				dial = "socket().connect(('127.0.0.1', " + strconv.Itoa(tcp.Port) + "))"
			}
			if bare, confined := f.python("from socket import *; " + dial); !bare || confined {
				t.Errorf("%v: reached bare %v, confined %v", server, bare, confined)
			}
			must(t, l.Close())
		}
	}
}

func TestOwnSocketsWork(t *testing.T) {
	f := newFixture(t, nil)
	testenv.Program(t, "/usr/bin/python3")
	serve := `python3 -I -S -c "
from socket import *
for family, at in (AF_INET, ('127.0.0.1', 8080)), (AF_UNIX, 's'), (AF_UNIX, '/tmp/s'):
    s = socket(family); s.bind(at); s.listen(); socket(family).connect(at)"`
	f.passes(serve)
	f.passes("rm s /tmp/s")
}

func TestSocketFamiliesAreFiltered(t *testing.T) {
	f := newFixture(t, nil)
	if bare, confined := f.python("import socket; socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)"); !bare || confined {
		t.Errorf("opened bare %v, confined %v", bare, confined)
	}
}

func TestListen(t *testing.T) {
	f := newFixture(t, nil)
	testenv.Program(t, "bash")
	l, err := f.open().Listen(netip.MustParseAddrPort("127.0.0.1:80"))
	must(t, err)
	defer func() { _ = l.Close() }()
	f.passes("bash -c 'echo hello > /dev/tcp/127.0.0.1/80'")
	conn, err := l.Accept()
	must(t, err)
	defer func() { _ = conn.Close() }()
	if got, _ := io.ReadAll(conn); string(got) != "hello\n" {
		t.Errorf("got %q", got)
	}
	if _, err := f.space.Listen(netip.MustParseAddrPort("127.0.0.1:80")); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("listening twice: %v", err)
	}
}

func TestOnlyPrograms(t *testing.T) {
	f := newFixture(t, nil)
	f.plan.OnlyPrograms, f.plan.Programs = true, []string{f.work + "/built"}
	for _, name := range []string{"/bin/sh", "/bin/cat", "/bin/cp"} {
		name, err := filepath.EvalSymlinks(name)
		must(t, err)
		f.plan.Programs = append(f.plan.Programs, name)
	}
	f.passes("cp /bin/true built")
	f.passes("./built")
	f.passes("cat readme && cp /bin/ls /tmp/ls && cp /bin/ls ls")
	f.fails("ls", "./ls")
	f.failsWith(denied, "/tmp/ls")
}

func TestProgramIsTheOneChecked(t *testing.T) {
	f := newFixture(t, nil)
	f.passes(`cp /bin/true binary && printf '#!/bin/sh\necho $0\n' > script && chmod +x script`)
	for _, name := range []string{"binary", "script"} {
		c := f.shell("")
		c.Args = []string{"./" + name}
		if out, exit := f.runCommand(c); exit.Code != 0 || name == "script" && out != "./script\n" {
			t.Errorf("%s: %+v, %q", name, exit, out)
		}
		c.Check = func(p Program) error {
			if p.Real != f.work+"/"+name {
				t.Errorf("checked %+v", p)
			}
			return errors.Join(os.WriteFile(p.Real+".new", []byte("#!/bin/sh\ntouch swapped\n"), 0o755), os.Rename(p.Real+".new", p.Real))
		}
		if p, err := f.space.Start(c); err == nil {
			f.wait(p)
		}
		if exists(f.work + "/swapped") {
			t.Fatalf("%s: the replacement ran", name)
		}
	}
}

func TestRefusedProgramDoesNotRun(t *testing.T) {
	f := newFixture(t, nil)
	c := f.shell("touch ran")
	c.Check = func(Program) error { return io.ErrNoProgress }
	if _, err := f.open().Start(c); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v", err)
	}
	f.passes("test ! -e ran")
}

func TestLimits(t *testing.T) {
	f := newFixture(t, nil)
	f.plan.TmpBytes = 1 << 20
	f.passes("head -c 600000 /dev/zero > /tmp/a")
	f.failsWith("No space", "head -c 600000 /dev/zero > ~/b")

	for _, byKernel := range []bool{kernelLimitsPids(), false} {
		saved := kernelLimitsPids
		kernelLimitsPids = func() bool { return byKernel }
		c := f.shell("for i in $(seq 30); do sleep 600 & done; wait")
		c.MaxProcesses = 10
		_, exit := f.runCommand(c)
		c.Args[2] = "for i in $(seq 30); do /bin/true | /bin/true || exit; done"
		_, modest := f.runCommand(c)
		kernelLimitsPids = saved
		if exit.Code == 0 || exit.Processes.Killed == byKernel || exit.Processes.How == "" || modest.Code != 0 {
			t.Errorf("by the kernel %v: %+v, and within the limit %+v", byKernel, exit, modest)
		}
	}

	c := f.shell("x=$(head -c 40000000 /dev/zero | tr '\\0' a); sleep 600")
	c.MaxMemory = 20 << 20
	if _, exit := f.runCommand(c); !exit.Memory.Killed || exit.Signal != syscall.SIGKILL {
		t.Errorf("over the memory limit: %+v", exit)
	}
	c.Args[2] = "sleep 0.1"
	if _, exit := f.runCommand(c); exit.Code != 0 || exit.Memory != (Limit{How: howSampled}) {
		t.Errorf("within the memory limit: %+v", exit)
	}
}

// The first runner is started before the root is built, and the others after.
func TestEveryRunnerHasTheSameRoot(t *testing.T) {
	f := newFixture(t, nil)
	const list = "cut -d' ' -f4-6 /proc/self/mountinfo | sort; mkdir /new ../new 2>&1 | grep -cE 'Read-only|denied'"
	first := f.passes(list)
	defer f.session().end() // which keeps that runner busy
	if second := f.passes(list); second != first || !strings.HasSuffix(first, "\n2\n") {
		t.Errorf("the first has\n%s\nand the second\n%s", first, second)
	}
}

func TestCloseDoesNotNeedTheKeeperToAnswer(t *testing.T) {
	f := newFixture(t, nil)
	f.passes("true")
	must(t, unix.PidfdSendSignal(int(f.space.keeper.handle), unix.SIGSTOP, nil, 0))
	must(t, f.space.Close())
}
