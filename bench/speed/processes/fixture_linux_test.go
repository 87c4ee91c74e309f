package processes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools/exectool"
)

const (
	smallWorkspace = 100
	largeWorkspace = 100_000
	filesPerFolder = 20

	secret = "marker-5e21" // in the workspace's .env
)

// A desk is a scratch workspace, and a scratch home for whatever runs in it.
type desk struct {
	b          *testing.B
	work, home string
}

// newDesk makes a git repository of this many files. It has a .env and git's
// hooks and config, so that there is something to protect.
func newDesk(b *testing.B, files int) desk {
	b.Helper()
	dir, err := filepath.EvalSymlinks(b.TempDir())
	must(b, err)
	d := desk{b, filepath.Join(dir, "work"), filepath.Join(dir, "home")}
	must(b, os.Mkdir(d.home, 0o700))
	d.write(".env", "TOKEN="+secret+"\n")
	d.write("readme", "hello\n")
	for i := range files {
		folder := i / filesPerFolder
		d.write(fmt.Sprintf("src/%d/%d/%d.txt", folder/filesPerFolder, folder%filesPerFolder, i%filesPerFolder), "")
	}
	must(b, run(d.command(program(b, "git", "git"), "init")))
	syscall.Sync() // or the log's first syncs would wait for these files
	return d
}

func (d desk) write(name, content string) {
	d.b.Helper()
	name = filepath.Join(d.work, name)
	must(d.b, os.MkdirAll(filepath.Dir(name), 0o755))
	must(d.b, os.WriteFile(name, []byte(content), 0o644))
}

// command returns one that runs in the workspace, with none of the user's settings.
func (d desk) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = d.work, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.home}
	return cmd
}

// writlet returns a run of the built command, with its state in that folder.
func (d desk) writlet(state string, args ...string) *exec.Cmd {
	cmd := d.command(append([]string{builtCommand(d.b)}, args...)...)
	cmd.Env = append(cmd.Env, "WRITLET_HOME="+state)
	return cmd
}

// open returns a host with the default policy, and a context with its token.
func (d desk) open(state string) (*writlet.Host, context.Context) {
	d.b.Helper()
	needSandbox(d.b)
	host, err := writlet.Config{Workspace: d.work, Home: state, Exec: exectool.Config{CacheDir: filepath.Join(d.home, "cache")}}.Open()
	must(d.b, err)
	d.b.Cleanup(func() { must(d.b, host.Close()) })
	return host, host.Context(context.Background())
}

// mustConfine fails unless a sandbox shows the workspace and hides its secret, so
// that no side is timed doing less than it is said to.
func (d desk) mustConfine(confined func(args ...string) *exec.Cmd) {
	d.b.Helper()
	out, _ := confined("cat", "readme", ".env").CombinedOutput() // it is meant to fail
	if !strings.Contains(string(out), "hello") || strings.Contains(string(out), secret) {
		d.b.Fatalf("%s is not set up as intended: %s", confined(), out)
	}
}

// onDisk returns a new folder on the file system of the user's cache, which is
// where the state folder usually is. The temporary folder may be in memory.
func onDisk(b *testing.B) string {
	b.Helper()
	dir, err := os.UserCacheDir()
	must(b, err)
	must(b, os.MkdirAll(dir, 0o700))
	return scratchIn(b, dir)
}

// inMemory returns a new folder on a tmpfs, where a sync costs nothing.
func inMemory(b *testing.B) string {
	b.Helper()
	return scratchIn(b, "/dev/shm")
}

func scratchIn(b *testing.B, parent string) string {
	b.Helper()
	dir, err := os.MkdirTemp(parent, "writlet-bench-")
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(dir)) })
	return dir
}

// run keeps a command's output, to show it if the command fails.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
