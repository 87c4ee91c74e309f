package compat

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

const firstMigration = "../../delegation/pgstore/migrations/0001_counters.sql"

func TestRevocationsHold(t *testing.T) {
	after(t, 23*time.Hour, func(t *testing.T, f fixture) {
		for _, name := range []string{"revoked", "outlaw"} {
			if _, err := f.config(name).Open(); !errors.Is(err, delegation.ErrRevoked) {
				t.Errorf("%s: got %v", name, err)
			}
		}
		c := f.config("lead")
		c.Trust = "" // the state folder's own issuer signed it
		open(t, c)
	})
}

func TestARevokedKeyStaysRevoked(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		chain := must(delegation.Issue(f.key("state/keys/issuer"), f.key("outlaw").Public(), delegation.Terms{}))
		check(t, os.WriteFile(f.path("outlaw.token"), []byte(chain.String()), 0o600))
		if _, err := f.config("outlaw").Open(); !errors.Is(err, delegation.ErrRevoked) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBudgetsStaySpent(t *testing.T) {
	after(t, 23*time.Hour, func(t *testing.T, f fixture) {
		send := func(name string) (*writlet.Host, error) {
			c := f.config(name)
			c.Approve = agree
			host := open(t, c)
			_, err := tool(host, "send_email").Call(host.Context(t.Context()), []byte(email))
			return host, err
		}
		if _, err := send("worker"); !errors.Is(err, delegation.ErrExhausted) {
			t.Errorf("got %v", err)
		}
		host, err := send("lead")
		check(t, err)
		left := must(tools.GrantFrom(host.Context(t.Context())).Remaining(t.Context()))
		same(t, "emails left", left[capability.CallsTo("send_email")], 1)
		same(t, "bytes left", left[capability.BytesWritten], 100e6-int64(len("notes\n")))
	})
}

func TestAProofIsGoodOnce(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		searching := tool(open(t, f.config("guest")), "search")
		must(searching.CallWithProof(t.Context(), f.read("unused.json"), audience, search.Args))
		_, err := searching.CallWithProof(t.Context(), f.read("used.json"), audience, search.Args)
		says(t, err, "used before")
	})
}

func TestPinsAreKept(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		pins := must(mcptool.ReadPins(f.path("state/pins")))
		if len(pins) != 1 || pins[0].Server != "library" || pins[0].Tool != "search" || !strings.Contains(pins[0].Diff, "and more") {
			t.Fatalf("got %+v", pins)
		}
		// A token holds a digest, which must go on matching.
		same(t, "digest", pins[0].Digest, "sha256:bccbccc451e97c78f847a1fa25d4bdb425c57993d62a094776afcf11a466232f")
		check(t, mcptool.AcceptPin(f.path("state/pins"), pins[0]))
		if accepted := must(mcptool.ReadPins(f.path("state/pins"))); len(accepted) != 1 || accepted[0].Digest != pins[0].Offered {
			t.Errorf("got %+v", accepted)
		}
	})
}

// A database that has had a migration never has it again, so only a new one can change the schema.
func TestTheFirstMigrationIsUnchanged(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		same(t, "the migration", strings.Fields(string(must(os.ReadFile(firstMigration)))), strings.Fields(string(f.read("schema.sql"))))
	})
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
