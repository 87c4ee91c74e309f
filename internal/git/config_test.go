package git_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestReadsAndWritesAsGitDoes(t *testing.T) {
	const text = "\ufeff# comment\r\n[Core]\r\n\tHooksPath = \"a ; b\" c  ; comment\r\n\tbare\n" +
		"[user] name = Zoë \\\"Z\\\" \\\n  O'Neil \n\temail=\n[includeIf \"gitdir:~/a]b \\\"c\\\"/\"]\n" +
		" path = x\\\\y\\t # z\n[old.style]\nk = \" v \"\n"
	entries := git.ParseConfig(text)
	var got []string
	for _, e := range entries {
		got = append(got,
			strings.Join(slices.DeleteFunc([]string{e.Section, e.Subsection, e.Key},
				func(s string) bool { return s == "" }), ".")+"\n"+e.Value)
	}
	for _, text := range []string{text, git.FormatConfig(entries)} {
		cmd := exec.Command(testenv.Program(t, "git"), "config", "--file", "-", "--list", "--null")
		cmd.Stdin = strings.NewReader(text)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		want := strings.Split(strings.TrimSuffix(strings.Replace(string(out), "bare\x00", "bare\ntrue\x00", 1), "\x00"),
			"\x00")
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add("[a \"b\"]\nc = \"d\\\n e\" ; f\n")
	f.Fuzz(func(t *testing.T, text string) {
		if entries := git.ParseConfig(text); len(entries) > len(text) {
			t.Fatalf("%d entries from %d bytes", len(entries), len(text))
		}
	})
}
