package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestDoctorExaminesTheState(t *testing.T) {
	t.Parallel()
	a := newAccount(t, nil)
	a.expect(0, "", "writlet", "run", "true")
	a.expect(0, "", "sh", "-c", `mkdir -p "$0/staged/x" && head -c 2500000 /dev/zero > "$0/staged/x/f"`, a.stateDir())
	a.expect(0, `(?s)On disk:\n  log .*log archive.*undo .*stages +2\.5 MB.*discard.*caches `, "writlet", "doctor")
	for name, remedy := range map[string]string{
		"keys/issuer.jwk": "a new key is then made", "keys/log.key": "start a new log",
		"store/counters": "every revocation",
	} {
		path := filepath.Join(a.stateDir(), name)
		a.expect(0, "", "sh", "-c", `cp "$0" ../sound && echo damaged > "$0"`, path)
		a.expect(1, `Problem: .*/`+filepath.Dir(name)+`.*\nRemedy: .*`+remedy, "writlet", "doctor")
		a.expect(0, "", "cp", "../sound", path)
	}
	a.expect(1, `"problems": ?\[.*read-only file system.*make it writable`, "unshare", "-rm", "sh", "-c",
		`mount -o bind,ro "$0" "$0" && ../bin/writlet doctor --json`, a.stateDir())
	a.expect(0, "", "writlet", "doctor")
}

func TestARevocationStopsWorkWhileTheLogAndStoreAreLocked(t *testing.T) {
	t.Parallel()
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"p.yaml": "files: {read: .}\nexec: {programs: any}"})
	a.expect(0, "", "sh", "-c",
		"w=../bin/writlet; $w key new ../k > ../k.pub && $w token issue -p ../p.yaml --holder ../k.pub > ../t")
	cmd, _, stdout := a.start("echo ready; sleep 600", "--token", "../t", "--key", "../k")
	for _, folder := range []string{"log", "store"} {
		held := flock.New(filepath.Join(a.stateDir(), folder, "lock"), flock.SetFlag(os.O_RDONLY))
		if err := held.Lock(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = held.Close() })
	}
	a.expect(2, "it is revoked, but that cannot be logged.*resume or end it", "writlet", "token", "revoke", "../t")
	out, _ := io.ReadAll(stdout)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), "revoked") {
		t.Errorf("%v, and it said %q", cmd.ProcessState, out)
	}
}
