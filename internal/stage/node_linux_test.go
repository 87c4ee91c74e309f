package stage

import (
	"os"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// Its group and ACL are not yet the right ones, and whoever opened it could read on.
func TestADraftIsClosedUntilItIsFinished(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"object": "private"})
	n := must(describe(t.Context(), dir+"/object"))
	n.Mode = 0o660
	var mode os.FileMode
	check(create(t.Context(), dir+"/draft", n, dir+"/object", func(f *os.File) error {
		mode = must(f.Stat()).Mode()
		return nil
	}))
	if mode != 0o600 {
		t.Errorf("it was filled with the mode %v", mode)
	}
}
