package toolset

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const gib = 1 << 30

// alone runs the test again in a process of its own, and checks that process's
// peak memory. It reports whether this is that process.
func alone(t *testing.T) bool {
	const marker = "WRITLET_TEST_ALONE"
	if testing.Short() {
		t.Skip("it moves gigabytes")
	}
	if os.Getenv(marker) == "" {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), marker+"=1")
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		must(t, err)
		if bytes.Contains(out, []byte("--- SKIP")) {
			t.SkipNow()
		}
		return false
	}
	t.Cleanup(func() {
		status, err := os.ReadFile("/proc/self/status")
		must(t, err)
		kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		must(t, err)
		if t.Logf("peak memory: %d MiB", kib>>10); kib > 100<<10 {
			t.Error("that is over 100 MiB")
		}
	})
	return true
}

// sparse writes text, a hole with a newline every so often, and more text.
func (d *desk) sparse(name string, newlineEvery int64) {
	f, err := os.Create(filepath.Join(d.work, name))
	must(d.t, err)
	_, err = f.WriteString(strings.Repeat("x", sniffed))
	must(d.t, err)
	for at := newlineEvery; at < gib; at += newlineEvery {
		_, err = f.WriteAt([]byte("\n"), at)
		must(d.t, err)
	}
	_, err = f.WriteAt([]byte("needle"), gib)
	must(d.t, err)
	must(d.t, f.Close())
}

func TestHugeFilesTakeLittleMemory(t *testing.T) {
	if !alone(t) {
		return
	}
	d := newDesk(t, nil)
	d.sparse("lines", 128<<10)
	d.sparse("line", gib)
	d.says("read_file", args{"path": "lines", "offset": 8192}, "8192\t")
	d.says("read_file", args{"path": "line"}, "1\txxx", "1073739830 more bytes")
	d.says("grep", args{"pattern": "ne+dle"}, "line:1:", "lines:8192:")
	d.fails("edit_file", args{"path": "line", "old_string": "needle", "new_string": "pin"}, "16 MiB")
}

func TestHugeOutputTakesLittleMemory(t *testing.T) {
	if alone(t) {
		newDesk(t, nil).withShell().says("bash", args{"command": "yes | head -c 1G; echo end", "timeout": 600}, "bytes left out", "end\n")
	}
}

func TestAFIFOIsAQuickError(t *testing.T) {
	d := newDesk(t, map[string]string{"a": "x"})
	must(t, syscall.Mkfifo(filepath.Join(d.work, "pipe"), 0o600))
	d.fails("read_file", args{"path": "pipe"}, "not a regular file")
	d.fails("edit_file", args{"path": "pipe", "old_string": "x", "new_string": "y"}, "not a regular file")
	d.fails("grep", args{"path": "pipe", "pattern": "x"}, "not a regular file")
	d.gives("grep", args{"pattern": "x"}, "a:1:x\n")
}

// BenchmarkGrep searches 100,000 files of 2 KB, of which 100 match.
func BenchmarkGrep(b *testing.B) {
	grep := testenv.Program(b, "grep")
	files := map[string]string{".gitignore": "*.o\n*.so\n*.log\n/bin/\nnode_modules/\n.idea/\ncoverage.*\ndist/\n"}
	filler := strings.Repeat("\tif err := step(ctx, value); err != nil {\n", 50)
	for i := range 100_000 {
		name := fmt.Sprintf("p%d/q%d/f%d.go", i/2000, i/20, i)
		if files[name] = filler; i%1000 == 0 {
			files[name] += "func parseHeader() {}\n"
		}
	}
	d := newDesk(b, files)
	for name, c := range map[string]struct{ flags, pattern, prefix string }{
		"literal": {"-rn", "parseHeader", ""}, "regexp": {"-rnE", `func \w+Header\(`, ""}, "anycase": {"-rni", "parseheader", "(?i)"},
	} {
		b.Run(name, func(b *testing.B) {
			var ours, theirs cost
			for b.Loop() {
				ours.add(b, func() string { return d.says("grep", args{"pattern": c.prefix + c.pattern}) })
				theirs.add(b, func() string {
					out, err := exec.Command(grep, c.flags, c.pattern, d.work).Output()
					must(b, err)
					return string(out)
				})
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours.wall.Seconds()/float64(b.N), "s/writlet")
			b.ReportMetric(theirs.wall.Seconds()/float64(b.N), "s/grep")
			b.ReportMetric(ours.wall.Seconds()/theirs.wall.Seconds(), "times")
			b.ReportMetric(ours.cpu.Seconds()/theirs.cpu.Seconds(), "times-cpu")
		})
	}
}

type cost struct{ wall, cpu time.Duration }

func (c *cost) add(b *testing.B, search func() string) {
	start, used := time.Now(), cpuTime(b)
	if n := strings.Count(search(), "\n"); n != 100 {
		b.Fatalf("%d lines", n)
	}
	c.wall, c.cpu = c.wall+time.Since(start), c.cpu+cpuTime(b)-used
}

func cpuTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
