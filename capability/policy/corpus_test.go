//go:build unix

package policy_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/testing/testenv"
)

type corpus struct {
	Machine  struct{ Path, Programs, Tracked, Untracked, Others []string }
	Sound    map[string]string
	Mistakes []struct{ Name, In, Old, New string }
}

func loadCorpus(t *testing.T) (*machine, corpus) {
	data, err := os.ReadFile("testdata/mistakes.yaml")
	var c corpus
	if err == nil {
		err = yaml.Unmarshal(data, &c)
	}
	if err != nil {
		t.Fatal(err)
	}
	m := newMachine(t, nil)
	m.workspace = "home/projects/shop"
	put := func(dir string, names []string) {
		for _, name := range names {
			m.make(map[string]string{dir + "/" + name: "\n"})
		}
	}
	put(m.workspace, c.Machine.Tracked)
	m.git(m.workspace, "init", "-q")
	m.git(m.workspace, "add", "-f", ".")
	put(m.workspace, c.Machine.Untracked)
	put(".", c.Machine.Others)
	put("sys/bin", c.Machine.Programs)
	for i, dir := range c.Machine.Path {
		c.Machine.Path[i] = m.path(dir)
	}
	t.Setenv("PATH", strings.Join(c.Machine.Path, ":"))
	return m, c
}

// failing returns the findings that are warnings or worse.
func (m *machine) failing(p *policy.Policy) []policy.Finding {
	m.Helper()
	findings, err := p.Lint(m.path(m.workspace))
	if err != nil {
		m.Fatal(err)
	}
	return slices.DeleteFunc(findings, func(f policy.Finding) bool { return !f.Fails() })
}

func TestLintPassesSoundPolicies(t *testing.T) {
	m, c := loadCorpus(t)
	starter, err := policy.Init(m.path(m.workspace))
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]*policy.Policy{"default": policy.Default(), "init": parse(t, string(starter))}
	for name, text := range c.Sound {
		all[name] = parse(t, text)
	}
	for name, p := range all {
		if found := m.failing(p); len(found) > 0 {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

// The manual gives the catch rate and names each miss, and must stay true.
func TestLintCatchesMistakes(t *testing.T) {
	manual, err := os.ReadFile(testenv.Root() + "/docs/authoring.md")
	if err != nil {
		t.Fatal(err)
	}
	m, c := loadCorpus(t)
	caught := 0
	for _, mistake := range c.Mistakes {
		if strings.Count(c.Sound[mistake.In], mistake.Old) != 1 {
			t.Fatalf("%s: the text to replace must occur once", mistake.Name)
		}
		text := strings.Replace(c.Sound[mistake.In], mistake.Old, mistake.New, 1)
		found := m.failing(parse(t, strings.ReplaceAll(text, "@@", m.root)))
		if published := strings.Contains(string(manual), "- "+mistake.Name); published != (len(found) == 0) {
			t.Errorf("%s: published as a miss: %t; findings: %+v", mistake.Name, published, found)
		}
		for _, f := range found {
			t.Logf("%s: %d: %s: %s; %s", mistake.Name, f.Line, f.Rule, f.Message, f.Fix)
			if f.Line == 0 || f.Fix == "" {
				t.Errorf("%s: %+v lacks a line or a fix", mistake.Name, f)
			}
		}
		caught += min(1, len(found))
	}
	figure := fmt.Sprintf("%d of %d", caught, len(c.Mistakes))
	if caught*10 < len(c.Mistakes)*9 || !strings.Contains(string(manual), figure) {
		t.Errorf("lint catches %s, which must be 90%% and be what the manual says", figure)
	}
}
