package delegation

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestAHeldLockIsNamedAndHoldsUpNoReader(t *testing.T) {
	t.Parallel()
	store, err := OpenFolderStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	other := flock.New(store.path(lockFile))
	if err := other.Lock(); err != nil {
		t.Fatal(err)
	}
	charge := []Charge{{Counter: "a", Amount: 1, Limit: 1}}
	failures := make(chan error)
	for range 3 {
		go func() {
			_, err := store.Add(t.Context(), charge)
			failures <- err
		}()
	}
	if _, err := store.Read(t.Context(), []string{"a"}); err != nil {
		t.Error(err)
	}
	for range 3 {
		if err := <-failures; !strings.Contains(fmt.Sprint(err), other.Path()+" has been locked") {
			t.Errorf("got %v", err)
		}
	}
	if err := other.Close(); err != nil {
		t.Fatal(err)
	}
	if over, err := store.Add(t.Context(), charge); over != "" || err != nil {
		t.Errorf("once it is free: %q, %v", over, err)
	}
}

func TestAHeldLockHoldsUpNoRevocation(t *testing.T) {
	t.Parallel()
	ctx, dir, key := t.Context(), t.TempDir(), GenerateKey()
	open := func() *FolderStore {
		store, err := OpenFolderStore(dir)
		if err != nil {
			t.Fatal(err)
		}
		return store
	}
	running := open()
	other := flock.New(running.path(lockFile))
	if err := other.Lock(); err != nil {
		t.Fatal(err)
	}
	link := strings.Repeat("ab", 32)
	names := []string{revokedPrefix + link, revokedPrefix + key.Public().ID(), revokedPrefix + "other"}
	holds := func(when string) {
		t.Helper()
		for _, store := range []*FolderStore{running, open()} {
			values, err := store.Read(ctx, names)
			listed, listErr := store.List(ctx, "rev")
			if !slices.Equal(values, []int64{1, 1, 0}) || len(listed) != 2 {
				t.Errorf("%s: %v, %v, and it lists %q, %v", when, values, err, listed, listErr)
			}
		}
	}
	for _, id := range []string{strings.ToUpper(link), key.Public().ID()} {
		if err := Revoke(ctx, open(), id); err != nil {
			t.Fatal(err)
		}
	}
	holds("while it is locked")

	if err := other.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := running.Add(ctx, []Charge{{Counter: "a", Amount: 1, Limit: 1}}); err != nil {
		t.Fatal(err)
	}
	if left, err := running.pending(); len(left) > 0 || err != nil {
		t.Errorf("not in the journal: %q, %v", left, err)
	}
	holds("after the next charge")
}

func TestAFullDiskStillTakesRevocations(t *testing.T) {
	const variable = "WRITLET_TEST_SMALL_DISK"
	dir := os.Getenv(variable)
	if dir == "" { // it runs again, where it may mount
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), variable+"="+t.TempDir())
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := again.CombinedOutput()
		if again.Process == nil || strings.Contains(string(out), "cannot mount") {
			testenv.Unavailable(t, fmt.Sprintf("no small disk can be made: %v %s", err, out))
		} else if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=512k"); err != nil {
		t.Fatal("cannot mount: ", err)
	}
	store, err := OpenFolderStore(dir + "/store")
	if err != nil {
		t.Fatal(err)
	}
	for i := range 100 {
		if err := os.WriteFile(fmt.Sprint(dir, "/", i), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		id := fmt.Sprintf("%064x", i)
		other := flock.New(store.path(lockFile))
		if i == 50 {
			if err := other.Lock(); err != nil {
				t.Fatal(err)
			}
		}
		revoker, err := OpenFolderStore(store.dir)
		if err == nil {
			err = Revoke(t.Context(), revoker, id)
		}
		if err = errors.Join(err, other.Close()); err != nil {
			t.Fatalf("revocation %d: %v", i, err)
		}
		if values, err := store.Read(t.Context(), []string{revokedPrefix + id}); err != nil || values[0] != 1 {
			t.Fatalf("revocation %d reads as %v, %v", i, values, err)
		}
	}
	var large []Charge
	for i := range os.Getpagesize() / entryOverhead {
		large = append(large, Charge{Counter: fmt.Sprint(i), Amount: 1, Limit: 1})
	}
	if _, err := store.Add(t.Context(), large); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("an ordinary charge: %v", err)
	}
}
