package processes

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
)

// BenchmarkSupervised runs work that opens or changes many files, bare and as a later
// command of a token, with undo on. The workspace and the state folder are on one disk.
// Before each turn, a script puts the workspace back and the disk is synced, off the clock.
func BenchmarkSupervised(b *testing.B) {
	peers, err := filepath.Abs("../../peers/node_modules")
	must(b, err)
	const unpack = "mkdir out && tar -C out -xf many.tar"
	for _, work := range []struct {
		name                   string
		files                  int
		setup, before, measure string
	}{
		{"go-test", 0, goPackage, "", `echo "// $(date +%N)" >>a.go && go test .`},
		{"node-load", 0, "cp -r " + peers + " .", "", `node -e 'require("zod"); require("@modelcontextprotocol/sdk/server/mcp.js")'`},
		{"git-commit", 1000, "", "rm -rf .git && git init -q", "git add src && git -c user.name=a -c user.email=a@example.com commit -qm all"},
		{"grep", 10_000, "", "", "! grep -r absent src"},
		{"unpack", 10_000, "tar cf many.tar src", "rm -rf out", unpack},
		{"remove", 10_000, "tar cf many.tar src", "rm -rf out && " + unpack, "rm -rf out"},
	} {
		b.Run(work.name, func(b *testing.B) {
			b.Setenv("TMPDIR", onDisk(b))
			d := newDesk(b, 0)
			for i := range work.files {
				d.write(fmt.Sprintf("src/%d/%d.txt", i/filesPerFolder, i), strings.Repeat(fmt.Sprintln("line", i), 20))
			}
			must(b, run(d.command("sh", "-ec", work.setup)))
			host, ctx := d.open(onDisk(b))
			prepare := func() error {
				defer syscall.Sync()
				return run(d.command("sh", "-ec", work.before))
			}
			tmp := inMemory(b)
			bare := paired.Side{Name: "bare", Prepare: prepare, Run: func() error {
				cmd := d.command("sh", "-ec", work.measure)
				cmd.Env = append(cmd.Env, "TMPDIR="+tmp)
				return run(cmd)
			}}
			confined := paired.Side{Name: "writlet", Prepare: prepare, Run: func() error {
				if out, err := host.Command(ctx, "sh", "-ec", work.measure).CombinedOutput(); err != nil {
					return fmt.Errorf("%w\n%s", err, out)
				}
				return nil
			}}
			for _, side := range []paired.Side{bare, confined} { // to fill the caches
				must(b, side.Prepare())
				must(b, side.Run())
			}
			paired.Compare(b, 1, bare, confined)
		})
	}
}

const goPackage = `go telemetry off; printf 'module example.com/a\ngo 1.26\n' >go.mod; echo 'package a' >a.go
	printf 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}\n' >a_test.go`

// BenchmarkRunInManyFiles compares "writlet run -- true" in 100,000 files with an empty folder.
func BenchmarkRunInManyFiles(b *testing.B) {
	side := func(name string, files int) paired.Side {
		d, state := newDesk(b, files), onDisk(b)
		must(b, run(d.writlet(state, "run", "--", "true")))
		return paired.Side{Name: name, Prepare: settle, Run: func() error { return run(d.writlet(state, "run", "--", "true")) }}
	}
	needSandbox(b)
	paired.Compare(b, 1, side("empty", 0), side("large", largeWorkspace))
}

// BenchmarkInterrupted counts the calls, of 10,000, that fail with EINTR in a program which has a
// SIGCHLD handler without SA_RESTART and does not retry them, while 1,500 children exit.
func BenchmarkInterrupted(b *testing.B) {
	const script = `use POSIX; $SIG{CHLD} = sub { 1 while waitpid(-1, WNOHANG) > 0 };
		for $i (1 .. 10000) {
			if ($i % 20 < 3 && !fork) { select undef, undef, undef, rand 0.002; _exit 0 }
			$failed += !($ARGV[0] eq "open" ? sysopen(F, "readme", O_RDONLY) : mkdir "/tmp/$$-$i") && $! == EINTR;
		}
		print $failed + 0`
	d := newDesk(b, 0)
	host, ctx := d.open(onDisk(b))
	for _, call := range []string{"open", "mkdir"} {
		b.Run(call, func(b *testing.B) {
			total := 0
			for b.Loop() {
				out, err := host.Command(ctx, program(b, "perl", "perl"), "-e", script, call).Output()
				must(b, err)
				failed, err := strconv.Atoi(string(out))
				must(b, err)
				total += failed
			}
			b.ReportMetric(float64(total)/float64(b.N), "failed")
		})
	}
}
