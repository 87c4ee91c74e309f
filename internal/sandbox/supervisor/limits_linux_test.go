package supervisor

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
)

func TestHalfOfTheDescriptorsCanBeSpared(t *testing.T) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if half := int(limit.Cur / 2); !canSpare(half-1) || canSpare(half) {
		t.Errorf("of %d, those that can be spared do not end at %d", limit.Cur, half)
	}
}

func TestHowManyWatchedFilesAreRecorded(t *testing.T) {
	file := filepath.Join(t.TempDir(), "record")
	fd, err := unix.Open(file, unix.O_CREAT|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	r := newRecord(fd, false)
	defer r.close()
	r.watches -= 99_999
	for n := range 2 {
		write := capability.Effect{Kind: capability.EffectWrite, Target: "/" + strconv.Itoa(n)}
		r.add(event{outcome: watched, effect: write})
	}
	data, err := os.ReadFile(file)
	if got := ReadReport(data).watched; err != nil || len(got) != 1 || got[0].effect.Target != "/0" {
		t.Errorf("of the 100,000th and the next, %v are kept: %v", got, err)
	}
}
