package provenance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const noMount = "cannot mount a tmpfs"

func init() { children["fill"] = fillDisk }

func TestRealFullDisk(t *testing.T) {
	cmd := child("fill", t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil || strings.Contains(string(out), noMount) {
		testenv.Unavailable(t, fmt.Sprintf("no private mount namespace: %v %s", err, out))
	}
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// fillDisk fills a small tmpfs with a log, several times over, making room
// after each by removing a file.
func fillDisk(root string) error {
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=256k"); err != nil {
		return fmt.Errorf("%s: %w", noMount, err)
	}
	const rounds = 8
	ballast := func(i int) string { return filepath.Join(root, fmt.Sprint(i)) }
	for i := range rounds {
		if err := os.WriteFile(ballast(i), make([]byte, 16<<10), 0o600); err != nil {
			return err
		}
	}
	f := fixtureAt(nil, root)
	l, err := f.tryOpen()
	if err != nil {
		return err
	}
	acked := map[string]bool{}
	check := VerifyConfig{Key: l.PublicKey(), Each: func(r Record) error {
		if r.State == Sealed {
			delete(acked, r.ID)
		}
		return nil
	}}
	for i := range rounds {
		id, err := l.Commit(call("t"))
		for ; err == nil; id, err = l.Commit(call("t")) {
			acked[id] = true
		}
		if !errors.Is(err, syscall.ENOSPC) || len(acked) == 0 {
			return fmt.Errorf("round %d ended after %d records: %w", i, len(acked), err)
		}
		if _, err := Verify(context.Background(), f.dir, check); err != nil || len(acked) > 0 {
			return errors.Join(fmt.Errorf("round %d lost %d records", i, len(acked)), err)
		}
		if err := os.Remove(ballast(i)); err != nil {
			return err
		}
	}
	if err := l.Close(); err != nil {
		return err
	}
	report, err := Verify(context.Background(), f.dir, check)
	if err == nil && (report.Torn == 0 || report.Unsealed > 0) {
		err = fmt.Errorf("%+v", report)
	}
	return err
}
