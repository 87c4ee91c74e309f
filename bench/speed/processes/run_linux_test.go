package processes

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
)

// BenchmarkRun times a whole program that confines "true", from its start to its
// exit. Each may write the workspace but for its protected paths, cannot read
// .env, and has a proxy that lets nothing through.
//
//   - srt is sandbox-runtime's command. It starts Node, looks for protected paths
//     three folders deep, and runs bwrap, socat and a shell.
//   - writlet is "writlet run". It signs a token, looks for protected paths at
//     every depth, and seals its log. Its keys were made by an earlier run. Its
//     supervisor is killed, but sleeps in the kernel for up to 25 ms after the exit.
func BenchmarkRun(b *testing.B) {
	b.Run("small", func(b *testing.B) { compareRun(b, smallWorkspace) })
	b.Run("files=100000", func(b *testing.B) { compareRun(b, largeWorkspace) })
}

func compareRun(b *testing.B, files int) {
	needSandbox(b)
	program(b, "bwrap", "bubblewrap")
	program(b, "socat", "socat")
	program(b, "rg", "ripgrep")
	srt := nodePeer(b, "srt")
	d := newDesk(b, files)
	srt = append(srt, "--settings", d.srtSettings())

	side := func(name string, confined func(args ...string) *exec.Cmd) paired.Side {
		d.mustConfine(confined)
		return paired.Side{Name: name, Prepare: settle, Run: func() error { return run(confined("true")) }}
	}
	writletRun := func(state string) func(...string) *exec.Cmd {
		return func(args ...string) *exec.Cmd { return d.writlet(state, append([]string{"run", "--"}, args...)...) }
	}
	paired.Compare(b, 1,
		side("srt", func(args ...string) *exec.Cmd { return d.command(slices.Concat(srt, args)...) }),
		side("writlet", writletRun(onDisk(b))), side("tmpfs", writletRun(inMemory(b))))
}

// BenchmarkRunAgainstBwrap compares "writlet run -- true", as in BenchmarkRun, with the least
// that bubblewrap can do: "bwrap --ro-bind / / --unshare-all true", which hides nothing.
func BenchmarkRunAgainstBwrap(b *testing.B) {
	needSandbox(b)
	bwrap := program(b, "bwrap", "bubblewrap")
	d, state := newDesk(b, smallWorkspace), onDisk(b)
	confined := func(args ...string) *exec.Cmd { return d.writlet(state, append([]string{"run", "--"}, args...)...) }
	d.mustConfine(confined)
	paired.Compare(b, 1,
		paired.Side{Name: "bwrap", Prepare: settle, Run: func() error {
			return run(d.command(bwrap, "--ro-bind", "/", "/", "--unshare-all", "true"))
		}},
		paired.Side{Name: "writlet", Prepare: settle, Run: func() error { return run(confined("true")) }})
}

// srtSettings writes the nearest thing to Writlet's default policy, and returns its name.
func (d desk) srtSettings() string {
	d.b.Helper()
	settings, err := json.Marshal(map[string]map[string][]string{
		"network":    {"allowedDomains": {}, "deniedDomains": {}},
		"filesystem": {"allowWrite": {d.work}, "denyWrite": {}, "denyRead": {filepath.Join(d.work, ".env")}},
	})
	must(d.b, err)
	name := filepath.Join(d.home, "srt.json")
	must(d.b, os.WriteFile(name, settings, 0o600))
	return name
}
