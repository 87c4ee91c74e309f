package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestAgreesWithGit(t *testing.T) {
	for name, steps := range map[string][]string{
		"version 2": {"init", "add ."},
		"version 3": {"init", "add -N ."},
		"version 4": {"init", "add .", "update-index --index-version 4"},
		"sha256":    {"init --object-format=sha256", "add ."},
		"split":     {"init", "add a", "update-index --split-index", "-c splitIndex.maxPercentChange=100 add ."},
	} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Dir(t)
			want := []string{"a/" + strings.Repeat("long", 50), "b", "c/d é.txt", "c/e"}
			for _, file := range want {
				testenv.Write(t, dir, map[string]string{file: "x"})
			}
			for _, step := range steps {
				if out, err := exec.Command(testenv.Program(t, "git"),
					append([]string{"-C", dir}, strings.Fields(step)...)...).CombinedOutput(); err != nil {
					t.Fatalf("git %s: %v\n%s", step, err, out)
				}
			}
			index, err := ReadIndex(filepath.Join(dir, ".git"))
			var got []string
			for _, e := range index.Entries {
				got = append(got, e.Name)
			}
			slices.Sort(got)
			if err != nil || index.Split != (name == "split") || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
			data, _ := os.ReadFile(filepath.Join(dir, ".git", "index"))
			for n := range 70 {
				if _, ok := parseIndex(data[:n], 20); ok {
					t.Errorf("the first %d bytes passed for an index", n)
				}
			}
		})
	}
}

func FuzzParseIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + strings.Repeat("\x00", 61) + "\x01a\x00" +
		strings.Repeat("\x00", 20)))
	f.Fuzz(func(t *testing.T, data []byte) {
		withSHA1, _ := parseIndex(data, 20)
		withSHA256, _ := parseIndex(data, 32)
		for _, e := range slices.Concat(withSHA1.Entries, withSHA256.Entries) {
			// Version 4 spells a name partly by the one before it.
			if data[7] < 4 && !strings.Contains(string(data), e.Name+"\x00") {
				t.Errorf("made up %q", e.Name)
			}
		}
	})
}
