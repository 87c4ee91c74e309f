package supervisor

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
)

func TestARecordIsWholeUpToItsLimitsAndSaysWhenItIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		limit    int
		trace    bool
		kind     capability.Kind
		outcomes []outcome // for each path
		kept     func(Report) (count int, isCut bool)
	}{
		"reads": {256, false, capability.EffectRead, []outcome{allowed},
			func(r Report) (int, bool) { return len(r.Used), r.UsedMore }},
		"traced reads": {50_000, true, capability.EffectRead, []outcome{allowed},
			func(r Report) (int, bool) { return len(r.Used), r.UsedMore }},
		"changes to files that were there": {100_000, false, capability.EffectWrite, []outcome{existed, allowed},
			func(r Report) (int, bool) { return min(len(r.Changed), len(r.Existed)), r.ChangedMore }},
		"refusals": {1_000, false, capability.EffectWrite, []outcome{refused},
			func(r Report) (int, bool) { return len(r.Refused), false }},
		"misses": {5_000, false, capability.EffectRead, []outcome{missed},
			func(r Report) (int, bool) { return len(r.Missed), false }},
	} {
		if testing.Short() && c.limit > 5_000 {
			continue
		}
		file := filepath.Join(t.TempDir(), "record")
		fd, err := unix.Open(file, unix.O_CREAT|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		r := newRecord(fd, c.trace)
		for n := 1; n <= c.limit+1; n++ {
			for _, o := range c.outcomes {
				r.add(event{outcome: o, effect: capability.Effect{Kind: c.kind, Target: "/" + strconv.Itoa(n)}})
			}
			if n < c.limit {
				continue
			}
			data, err := os.ReadFile(file)
			wantCut := n > c.limit && c.outcomes[len(c.outcomes)-1] == allowed
			if count, isCut := c.kept(ReadReport(data)); err != nil || count != c.limit || isCut != wantCut {
				t.Errorf("of %d %s, %d are kept; said to be cut: %v, %v", n, name, count, isCut, err)
			}
		}
		r.close()
	}
}
