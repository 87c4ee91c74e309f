package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

var unavoidable = []string{gapMetadata, gapProcesses, gapOrphans, gapSignals}

// basic takes f's namespaces away.
func (f *fixture) basic() *fixture {
	f.t.Helper()
	var err error
	f.plan.Basic, err = NewBasic()
	must(f.t, err)
	return f
}

// kernelOnly takes the supervisor too, and accepts these gaps besides those of every token.
func (f *fixture) kernelOnly(accept ...string) *fixture {
	f.plan.Rules = nil
	f.plan.Exposure = Exposure{Why: "a test asks for it", Accept: slices.Concat(unavoidable, accept)}
	return f.basic()
}

// inLesserTiers runs a test without namespaces: with a supervisor, and with none.
func inLesserTiers(t *testing.T, test func(t *testing.T, tier func(*fixture) *fixture)) {
	t.Run("basic", func(t *testing.T) { test(t, (*fixture).basic) })
	t.Run("kernel", func(t *testing.T) { test(t, func(f *fixture) *fixture { return f.kernelOnly() }) })
}

// landlock caps f's version of Landlock, which the kernel must have.
func (f *fixture) landlock(abi int) *fixture {
	if has, _ := kernel.LandlockABI(0); has < abi {
		f.t.Skipf("this kernel has Landlock %d, not %d", has, abi)
	}
	f.plan.MaxLandlockABI = abi
	return f
}

func eachLandlock(t *testing.T, test func(t *testing.T, abi int)) {
	versions := []int{1, kernel.ABITCP, kernel.ABIScopes, kernel.ABISockets}
	if testing.Short() {
		versions = []int{kernel.ABITCP}
	}
	for _, abi := range versions {
		t.Run(fmt.Sprint("Landlock ", abi), func(t *testing.T) { test(t, abi) })
	}
}

// refuses runs Python scripts that must each work bare, and fail confined.
func (f *fixture) refuses(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		if bare, confined := f.python(script); !bare || confined {
			f.t.Errorf("%s: worked bare %v, confined %v", script, bare, confined)
		}
	}
}

func (f *fixture) allows(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		if _, confined := f.python(script); !confined {
			f.t.Errorf("%s failed", script)
		}
	}
}

func TestBasicHoldsFiles(t *testing.T) {
	inLesserTiers(t, func(t *testing.T, tier func(*fixture) *fixture) {
		eachLandlock(t, func(t *testing.T, abi int) {
			f := tier(newFixture(t, map[string]string{"src/a": "a", "deep/.env": secret, "deep/beside": "", "vault/key": secret})).landlock(abi)
			f.plan.Mounts[0].Write = false
			f.plan.Hidden = []string{f.work + "/deep/.env", f.work + "/vault"}
			f.plan.Mounts = append(f.plan.Mounts, Mount{Path: f.work + "/src", Write: true})
			must(t, os.Symlink(f.outside+"/file", f.work+"/src/link"))
			f.passes("cat readme deep/beside && ls . deep && mv src/a src/b && echo x > src/b && echo x > /dev/stderr")
			f.fails("cat $OUTSIDE/file", "ls $OUTSIDE", "cat src/link", "cat /proc/$PPID/root$OUTSIDE/file", "echo x > ../beside", "ls ..", "ls /",
				"echo x > readme", "rm readme", "ln readme src/hard", "mv src other", "cat deep/.env", "cat vault/key", "grep -rq marker .")
			for _, script := range []string{"truncate(%q, 0)", "open(%q, O_RDONLY | O_TRUNC)"} {
				testenv.Write(t, f.work, map[string]string{"readme": "hello"})
				c := f.shell("")
				c.Args = []string{testenv.Program(t, "/usr/bin/python3"), "-I", "-S", "-c", "from os import *; " + fmt.Sprintf(script, f.work+"/readme")}
				f.runCommand(c)
				confined := content(t, f.work+"/readme")
				must(t, exec.Command(c.Args[0], c.Args[1:]...).Run())
				if bare := content(t, f.work+"/readme"); confined != "hello" || bare != "" {
					t.Errorf("%s left %q confined, and %q bare", script, confined, bare)
				}
			}
			c := f.shell("true")
			c.Dir = f.outside
			if _, err := f.space.Start(c); !errors.Is(err, syscall.ENOENT) {
				t.Errorf("starting outside the grants: %v", err)
			}
		})
	})
}

func TestBasicPrivateFolders(t *testing.T) {
	inLesserTiers(t, func(t *testing.T, tier func(*fixture) *fixture) {
		f, other := tier(newFixture(t, nil)), tier(newFixture(t, nil))
		home, tmp := f.plan.Basic.Home(), f.plan.Basic.Tmp()
		f.plan.HomeFiles = map[string][]byte{".config/x": []byte("set\n")}
		f.plan.Links[home+"/.tool/link"] = f.work + "/readme"
		f.passes(fmt.Sprintf("cd %s && mkdir a && echo 1 > a/f && chmod 500 a", tmp))
		if got := f.passes(fmt.Sprintf("cat %s/a/f %[2]s/.config/x %[2]s/.tool/link", tmp, home)); got != "1\nset\nhello\n" {
			t.Errorf("got %q", got)
		}
		other.fails("cat " + tmp + "/a/f")
		must(t, f.space.Close())
		if exists(f.plan.Basic.private) || !exists(f.work+"/readme") {
			t.Error("closing did not remove just the private folders")
		}
	})
}

func TestBasicHasNoPrivilege(t *testing.T) {
	inLesserTiers(t, func(t *testing.T, tier func(*fixture) *fixture) {
		f := tier(newFixture(t, nil))
		none := "\t0000000000000000\n"
		want := "CapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "CapAmb:" + none + "NoNewPrivs:\t1\n0\n1\n2\n"
		if diff := cmp.Diff(want, f.passes(`grep -E '^(Cap[IPEA]|NoNew)' /proc/self/status; ls /proc/$$/fd`)); diff != "" {
			t.Error(diff)
		}
		f.fails("unshare -U true")
	})
}

func TestKernelOnlyKeepsOtherProcessesSafe(t *testing.T) {
	neighbour := exec.Command("sleep", "600")
	neighbour.Env = []string{"KEY=" + secret}
	must(t, neighbour.Start())
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	pid := neighbour.Process.Pid
	segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, unix.IPC_CREAT|0o600)
	must(t, err)
	defer func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) }()

	eachLandlock(t, func(t *testing.T, abi int) {
		f := newFixture(t, nil).kernelOnly().landlock(abi)
		f.refuses(fmt.Sprintf("open('/proc/%d/environ').read()", pid),
			fmt.Sprintf("from resource import *; prlimit(%d, RLIMIT_CORE, (0, 0))", pid),
			fmt.Sprintf("import ctypes; assert ctypes.CDLL(None).shmat(%d, None, 0) != -1", segment))
		f.allows("from resource import *; setrlimit(RLIMIT_CORE, (0, 0))")
		_, signalled := f.python(fmt.Sprintf("import os; os.kill(%d, 0)", pid))
		if named := f.space.has(gapSignals); signalled != named || named != (abi < kernel.ABIScopes) {
			t.Errorf("signalled %v, with the gap %v", signalled, named)
		}
	})
}

func listenOn(t *testing.T, network, address string) net.Addr {
	if strings.HasSuffix(network, "gram") || network == "udp" {
		c, err := net.ListenPacket(network, address)
		must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return c.LocalAddr()
	}
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr()
}

func withSockets(format string, args ...any) string {
	return "from socket import *; " + fmt.Sprintf(format, args...)
}

func TestKernelOnlyNetwork(t *testing.T) {
	mine, other := listenOn(t, "tcp", "127.0.0.1:0").(*net.TCPAddr).Port, listenOn(t, "tcp", "127.0.0.1:0").(*net.TCPAddr).Port
	connect := func(port int) string { return withSockets("socket().connect(('127.0.0.1', %d))", port) }
	others := []string{
		connect(other),
		withSockets("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', %d))", listenOn(t, "udp", "127.0.0.1:0").(*net.UDPAddr).Port),
		withSockets("socket().bind(('127.0.0.1', 0))"),
	}
	fastOpen := []string{
		withSockets("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', %d))", other),
		withSockets("socket().sendmsg([b'x'], [], MSG_FASTOPEN, ('127.0.0.1', %d))", other),
	}
	eachLandlock(t, func(t *testing.T, abi int) {
		newFixture(t, nil).kernelOnly().landlock(abi).refuses(others...)
		newFixture(t, nil).kernelOnly(gapNetwork).landlock(abi).allows(others...)

		online := newFixture(t, nil).kernelOnly(gapHosts).landlock(abi)
		online.plan.Exposure.Online, online.ports = true, []uint16{uint16(mine)}
		if abi < kernel.ABITCP {
			if _, err := Open(online.plan); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), ",hosts,network\n") {
				t.Errorf("got %v", err)
			}
			return
		}
		online.allows(connect(mine))
		online.refuses(slices.Concat(others, fastOpen)...)
	})
}

func TestKernelOnlyUnixSockets(t *testing.T) {
	dir := shortDir(t)
	for _, server := range [][2]string{{"unix", dir + "/s"}, {"unixgram", dir + "/d"}, {"unix", "@" + dir}} {
		listenOn(t, server[0], server[1])
	}
	host := []string{
		withSockets("socket(AF_UNIX).connect(%q)", dir+"/s"),
		withSockets("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', %q)", dir+"/d"),
		withSockets(`socket(AF_UNIX).connect('\0%s')`, dir),
	}
	eachLandlock(t, func(t *testing.T, abi int) {
		closed, open := newFixture(t, nil).kernelOnly().landlock(abi), newFixture(t, nil).kernelOnly(gapSockets).landlock(abi)
		closed.refuses(host...)
		closed.allows(withSockets("a, b = socketpair(); a.send(b'x'); b.recv(1)"))
		own := fmt.Sprintf("cd %s; python3 -I -S -c \"%s\"", open.plan.Basic.Tmp(), withSockets("s = socket(AF_UNIX); s.bind('s'); s.listen(); socket(AF_UNIX).connect('s')"))
		open.passes(own)
		if _, reached := open.python(host[0]); reached != open.space.has(gapSockets) || reached != (abi < kernel.ABISockets) {
			t.Errorf("reached %v, with the gaps %v", reached, open.space.Gaps())
		}
	})
}

// shortDir returns a scratch folder with room for a socket's name.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "s")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestKernelOnlyDevices(t *testing.T) {
	master, slave, err := pty.Open()
	must(t, err)
	defer func() { _, _ = master.Close(), slave.Close() }()
	shared, err := os.CreateTemp(wire.Shm, "s")
	must(t, err)
	defer func() { _, _ = shared.Close(), os.Remove(shared.Name()) }()
	for gap, scripts := range map[string][]string{
		gapTerminals: {fmt.Sprintf("import os; os.open(%q, os.O_RDWR | os.O_NOCTTY)", slave.Name()), "import os; os.openpty()"},
		gapShm:       {fmt.Sprintf("open(%q)", shared.Name()), "import multiprocessing; multiprocessing.get_context('fork').Lock()"},
	} {
		newFixture(t, nil).kernelOnly().refuses(scripts...)
		newFixture(t, nil).kernelOnly(gap).allows(scripts...)
	}

	f := newFixture(t, nil).kernelOnly()
	c := f.shell("test -t 1 && ! echo x 2>/dev/null >" + slave.Name() + " && echo own > /dev/stderr")
	c.Stdout, c.Stderr = slave, slave
	if exit := f.wait(f.start(c)); exit.Code != 0 {
		t.Fatalf("on a terminal: %+v", exit)
	}
	if line, _ := bufio.NewReader(master).ReadString('\n'); line != "own\r\n" {
		t.Errorf("the terminal shows %q", line)
	}
}

func TestBasicLeavesNoProcess(t *testing.T) {
	inLesserTiers(t, func(t *testing.T, tier func(*fixture) *fixture) {
		for name, end := range map[string]func(*fixture, *Process){
			"exit":  func(f *fixture, _ *Process) { must(t, os.Remove(f.work+"/readme")) },
			"kill":  func(_ *fixture, p *Process) { p.Kill() },
			"close": func(f *fixture, _ *Process) { must(t, f.space.Close()) },
		} {
			f := tier(newFixture(t, nil))
			detach, count := sleeper()
			bystander := f.session()
			p := f.start(f.shell(detach + "setsid sh -c '" + detach + "sleep 600' & while test -e readme; do sleep 0.02; done"))
			eventually(t, "the children run", func() bool { return count() == 2 })
			end(f, p)
			if _, _ = p.Wait(); count() != 0 {
				t.Errorf("%s: a child survived", name)
			}
			if name != "close" && !bystander.try("true") {
				t.Errorf("%s: another command was harmed", name)
			}
		}
	})
}

func TestBasicLeavesNothingWhenTheHostIsKilled(t *testing.T) {
	if script := os.Getenv("SANDBOX_TEST_HOST"); script != "" {
		f := fixtureIn(t, os.Getenv("SANDBOX_TEST_DIR"), nil).basic()
		p := f.start(f.shell(script + "sleep 600"))
		fmt.Println(f.plan.Basic.private)
		f.wait(p)
	}
	f := newFixture(t, nil)
	detach, count := sleeper()
	host := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	host.Env = append(os.Environ(), "SANDBOX_TEST_HOST="+detach, "SANDBOX_TEST_DIR="+f.outside)
	out, err := host.StdoutPipe()
	must(t, err)
	must(t, host.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	private := strings.TrimSpace(line)
	eventually(t, "the child runs", func() bool { return count() == 1 && exists(private) })
	must(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the child and the private folders go", func() bool { return count() == 0 && !exists(private) })
}

func TestBasicCommandsLeakNothing(t *testing.T) {
	f := newFixture(t, nil).basic()
	f.passes("true")
	openFiles := func() int {
		fds, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(fds)
	}
	before, keeper := openFiles(), f.space.keeper.pid
	detach, count := sleeper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 48 {
		group.Go(func() error {
			c := f.shell(detach + "exit 3")
			c.Trace = i%2 == 0
			p, err := f.space.Start(c)
			if err != nil {
				return err
			}
			if exit, err := p.Wait(); err != nil || exit.Code != 3 {
				return fmt.Errorf("%+v: %w", exit, err)
			}
			return nil
		})
	}
	must(t, group.Wait())
	if after, left := openFiles(), descendants(keeper); after > before+3*maxIdleRunners || len(left) > maxIdleRunners || count() > 0 {
		t.Errorf("%d descriptors became %d, and the processes %v are left", before, after, left)
	}
}

func TestBasicLimitsAndPrograms(t *testing.T) {
	inLesserTiers(t, func(t *testing.T, tier func(*fixture) *fixture) {
		f := tier(newFixture(t, nil))
		c := f.shell("for i in $(seq 30); do setsid sleep 600 & done; wait")
		c.MaxProcesses = 10
		if _, exit := f.runCommand(c); exit.Processes != (Limit{howSampled, true}) {
			t.Errorf("over the limit: %+v", exit)
		}
		c.Args[2] = "sleep 0.1"
		if _, exit := f.runCommand(c); exit.Code != 0 {
			t.Errorf("the host's processes were counted: %+v", exit)
		}

		listed := tier(newFixture(t, nil))
		shell, err := filepath.EvalSymlinks("/bin/sh")
		must(t, err)
		listed.plan.OnlyPrograms, listed.plan.Programs = true, []string{shell}
		listed.passes("read line < readme")
		listed.fails("cat readme")
	})
}

func TestGaps(t *testing.T) {
	for want, s := range map[string]situation{
		"metadata,processes,orphans":                       {abi: kernel.ABISockets},
		"metadata,processes,orphans,signals":               {abi: kernel.ABITCP},
		"metadata,processes,orphans,hidden,readonly":       {abi: kernel.ABIScopes, Exposure: Exposure{Hidden: true, ReadOnly: true}},
		"metadata,processes,orphans,tmp,tmp-size":          {abi: kernel.ABIScopes, showsTmp: true, boundTmp: true},
		"metadata,processes,orphans,hosts,loopback":        {abi: kernel.ABIScopes, Exposure: Exposure{Online: true, Direct: true}},
		"metadata,processes,orphans,signals,hosts,network": {abi: kernel.ABITruncate, Exposure: Exposure{Online: true}},
	} {
		s.shared, s.unsupervised = true, true
		if _, err := s.open(); err == nil || !strings.Contains(err.Error(), "--accept "+want+"\n") {
			t.Errorf("%s: %v", want, err)
		}
		names := strings.Split(want, ",")
		for i, name := range names {
			s.Accept = slices.Delete(slices.Clone(names), i, i+1)
			_, err := s.open()
			if refusal, ok := errors.AsType[*GapError](err); !ok || len(refusal.Gaps) != 1 || refusal.Gaps[0].Name != name {
				t.Errorf("without %s: %v", name, err)
			}
		}
		s.Accept = append(slices.Clone(names), gapHidden)
		if open, err := s.open(); err != nil || !slices.Equal(open, names) {
			t.Errorf("%s: opened %v, %v", want, open, err)
		}
	}
	for _, name := range []string{"all", "*", "", "Metadata"} {
		if CheckGaps([]string{gapShm, name}) == nil {
			t.Errorf("%q was taken for a gap", name)
		}
	}
}
