package writlet_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

func TestACommandCannotReadADeniedNameWithDecomposedAccents(t *testing.T) {
	const file, content = "donne\u0301es/a", "the content"
	c := scratch(t, map[string]string{file: content})
	c.Exec.CacheDir = testenv.Dir(t)
	for pattern, readable := range map[string]bool{"other": true, "donn\u00e9es": false} {
		runs := capability.Request{Exec: true, Toolchains: []string{}}
		w := openWith(t, c, capability.Read("."), capability.Deny(pattern), runs)
		out, err := w.Command(w.Context(t.Context()), "cat", file).CombinedOutput()
		if errors.Is(err, exectool.ErrUnavailable) {
			testenv.Unavailable(t, err.Error())
		}
		if readable && string(out) != content || !readable && !strings.Contains(string(out), "Permission denied") {
			t.Errorf("under deny %q: %q, %v", pattern, out, err)
		}
	}
}
