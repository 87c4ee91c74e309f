package provenance

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// children are what the test binary does when a test starts it again.
var children = map[string]func(root string) error{}

func TestMain(m *testing.M) {
	if role := os.Getenv("PROVENANCE_TEST_ROLE"); role != "" {
		if err := children[role](os.Getenv("PROVENANCE_TEST_ROOT")); err != nil {
			_, _ = os.Stderr.WriteString(err.Error() + "\n")
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // fuzzing starts it
}

// stride is the step of the sweeps over every byte. They run on one goroutine,
// so the race detector, which slows them tenfold, gets only a sample.
var stride = func() int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 13
	}
	return 1
}()

// A fixture is a log's folder and its keys.
type fixture struct {
	testing.TB
	root, dir, keyDir string
	rollAt            int64
	wrap              func(file) file
}

func newFixture(t testing.TB) *fixture { return fixtureAt(t, t.TempDir()) }

func fixtureAt(t testing.TB, root string) *fixture {
	return &fixture{TB: t, root: root, dir: filepath.Join(root, "log"), keyDir: filepath.Join(root, "keys"), rollAt: segmentSize}
}

func (f *fixture) tryOpen() (*Log, error) {
	return open(f.dir, Config{KeyDir: f.keyDir}, &writer{rollAt: f.rollAt, open: func(path string) (file, error) {
		opened, err := openFile(path)
		if err == nil && f.wrap != nil {
			opened = f.wrap(opened)
		}
		return opened, err
	}})
}

func (f *fixture) open() *Log {
	f.Helper()
	l, err := f.tryOpen()
	f.ok(err)
	f.Cleanup(func() { _ = l.Close() })
	return l
}

// openManual opens a log that seals only when it is asked to.
func (f *fixture) openManual() *Log {
	l := f.open()
	l.delay = 1 << 62
	return l
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) id(id string, err error) string {
	f.Helper()
	f.ok(err)
	return id
}

// crash drops l's files as the death of its process would.
func (f *fixture) crash(l *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed, l.w.broken = true, os.ErrClosed
	f.ok(errors.Join(l.w.seg.Close(), l.w.lock.Close(), l.w.head.Close(), l.w.present.Close()))
}

func (f *fixture) key() string {
	f.Helper()
	return f.id(PublicKey(f.keyDir))
}

func (f *fixture) verify() *Report {
	f.Helper()
	report, err := Verify(f.Context(), f.dir, VerifyConfig{Key: f.key()})
	f.ok(err)
	return report
}

func (f *fixture) damage(kept string) *DamageError {
	f.Helper()
	report, err := Verify(f.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: kept})
	found, ok := errors.AsType[*DamageError](err)
	if !ok {
		f.Fatalf("want damage, got %+v, %v", report, err)
	}
	return found
}

func (f *fixture) read(filter Filter) (records []Record) {
	f.Helper()
	for r, err := range Read(f.Context(), f.dir, filter) {
		f.ok(err)
		records = append(records, r)
	}
	return records
}

func (f *fixture) states() map[string]State {
	f.Helper()
	states := map[string]State{}
	for _, r := range f.read(Filter{}) {
		states[r.ID] = r.State
	}
	return states
}

func (f *fixture) segments() []string {
	paths, err := filepath.Glob(filepath.Join(f.dir, "*.jsonl"))
	f.ok(err)
	return paths
}

func (f *fixture) load(path string) []byte {
	data, err := os.ReadFile(path)
	f.ok(err)
	return data
}

func (f *fixture) store(path string, data []byte) { f.ok(os.WriteFile(path, data, 0o600)) }

func (f *fixture) contents() (all []byte) {
	for _, path := range f.segments() {
		all = append(all, f.load(path)...)
	}
	return all
}

// leaves returns every line that is not a checkpoint, without this package's help.
func (f *fixture) leaves() (leaves [][]byte) {
	for l := range bytes.Lines(f.contents()) {
		if !bytes.HasPrefix(l, []byte(`{"checkpoint":`)) {
			leaves = append(leaves, bytes.TrimSuffix(l, []byte("\n")))
		}
	}
	return leaves
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func call(tool string) Record { return Record{Kind: KindCall, Tool: tool, Decision: Allowed} }

func object(t testing.TB, members map[string]string) json.RawMessage {
	data, err := json.Marshal(members)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
