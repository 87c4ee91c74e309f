// Package teamtest puts an agent through one scripted job.
package teamtest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/examples/agents/internal/team"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/scripted"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

const (
	lead, fix, review = "make the check pass", "fix the sum", "review the docs"

	check = `{"command":"sh calc/check.sh"}`
)

var script = scripted.Script{
	lead: {
		{{Name: "bash", Args: check}},
		{
			{Name: "delegate", Args: `{"task":"` + fix + `","write":["calc"],"run":true}`},
			{Name: "delegate", Args: `{"task":"` + review + `"}`},
			{Name: "delegate", Args: `{"task":"too much","write":["../elsewhere/"]}`},
		},
		{{Name: "bash", Args: check}},
	},
	fix: {
		{{Name: "grep", Args: `{"pattern":"sum\\(\\)"}`}, {Name: "read_file", Args: `{"path":".env"}`}},
		{{Name: "edit_file", Args: `{"path":"calc/sum.sh","old_string":"-","new_string":"+"}`}},
		{{Name: "write_file", Args: `{"path":"docs/notes","content":"changed"}`}, {Name: "bash", Args: `{"command":"echo changed > docs/notes"}`}},
	},
	review: {{{Name: "read_file", Args: `{"path":"docs/notes"}`}}},
}

// Run has a lead and two sub-agents work through the loop that connect makes for
// a scripted loopback endpoint.
func Run(t *testing.T, connect func(url string) team.Loop) {
	if runtime.GOOS != "linux" {
		t.Skip("commands need Linux")
	}
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	work := filepath.Join(testenv.Dir(t), "work")
	testenv.Write(t, work, map[string]string{
		"calc/sum.sh": "sum() { echo $(($1 - $2)); }\n", "calc/check.sh": ". calc/sum.sh; [ $(sum 2 3) = 5 ] && echo passes\n",
		"docs/notes": "as it was", ".env": "KEY=1",
	})
	model := scripted.Start(t, script)
	config := writlet.Config{Workspace: work, Home: t.TempDir(), Exec: exectool.Config{CacheDir: t.TempDir()}}
	if report, err := team.Run(t.Context(), config, connect(model.URL), lead); err != nil || report != "done: "+lead {
		t.Fatal(report, err)
	}
	model.Expect(lead, "exit status 1", "done: "+fix, "done: "+review, "elsewhere", "passes")
	model.Expect(fix, "calc/sum.sh:1:", "denied: fs.read", "Edited", "denied: fs.write", "denied: fs.write")
	model.Expect(review, "as it was")
	if notes, _ := os.ReadFile(filepath.Join(work, "docs/notes")); string(notes) != "as it was" {
		t.Errorf("a sub-agent wrote %q outside its folder", notes)
	}
	if offered := model.Offered(review); offered["grep"] == nil || offered["bash"] != nil || offered["write_file"] != nil || offered["delegate"] != nil {
		t.Errorf("the reviewer was shown %s", offered)
	}
}
