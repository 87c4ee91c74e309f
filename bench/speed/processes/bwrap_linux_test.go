package processes

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet"
)

// bwrapLike returns a way to run commands under "bwrap --unshare-all" with the
// mounts that the token in ctx gives, which it reads from inside that sandbox.
// It has no supervisor, so it hides .env by one mount more.
func (d desk) bwrapLike(ctx context.Context, host *writlet.Host) func(args ...string) *exec.Cmd {
	d.b.Helper()
	line := []string{program(d.b, "bwrap", "bubblewrap"), "--unshare-all", "--proc", "/proc", "--dev", "/dev", "--chdir", d.work}
	inside, err := host.Command(ctx, "cat", "/proc/self/mountinfo").Output()
	must(d.b, err)
	outside, err := os.ReadFile("/proc/self/mountinfo")
	must(d.b, err)
	hosts := parseMounts(outside)
	for _, m := range parseMounts(inside) {
		line = append(line, d.bwrapFlags(m, slices.ContainsFunc(hosts, func(h mount) bool { return h.device == m.device }))...)
	}
	line = append(line, "--ro-bind", os.DevNull, d.work+"/.env")
	for _, name := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			line = append(line, "--symlink", target, name)
		}
	}
	confined := func(args ...string) *exec.Cmd { return d.command(slices.Concat(line, args)...) }
	d.mustConfine(confined)
	return confined
}

func (d desk) bwrapFlags(m mount, isHosts bool) []string {
	_, err := os.Stat(m.path)
	switch top, _, _ := strings.Cut(m.path[1:], "/"); {
	case top == "" || top == "proc" || top == "dev" && m.path != "/dev/shm":
		return nil // bwrap makes the same ones for its root, --proc and --dev
	case isHosts && err != nil:
		return []string{"--bind", filepath.Join(d.home, "cache"), m.path} // only the build cache has another name inside
	case isHosts && m.readOnly:
		return []string{"--ro-bind", m.path, m.path}
	case isHosts:
		return []string{"--bind", m.path, m.path}
	}
	return []string{"--tmpfs", m.path}
}

type mount struct {
	device, path string
	readOnly     bool
}

// parseMounts reads a mountinfo file, and returns its mounts with parents first.
func parseMounts(table []byte) (mounts []mount) {
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		mounts = append(mounts, mount{fields[2], strings.ReplaceAll(fields[4], `\040`, " "), strings.HasPrefix(fields[5], "ro")})
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(a.path, b.path) })
	return mounts
}
