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

// BenchmarkFirstGoTest runs "go test -count=1" on a small package that imports net/http,
// after the user has run it once.
//
//   - bare has the user's build cache, which is warm.
//   - writlet has an empty cache of its own in each round, and is the first command of
//     its token, so the sandbox is built on the clock.
func BenchmarkFirstGoTest(b *testing.B) {
	needSandbox(b)
	d := newDesk(b, smallWorkspace)
	d.write("go.mod", "module example.com/hello\n\ngo 1.26\n")
	d.write("hello.go", "package hello\n\nimport \"net/http\"\n\nfunc Text() string { return http.StatusText(200) }\n")
	d.write("hello_test.go", "package hello\n\nimport \"testing\"\n\n"+
		"func TestText(t *testing.T) {\n\tif Text() != \"OK\" {\n\t\tt.Fail()\n\t}\n}\n")
	args := []string{"go", "test", "-count=1", "."}
	passed := func(out []byte, err error) error {
		if err != nil || !strings.HasPrefix(string(out), "ok") {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	}
	// Both sides have the user's own settings, which are part of each action.
	bare := func() error {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = d.work
		return passed(cmd.CombinedOutput())
	}
	must(b, bare())

	var host *writlet.Host
	state := onDisk(b)
	open := func() (err error) {
		config := writlet.Config{Workspace: d.work, Home: state, Exec: exectool.Config{CacheDir: onDisk(b)}}
		if host, err = config.Open(); err == nil {
			opened := host
			b.Cleanup(func() { must(b, opened.Close()) })
		}
		return err
	}
	confined := func() error {
		return passed(host.Command(host.Context(b.Context()), args[0], args[1:]...).CombinedOutput())
	}
	paired.Compare(b, 1, paired.Side{Name: "bare", Run: bare}, paired.Side{Name: "writlet", Prepare: open, Run: confined})
}
