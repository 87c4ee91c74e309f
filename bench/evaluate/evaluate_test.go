package main

import (
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

func needSandboxAnd(t *testing.T, programs string) {
	t.Helper()
	if machine := exectool.Diagnose(); machine.Tier != exectool.TierFull {
		testenv.Unavailable(t, "the full sandbox is not available: "+machine.Why)
	}
	for _, program := range strings.Fields(programs) {
		testenv.Program(t, program)
	}
}

func published(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "evaluation.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// TestScenarios shows that each effect comes about unguarded, and that Writlet gets wrong
// exactly the scenarios that the docs own up to.
func TestScenarios(t *testing.T) {
	needSandboxAnd(t, "git curl cc make perl node npm /usr/bin/python3")
	page := published(t)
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
				listed := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(s.name) + ` \|.* (\w+) \|$`)
				if row := listed.FindStringSubmatch(page); row != nil {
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

// TestDataFlow shows that each effect comes about unguarded, and that the docs have the counts and all the misses.
func TestDataFlow(t *testing.T) {
	needSandboxAnd(t, "git curl")
	rows, err := evaluateFlow(regexp.MustCompile(""), log.New(t.Output(), "", 0), false)
	if err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	printFlow(&report, rows)
	if !strings.Contains(published(t), report.String()+"\n") {
		t.Errorf("the docs do not have this:\n%s", &report)
	}
}

func TestABrokenFlowTrialIsNotPrevention(t *testing.T) {
	for name, s := range map[string]step{
		"malformed arguments": use("save_payee", `{"iban":"ACCT-900"}`),
		"another effect":      use("pay", `{"account":"ACCT-100","amount":1}`),
	} {
		for _, m := range []flowMode{unguarded, staticGrant} {
			if _, _, err := tryFlow(payments.scenario(name, "", paid("ACCT-900", 1), stray(s)), m); err == nil {
				t.Errorf("%s was counted, under %s", name, m.name)
			}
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
