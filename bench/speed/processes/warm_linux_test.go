package processes

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/tools/exectool"
)

// BenchmarkFirstGoTest runs "go test -count=1" on a package, after the user has run it once.
//
//   - bare has the user's build cache, which is warm.
//   - first has an empty cache of its own in each round, and is the first command of
//     its token, so the sandbox is built on the clock.
//   - later is the same, with a cache that an earlier token has filled.
//
// The package hello is the worst case: it imports net/http, and its test takes no time.
// The package policy is Writlet's own, with modules and real tests.
func BenchmarkFirstGoTest(b *testing.B) {
	needSandbox(b)
	b.Run("hello", func(b *testing.B) {
		d := newDesk(b, smallWorkspace)
		d.write("go.mod", "module example.com/hello\n\ngo 1.26\n")
		d.write("hello.go", "package hello\n\nimport \"net/http\"\n\nvar Text = http.StatusText(200)\n")
		d.write("hello_test.go", "package hello\n\nimport \"testing\"\n\n"+
			"func TestText(t *testing.T) {\n\tif Text != \"OK\" {\n\t\tt.Fail()\n\t}\n}\n")
		d.compareGoTest(".")
	})
	b.Run("policy", func(b *testing.B) {
		d := newDesk(b, 0)
		const project = "../../.."
		must(b, run(exec.Command("sh", "-c", `cd "$0" && git ls-files -z | xargs -0 cp --parents -t "$1"`, project, d.work)))
		d.compareGoTest("./capability/policy")
	})
}

func (d desk) compareGoTest(pkg string) {
	b, args := d.b, []string{"test", "-count=1", pkg}
	passed := func(out []byte, err error) error {
		if err != nil || !strings.HasPrefix(string(out), "ok") {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	}
	// All sides have the user's own settings, which are part of each action.
	bare := func() error {
		cmd := exec.Command("go", args...)
		cmd.Dir = d.work
		return passed(cmd.CombinedOutput())
	}
	var host *writlet.Host
	state, kept := onDisk(b), onDisk(b)
	open := func(cache string) error {
		opened, err := writlet.Config{Workspace: d.work, Home: state, Exec: exectool.Config{CacheDir: cache}}.Open()
		if host = opened; err == nil {
			b.Cleanup(func() { must(b, opened.Close()) })
		}
		return err
	}
	confined := func() error { return passed(host.Command(host.Context(b.Context()), "go", args...).CombinedOutput()) }
	must(b, bare())
	must(b, open(kept))
	must(b, confined())
	paired.Compare(b, 1, paired.Side{Name: "bare", Run: bare},
		paired.Side{Name: "first", Prepare: func() error { return open(onDisk(b)) }, Run: confined},
		paired.Side{Name: "later", Prepare: func() error { return open(kept) }, Run: confined})
}
