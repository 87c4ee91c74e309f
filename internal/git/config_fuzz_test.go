package git_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// Versions of git differ on whether white space inside a value becomes spaces.
var asSpaces = strings.NewReplacer("\t", " ", "\r", " ").Replace

// FuzzAgreesWithGit checks that a file which git accepts has the same settings here.
func FuzzAgreesWithGit(f *testing.F) {
	f.Add("\ufeff[Core]\r\n\tHooksPath = \"a ; b\" c\\\n d ; comment\n\tbare\n")
	f.Add("[includeIf \"gitdir:~/a]b \\\"c\\\"/\"] path = x\\\\y\\t # z\n[old.style]\nk=\n")
	program, dir := testenv.Program(f, "git"), f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		cmd := exec.Command(program, "config", "--no-includes", "--file", "-", "--list", "--null")
		cmd.Stdin, cmd.Dir, cmd.Env = strings.NewReader(text), dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil || strings.ContainsRune(text, 0) {
			return
		}
		var got, want []string
		for setting := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
			name, value, hasValue := strings.Cut(setting, "\n")
			if !hasValue {
				value = "true"
			}
			want = append(want, asSpaces(withoutDots(name)+"="+value))
		}
		for _, e := range git.ParseConfig(text) {
			got = append(got, asSpaces(withoutDots(e.Section+e.Subsection+e.Key)+"="+e.Value))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

// withoutDots is for git's listing, in which a name's parts cannot be told apart.
func withoutDots(name string) string { return strings.ReplaceAll(name, ".", "") }
