package toolchain

import (
	"slices"
	"strings"
	"testing"
)

const tomlSample = "# a\n[a.'cfg(b = \"]\")'] # c\n'k=' = [\n  \"#\\\"\", # d\n  '\\',\n]\n" +
	"\n[[e]]\nf = \"\"\"\n[g]\n\"\"\"\"\nh = {i = 1}"

func TestTOMLIsSplitIntoStatements(t *testing.T) {
	want := []string{
		`[a.'cfg(b = "]")']`, "'k=' = [\n  \"#\\\"\", \n  '\\',\n]", "[[e]]", "f = \"\"\"\n[g]\n\"\"\"\"",
		"h = {i = 1}",
	}
	got := tomlStatements(tomlSample)
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
	if key, value := cutTOMLKey(got[1]); key != "'k='" || value[0] != '[' {
		t.Errorf("got the key %q and the value %q", key, value)
	}
}

// FuzzTOMLStatements checks that what is written out is split in the same way again.
func FuzzTOMLStatements(f *testing.F) {
	f.Add(tomlSample)
	f.Fuzz(func(t *testing.T, text string) {
		first := tomlStatements(text)
		for _, statement := range first {
			cutTOMLKey(statement)
		}
		if again := tomlStatements("\n" + strings.Join(first, "\n")); !slices.Equal(again, first) {
			t.Errorf("first %q\nthen  %q", first, again)
		}
	})
}

func TestCredentialsInText(t *testing.T) {
	for text, want := range map[string]bool{
		`!curl -H "Authorization: Bearer abc"`: true, "!curl -u me:abc": true, "!GH_TOKEN=abc gh pr list": true,
		"push https://me:abc@example.com/a": true, "!tool --api-key abc": true, `["--token", "abc"]`: true,
		"!tool ghp_0123456789abcdefgh": true, "-O2 -DDB_PASS=abc": true, "-ldflags=-X=main.pwd=abc": true,

		"!GH_TOKEN=$(cat a) gh":                             false,
		"log --format='%h %an: %s' --author=me@example.com": false, "push -u origin HEAD": false,
		"clone ssh://git@example.com/a": false, "git-lfs filter-process": false, "!git secrets --scan": false,
	} {
		if holdsCredential(text) != want {
			t.Errorf("%s: got %v", text, !want)
		}
	}
}
