package compat

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// inPlace is like after, but puts the copy at the path where the fixture was made.
func inPlace(t *testing.T, age time.Duration, test func(*testing.T, fixture)) {
	eachVersion(t, func(t *testing.T, version string) {
		if inScratchHome(t) {
			restore(t, version, "", userHome).after(t, age, test)
		}
	})
}

func TestThePolicyGrantsTheSame(t *testing.T) {
	inPlace(t, century, func(t *testing.T, f fixture) {
		checkRootDecisions(t, must(must(policy.Load(f.path("policy.yaml"))).Resolve(project)))
	})
}

// The token has expired by then, and its changes can still be applied.
func TestStagedChangesApply(t *testing.T) {
	inPlace(t, 20*24*time.Hour, func(t *testing.T, f fixture) {
		host := must(writlet.Config{Home: f.path("state"), Workspace: project, Audience: audience, Approve: agree}.OpenWith())
		defer func() { check(t, host.Close()) }()
		check(t, must(host.Stages().Get("")).Apply(t.Context(), nil))
		same(t, "main.go", string(f.read("project/src/main.go")), "package staged\n")
		same(t, "run.sh", string(f.read("project/src/new/run.sh")), "true\n")
		same(t, "its mode", must(os.Stat(f.path("project/src/new/run.sh"))).Mode(), 0o755)
		_, err := os.Stat(f.path("project/src/old.go"))
		says(t, err, "no such file")
	})
}

// The fixture's stage names no store, so this spells out how one that does is kept.
func TestAStageKeepsToItsStore(t *testing.T) {
	inPlace(t, 0, func(t *testing.T, f fixture) {
		f.raise(t, "state/staged/*/manifest.jsonl", `"version":1`, `"version":1,"store":7`)
		store := must(delegation.OpenFolderStore(f.path("state/store")))
		must(store.Add(t.Context(), []delegation.Charge{{Counter: "identity", Amount: 7, Limit: 7}}))
		apply := func(store delegation.Store) error {
			host := must(writlet.Config{Home: f.path("state"), Store: store, Workspace: project, Audience: audience, Approve: agree}.OpenWith())
			defer func() { check(t, host.Close()) }()
			return must(host.Stages().Get("")).Apply(t.Context(), nil)
		}
		says(t, apply(must(delegation.OpenFolderStore(f.path("other")))), "another store")
		check(t, apply(store))
	})
}

func TestALaterStageIsRefusedAsSuch(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		f.raise(t, "state/staged/*/manifest.jsonl", `"version":1`, `"version":9`)
		_, err := open(t, f.config("worker")).Stages().List()
		says(t, err, "format 9")
	})
}

// The command has the real clock, so it is asked only what does not depend on it.
func TestTheCommandFindsTheState(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the command")
	}
	program := t.TempDir() + "/writlet"
	if out, err := exec.Command(testenv.Program(t, "go"), "build", "-ldflags=-s -w", "-o", program, "../../cmd/writlet").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	eachVersion(t, func(t *testing.T, version string) {
		f := restore(t, version, "", testenv.Dir(t))
		for _, c := range [][2]string{
			{"proxy pins", "search is withheld"},
			{"staged diff", "+package staged"},
			{"token inspect worker.token", "every key"},
			{"log show", "send_email"},
			{"log verify --checkpoint checkpoint", "10 verified"},
		} {
			cmd := exec.Command(program, strings.Fields(c[0])...)
			cmd.Dir, cmd.Env = string(f), []string{"HOME=" + t.TempDir(), "WRITLET_HOME=" + f.path("state")}
			if out, err := cmd.Output(); !strings.Contains(string(out), c[1]) {
				t.Errorf("%s: %v\n%s", c[0], err, out)
			}
		}
	})
}
