package sandbox

import (
	"os"
	"slices"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestAGrantInSharedMemoryIsLikeAnyOther(t *testing.T) {
	if err := probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	dir, err := os.MkdirTemp("/dev/shm", "sandbox-test-")
	if err != nil {
		testenv.Unavailable(t, err.Error())
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	f := fixtureIn(t, dir, map[string]string{".env": secret})
	out, exit := f.run("cat readme > copy")
	if !slices.Equal(exit.Changed, []string{f.work + "/copy"}) || content(t, f.work+"/copy") != "hello\n" {
		t.Errorf("it changed %q: %s", exit.Changed, out)
	}
	f.fails("rm .env")
	f.failsWith(absent, "cat "+f.outside+"/file")
}
