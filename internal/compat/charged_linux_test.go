package compat

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

var generateCharged = flag.String("generate-charged", "", "write a new fixture of a stage that is partly paid for")

func TestGenerateCharged(t *testing.T) {
	if *generateCharged == "" {
		t.Skip("it runs only with -generate-charged")
	}
	version := "charged/" + *generateCharged
	if _, err := os.Lstat("testdata/" + version); err == nil {
		t.Fatal("a fixture is never changed")
	}
	if !inScratchHome(t, "-generate-charged="+*generateCharged) {
		return
	}
	f := fixture(userHome)
	testenv.Write(t, project, map[string]string{"first": "1\n", "second": "2\n"})
	host := must(writlet.Config{Home: f.path("state"), Workspace: project, Staged: true}.OpenWith(
		capability.Write("."), capability.Exec(),
		capability.Budget(capability.FilesDeleted, 10), capability.Budget(capability.BytesWritten, 1000),
	))
	lead, files := host.Context(t.Context()), host.Files()
	worker, done, err := host.Delegate(lead, "work",
		capability.Write("."), capability.Exec(), capability.Budget(capability.BytesWritten, 100))
	check(t, err)
	check(t, errors.Join(files.WriteFile(worker, "paid", []byte("paid\n"), 0o644), files.Remove(worker, "first")))

	var applying sync.WaitGroup
	applying.Go(func() {
		check(t, host.Stage().Apply(watched{t.Context(), func() {
			if drafts := must(filepath.Glob(project + "/.writlet-tmp-*")); drafts != nil {
				runtime.Goexit() // as a kill would
			}
		}}, nil))
		t.Error("the apply was not cut short")
	})
	applying.Wait()
	must(host.UndoList(lead, writlet.UndoSelection{})) // which reverses it

	// The worker's last edit is of a mode alone, and to content that is no longer its own.
	check(t, errors.Join(
		files.Remove(worker, "second"),
		files.WriteFile(worker, "shared", []byte("worker\n"), 0o644),
		files.WriteFile(lead, "shared", []byte("the lead's text\n"), 0o644),
		host.Command(worker, "chmod", "755", "shared").Run(),
	))
	testenv.Write(t, userHome, map[string]string{
		"lead.token": tools.GrantFrom(lead).Chain().String(), "worker.token": tools.GrantFrom(worker).Chain().String(),
		"made": time.Now().UTC().Add(time.Second).Format(time.RFC3339),
	})
	done()
	check(t, host.Close())
	for _, name := range []string{".cache", "state/log", "state/undo", "state/store/reserve"} {
		check(t, os.RemoveAll(f.path(name)))
	}
	keep(t, f, version)
}

func TestAPartlyPaidStageIsChargedTheRest(t *testing.T) {
	for _, entry := range must(os.ReadDir("testdata/charged")) {
		t.Run(entry.Name(), func(t *testing.T) {
			if inScratchHome(t) {
				restore(t, "charged/"+entry.Name(), "", userHome).after(t, 20*24*time.Hour, applyTheRest)
			}
		})
	}
}

func applyTheRest(t *testing.T, f fixture) {
	state := home.Dir(f.path("state"))
	verifier := must(delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{must(state.Issuer()).Anchor()},
		Store:   must(delegation.OpenFolderStore(state.Store())),
	}))
	left := func(name string, meter capability.Meter) int64 {
		return must(must(verifier.Recall(t.Context(), f.chain(name))).Remaining(t.Context()))[meter]
	}
	same(t, "deletions left at first", left("lead", capability.FilesDeleted), 9)
	same(t, "the worker's bytes at first", left("worker", capability.BytesWritten), 100-5)

	host := must(writlet.Config{Home: string(state), Workspace: project}.OpenWith())
	defer func() { check(t, host.Close()) }()
	check(t, must(host.Stages().Get("")).Apply(t.Context(), nil))
	stagetest.Tree{"paid": "-rw-r--r-- paid\n", "shared": "-rwxr-xr-x the lead's text\n"}.Expect(t, project)
	same(t, "deletions left", left("lead", capability.FilesDeleted), 8)
	same(t, "the worker's bytes", left("worker", capability.BytesWritten), 100-5-7)
	same(t, "the lead's bytes", left("lead", capability.BytesWritten), 1000-5-7-16)
}
