package exectool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
)

// loggedTrace runs a script, and returns its result record's effects.
func (f *fixture) loggedTrace(ctx context.Context, script string) (lines []string) {
	f.t.Helper()
	cmd := f.shell(ctx, script)
	cmd.Trace = true
	must(f.t, cmd.Run())
	for _, r := range f.Records(provenance.Filter{}) {
		if r.Kind == provenance.KindResult {
			lines = nil
			for _, e := range r.Effects {
				lines = append(lines, fmt.Sprint(e.Name, " ", e.Target, map[bool]string{true: "/"}[e.Dir]))
			}
		}
	}
	if len(lines) != len(cmd.Result.Effects) || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != len(lines) {
		f.t.Errorf("logged %q for %v", lines, cmd.Result.Effects)
	}
	return lines
}

func TestTraceLogsWhatTheTokenAllows(t *testing.T) {
	const script = `cat readme; ls docs; echo x > src/new; rm src/old; cat readme
		cat .env $OUTSIDE/file; echo x > readme; rm readme
		for f in "$TMPDIR/a" ~/a "$XDG_CACHE_HOME/a" /dev/null; do echo x > "$f"; cat "$f"; done; cat /proc/self/status /proc/uptime`
	for _, tier := range []Tier{TierFull, TierBasic} {
		t.Run(string(tier), func(t *testing.T) {
			f := newFixture(t, map[string]string{".env": secret, "src/old": "", "docs/a": ""})
			if tier == TierBasic {
				f.basic()
			}
			lines := f.loggedTrace(f.Context(capability.Read("."), capability.Write("src"), withTools()), script)
			for _, program := range []string{"/bin/sh", "/bin/cat", "/bin/rm"} {
				if !slices.Contains(lines, "exec "+realPath("", program)) {
					t.Errorf("%s is not in %q", program, lines)
				}
			}
			got := slices.DeleteFunc(lines, func(line string) bool {
				return slices.ContainsFunc([]string{" /usr/", " /etc/", " /bin/", " /lib"}, func(dir string) bool { return strings.Contains(line, dir) })
			})
			want := []string{"fs.read " + f.work + "/docs/", "fs.read " + f.work + "/readme", "fs.write " + f.work + "/src/new", "fs.delete " + f.work + "/src/old"}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestLongTraceIsLoggedWhole(t *testing.T) {
	f := newFixture(t, nil)
	lines := f.loggedTrace(f.writer(), "for i in $(seq 1500); do : > file$i; done")
	if writes := slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "fs.write ") }); len(writes) != 1500 {
		t.Errorf("%d writes are logged", len(writes))
	}
}
