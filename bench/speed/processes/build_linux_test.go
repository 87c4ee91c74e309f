package processes

import (
	"fmt"
	"os"
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
)

// BenchmarkGoBuild compiles and links a small program with "go build -a", so that
// its part of the standard library, the runtime included, is compiled each time.
//
//   - bare has what the sandbox would give it: a build cache of its own on disk, a
//     temporary folder in memory, and no telemetry.
//   - writlet runs it as the first command of a new token, so the sandbox is built
//     on the clock. It is not traced.
//
// Each side builds once beforehand, to fill the page cache and its build cache.
// A round takes seconds: ask for several, as with -benchtime 15x.
func BenchmarkGoBuild(b *testing.B) {
	d := newDesk(b, smallWorkspace)
	d.write("go.mod", "module example.com/hello\n\ngo 1.26\n")
	d.write("main.go", "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(\"hello\") }\n")
	args := []string{"go", "build", "-a", "-buildvcs=false", "-o", "hello", "."}
	must(b, run(d.command("go", "telemetry", "off")))
	tmp := inMemory(b)
	host, root := d.open(onDisk(b))

	bare := func() error {
		cmd := d.command(args...)
		cmd.Env = append(cmd.Env, "TMPDIR="+tmp)
		return run(cmd)
	}
	confined := func() error {
		ctx, done, err := delegate(root, host)
		if err != nil {
			return err
		}
		defer done()
		if out, err := host.Command(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	}
	must(b, bare())
	must(b, confined())
	clean := func() error { return os.Remove(d.work + "/hello") }
	paired.Compare(b, 1, paired.Side{Name: "bare", Prepare: clean, Run: bare}, paired.Side{Name: "writlet", Prepare: clean, Run: confined})
}
