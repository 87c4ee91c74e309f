package delegation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/internal/storetest"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m, openFolder)) }

func openFolder(_ context.Context, dir string) (delegation.Store, error) {
	return delegation.OpenFolderStore(dir)
}

// must is for set-up that cannot fail unless the code under test is broken.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMemoryStore(t *testing.T) {
	storetest.Contract(t, func(*testing.T) delegation.Store { return new(delegation.MemoryStore) })
}

func TestFolderStore(t *testing.T) {
	storetest.Contract(t, func(t *testing.T) delegation.Store { return must(delegation.OpenFolderStore(t.TempDir())) })
	storetest.Processes(t, openFolder, (*testing.T).TempDir)
}

// journalAfter returns a store's folder, its journal's path, and the journal's
// contents after each of n charges to the counter "a".
func journalAfter(t *testing.T, n int) (dir, path string, versions [][]byte) {
	dir = t.TempDir()
	path = filepath.Join(dir, "counters")
	s := must(delegation.OpenFolderStore(dir))
	for range n {
		storetest.Add(t, s, "", storetest.Charge("a", 1, 99))
		versions = append(versions, must(os.ReadFile(path)))
	}
	return dir, path, versions
}

func TestFolderStoreSurvivesTornWrites(t *testing.T) {
	dir, path, versions := journalAfter(t, 2)
	before, record := versions[0], versions[1][len(versions[0]):]
	for n := range len(record) + 1 {
		for _, rest := range [][]byte{nil, make([]byte, 100), bytes.Repeat([]byte{0xff}, 100)} {
			torn := bytes.Join([][]byte{before, record[:n], rest}, nil)
			check(t, os.WriteFile(path, torn, 0o600))
			want := int64(1)
			if bytes.HasPrefix(torn[len(before):], record) {
				want = 2
			}
			s := must(delegation.OpenFolderStore(dir))
			storetest.Holds(t, s, "a", want)
			storetest.Add(t, s, "", storetest.Charge("a", 1, 99))
			storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "a", want+1)
		}
	}
}

func TestFolderStoreRefusesDamage(t *testing.T) {
	dir, path, versions := journalAfter(t, 3)
	sound := versions[2]
	refused := func(what string, data []byte) {
		t.Helper()
		check(t, os.WriteFile(path, data, 0o600))
		if _, err := delegation.OpenFolderStore(dir); err == nil || !strings.Contains(err.Error(), dir) {
			t.Fatalf("with %s: %v", what, err)
		}
		if !bytes.Equal(must(os.ReadFile(path)), data) {
			t.Fatalf("with %s, the journal was rewritten", what)
		}
	}
	for i := range sound {
		refused(fmt.Sprintf("only %d bytes", i), sound[:i])
		for bit := range 8 {
			changed := bytes.Clone(sound)
			changed[i] ^= 1 << bit
			refused(fmt.Sprintf("byte %d changed", i), changed)
		}
	}
	check(t, os.Remove(path))
	if _, err := delegation.OpenFolderStore(dir); err == nil {
		t.Fatal("a lost journal was taken for a new store")
	}
	for _, version := range []string{"2\n", "10\n"} {
		check(t, os.WriteFile(path, bytes.Replace(sound, []byte("1\n"), []byte(version), 1), 0o600))
		if _, err := delegation.OpenFolderStore(dir); err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Fatalf("version %q gave %v", version, err)
		}
	}
}

func TestOpenFolderStoreNoticesLoss(t *testing.T) {
	for name, lose := range map[string]func(dir, path string) error{
		"an empty journal": func(_, path string) error { return os.Truncate(path, 0) },
		"no journal":       func(_, path string) error { return os.Remove(path) },
		"no folder":        func(dir, _ string) error { return os.RemoveAll(dir) },
	} {
		dir, path, _ := journalAfter(t, 2)
		s := must(delegation.OpenFolderStore(dir))
		check(t, lose(dir, path))
		_, readErr := s.Read(t.Context(), []string{"a"})
		_, addErr := s.Add(t.Context(), []delegation.Charge{storetest.Charge("a", 1, 2)})
		if readErr == nil || addErr == nil {
			t.Errorf("with %s, Read gave %v and Add %v", name, readErr, addErr)
		}
	}
}

func TestFolderStoreStaysSmall(t *testing.T) {
	dir := t.TempDir()
	writer, reader := must(delegation.OpenFolderStore(dir)), must(delegation.OpenFolderStore(dir))
	for i := range int64(200) { // about 1 MiB of counters in all
		charges := []delegation.Charge{storetest.Charge("kept", 1, 999)}
		for n := range 20 {
			charges = append(charges, delegation.Charge{Counter: fmt.Sprintf("%0240d-%d", i, n), Amount: 1, Limit: 1, Keep: 1})
		}
		storetest.Add(t, writer, "", charges...)
		storetest.Holds(t, reader, "kept", i+1)
		if size := must(os.Stat(filepath.Join(dir, "counters"))).Size(); size > 64<<10 {
			t.Fatalf("the journal has grown to %d bytes", size)
		}
	}
	storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "kept", 200)
}

func TestFolderStoreWhileLocked(t *testing.T) {
	dir, _, _ := journalAfter(t, 1)
	other := flock.New(filepath.Join(dir, "lock"))
	check(t, other.Lock())
	s := must(delegation.OpenFolderStore(dir))
	storetest.Holds(t, s, "a", 1)
	for range 3 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err := s.Add(ctx, []delegation.Charge{storetest.Charge("a", 1, 99)})
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Add = %v", err)
		}
	}
	check(t, other.Close())
	storetest.Add(t, s, "", storetest.Charge("a", 1, 2))
}

func TestFolderStoreIsCreatedOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "store")
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			s, err := delegation.OpenFolderStore(dir)
			if err == nil {
				_, err = s.Add(t.Context(), []delegation.Charge{storetest.Charge("a", 1, 99)})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	// As a crash just before the end of creation leaves it.
	check(t, os.Remove(filepath.Join(dir, "created")))
	storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "a", 16)
	if mode := must(os.Stat(dir)).Mode().Perm(); mode != 0o700 && runtime.GOOS != "windows" {
		t.Errorf("the folder's mode is %v", mode)
	}
	for _, bad := range []string{"", filepath.Join(dir, "counters")} {
		if _, err := delegation.OpenFolderStore(bad); err == nil {
			t.Errorf("opened a store in %q", bad)
		}
	}
}

func BenchmarkFolderStore(b *testing.B) {
	dir := b.TempDir()
	s := must(delegation.OpenFolderStore(dir))
	var charges []delegation.Charge
	for i := range 10000 {
		charges = append(charges, storetest.Charge(fmt.Sprintf("%0102d", i), 1, 1<<62))
	}
	storetest.Add(b, s, "", charges...)
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			must(delegation.OpenFolderStore(dir))
		}
	})
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			storetest.Value(b, s, "absent")
		}
	})
	b.Run("add", func(b *testing.B) {
		for b.Loop() {
			storetest.Add(b, s, "", charges[0])
		}
	})
}
