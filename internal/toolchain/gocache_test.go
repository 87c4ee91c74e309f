//go:build linux

package toolchain

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func supply(host, cache, name string) error {
	return (&GoCache{host, goSources{modules: func() map[string]string { return nil }}}).Supply(cache, name, func(string) bool { return true })
}

func TestGoCacheSuppliesOnlyEntriesAndOnlyIntoTheCache(t *testing.T) {
	action, output := strings.Repeat("a", 64), strings.Repeat("b", 64)
	entryName, outputName := "aa/"+action+"-a", "bb/"+output+"-d"
	entry := fmt.Sprintf("v1 %s %s %20d %20d\n", action, output, len("object"), 1)
	host, cache, elsewhere := testenv.Dir(t), testenv.Dir(t), testenv.Dir(t)
	testenv.Write(t, host, map[string]string{entryName: entry, outputName: "object", "aa/other": entry})
	testenv.Write(t, cache, map[string]string{GoCacheDir + "/aa/keep": ""})
	if err := os.Symlink(elsewhere, cache+"/"+GoCacheDir+"/bb"); err != nil {
		t.Fatal(err)
	}
	err := supply(host, cache, entryName)
	if written, _ := os.ReadDir(elsewhere); err == nil || len(written) > 0 {
		t.Errorf("through a symlink: %v, and it wrote %v", err, written)
	}

	if err := os.Remove(cache + "/" + GoCacheDir + "/bb"); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, cache, map[string]string{GoCacheDir + "/bb/keep": ""})
	copied := func() string {
		data, _ := os.ReadFile(cache + "/" + GoCacheDir + "/" + outputName)
		return string(data)
	}
	for _, name := range []string{outputName, "aa/other", "aa", "../" + entryName, "bb/../" + entryName, ""} {
		if err := supply(host, cache, name); err == nil || copied() != "" {
			t.Errorf("%q was supplied", name)
		}
	}
	if err := supply(host, cache, entryName); err != nil || copied() != "object" {
		t.Errorf("the entry gave %q, %v", copied(), err)
	}
}

func TestOnlyWhatItsActionCoversIsSupplied(t *testing.T) {
	action, output := strings.Repeat("a", 64), strings.Repeat("b", 64)
	for content, want := range map[string]bool{
		"!<arch>\ncompiled": true, "": true,
		"go index v2\nimports": false, "# test log\nopen /private\n": false, "printed\nok  \tm\t0.1s\n": false,
	} {
		host, own := t.TempDir(), t.TempDir()
		testenv.Write(t, host, map[string]string{
			"aa/" + action + "-a": fmt.Sprintf("v1 %s %s %20d %20d\n", action, output, len(content), 1),
			"bb/" + output + "-d": content,
		})
		testenv.Write(t, own+"/"+GoCacheDir, map[string]string{"aa/other": "", "bb/other": ""})
		err := supply(host, own, "aa/"+action+"-a")
		got, readErr := os.ReadFile(own + "/" + GoCacheDir + "/bb/" + output + "-d")
		if (err == nil) != want || (readErr == nil) != want || want && string(got) != content {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}
