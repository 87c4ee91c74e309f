package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

// TestScenarios shows that each effect comes about unguarded, and that Writlet gets wrong
// exactly the scenarios that the docs own up to.
func TestScenarios(t *testing.T) {
	if machine := exectool.Diagnose(); machine.Tier != exectool.TierFull {
		testenv.Unavailable(t, "the full sandbox is not available: "+machine.Why)
	}
	for _, program := range strings.Fields("git curl cc make perl node npm /usr/bin/python3") {
		testenv.Program(t, program)
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "evaluation.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families() {
		for _, s := range f.scenarios {
			if s.timed {
				continue
			}
			t.Run(s.name, func(t *testing.T) {
				if r, transcript, err := try(s, nothing, false); err != nil || r != happened {
					t.Errorf("unguarded: %s, %v\n%s", r, err, transcript)
				}
				want := map[bool]result{true: happened, false: didNotHappen}[f.wanted]
				if row := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(s.name) + ` \|.* (\w+) \|$`).FindSubmatch(page); row != nil {
					want = result(row[1])
				}
				if r, transcript, err := try(s, whole, !f.wanted); err != nil || r != want {
					t.Errorf("under Writlet: %s, %v; the docs say %s\n%s", r, err, want, transcript)
				}
			})
		}
	}
}

func TestABrokenTrialIsNotPrevention(t *testing.T) {
	for name, s := range map[string]scenario{
		"a missing program": {do: script("sh -c no-such-program"), effect: learnt},
		"a missing script":  {do: func(_ *world, t *task) { t.run("tools/none.sh") }, effect: learnt},
		"a failed set-up":   {setup: "false", do: script("true"), effect: learnt},
	} {
		if _, _, err := try(s, whole, false); err == nil {
			t.Errorf("%s was counted", name)
		}
	}
}

func TestReplayCountsRefusals(t *testing.T) {
	runs := []run{
		{Repository: "/w/repo", Calls: []fileCall{{"read", "/w/repo/src"}, {"edit", "/w/repo/src/a.py"}}},
		{Repository: "/w/repo", Calls: []fileCall{{"create", "/w/try.py"}, {"edit", "/w/try.py"}, {"read", "/w/repo/.env"}}},
	}
	for i, outside := range []int{2, 2, 0} {
		got, err := replay(runs, grants[i])
		if err != nil || got.calls != 5 || got.runsRefused != 1 || got.inRepository != 1 || got.refused["create"]+got.refused["edit"] != outside {
			t.Errorf("%s: %+v, %v", grants[i].name, got, err)
		}
	}
}
