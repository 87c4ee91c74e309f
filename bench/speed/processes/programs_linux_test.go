package processes

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/writlet/writlet/tools/exectool"
)

// built is the folder that holds the writlet command, once it has been built.
var built string

func TestMain(m *testing.M) {
	m.Run()
	if built != "" {
		_ = os.RemoveAll(built) // it is in the temporary folder
	}
}

// build makes the command as "go install" would.
var build = sync.OnceValue(func() (err error) {
	if built, err = os.MkdirTemp("", "writlet-bench-"); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-o", built, "./cmd/writlet")
	cmd.Dir = "../../.."
	return run(cmd)
})

func builtCommand(b *testing.B) string {
	b.Helper()
	must(b, build())
	return filepath.Join(built, "writlet")
}

var machine = sync.OnceValue(exectool.Diagnose)

func needSandbox(b *testing.B) {
	b.Helper()
	if m := machine(); m.Tier != exectool.TierFull {
		b.Skipf(`this needs the full sandbox: %s; "writlet doctor" says how to get it`, m.Why)
	}
}

// program returns the path of a program that this Debian package installs.
func program(b *testing.B, name, debianPackage string) string {
	b.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		b.Skipf("%s is missing; on Debian: apt-get install %s", name, debianPackage)
	}
	return path
}

// nodeModules returns the folder of the peers from npm.
func nodeModules(b *testing.B) string {
	b.Helper()
	dir, err := filepath.Abs("../../peers/node_modules")
	must(b, err)
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		b.Skip(`the peers from npm are missing; run "npm ci" in bench/peers`)
	}
	return dir
}

// nodePeer returns the command line of one of them. It names node itself, so that
// the peer pays for no launcher such as npx.
func nodePeer(b *testing.B, name string) []string {
	b.Helper()
	script, err := filepath.EvalSymlinks(filepath.Join(nodeModules(b), ".bin", name))
	if err != nil {
		b.Skipf(`%s is missing; run "npm ci" in bench/peers`, name)
	}
	return []string{program(b, "node", "nodejs"), script}
}
