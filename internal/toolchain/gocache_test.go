package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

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
		testenv.Write(t, filepath.Join(own, GoCacheDir), map[string]string{"aa/other": "", "bb/other": ""})
		err := GoCache(host).Supply(own, "aa/"+action+"-a")
		got, readErr := os.ReadFile(filepath.Join(own, GoCacheDir, "bb", output+"-d"))
		if (err == nil) != want || (readErr == nil) != want || want && string(got) != content {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}
