package compat

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

const (
	segment      = "state/log/0000000000000000.jsonl"
	longLog      = "long"
	longLogCalls = 290

	century = 100 * 365 * 24 * time.Hour
)

func (f fixture) trust() audit.Config {
	return audit.Config{
		Key: must(provenance.PublicKey(f.path("state/keys"))), Checkpoint: string(f.read("checkpoint")),
		Anchors: must(delegation.ParseAnchors(f.read("trust.json"))), Approvers: []delegation.PublicKey{f.key("state/keys/approver").Public()},
	}
}

func TestEveryRecordIsReadWhole(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		var stored, read []any
		for line := range bytes.Lines(f.read(segment)) {
			if bytes.HasPrefix(line, []byte(`{"v":`)) && !bytes.HasSuffix(line, []byte("#torn\n")) {
				stored = append(stored, decode[any](line))
			}
		}
		for r, err := range provenance.Read(t.Context(), f.path("state/log"), provenance.Filter{}) {
			check(t, err)
			r.State = ""
			read = append(read, decode[any](must(r.MarshalJSON())))
		}
		same(t, "records", read, stored)
	})
}

func TestTheLogReplaysAndGrows(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		tally := func() string {
			r := must(audit.Verify(t.Context(), f.path("state/log"), f.trust()))
			return fmt.Sprintf("%d unsealed, %d recovered, %d torn; %d verified, %d partial", r.Unsealed, r.Recovered, r.Torn, r.Replay.Verified, r.Replay.Partial)
		}
		same(t, "as stored", tally(), "1 unsealed, 1 recovered, 1 torn; 10 verified, 2 partial")
		check(t, audit.WriteReport(t.Context(), io.Discard, f.path("state/log"), f.trust(), audit.View{}))

		host := must(writlet.Config{Home: f.path("state"), Workspace: f.path("project")}.OpenWith(capability.Tool("search", nil)))
		var digest string
		host.Log().Observe(func(r provenance.Record) { digest += r.Withheld["subject"].Digest })
		must(tool(host, "search", tools.Sensitive("subject")).Call(host.Context(t.Context()), []byte(email)))
		check(t, host.Close())
		same(t, "after a call", tally(), "0 unsealed, 2 recovered, 1 torn; 10 verified, 3 partial")
		if digest == "" || bytes.Count(f.read(segment), []byte(digest)) < 2 {
			t.Errorf("a sensitive value is logged as %q, and not as it was before", digest)
		}
	})
}

func TestTheProofProves(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		r := must(provenance.CheckProof(f.read("record.proof"), f.trust().Key))
		same(t, "the call", r.Tool+string(r.Args)+r.Token, search.Tool+string(search.Args)+f.chain("worker").ID())
		same(t, "a new proof", string(must(provenance.Prove(t.Context(), f.path("state/log"), f.trust().Key, r.ID))), string(f.read("record.proof")))
	})
}

func TestALogOfTwoSegments(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	eachVersion(t, func(t *testing.T, version string) {
		dir := restore(t, version, longLog, testenv.Dir(t)).path(longLog + "/log")
		log := must(provenance.Open(dir, provenance.Config{KeyDir: filepath.Join(dir, "../keys")}))
		must(log.Commit(provenance.Record{Kind: provenance.KindCall, Tool: fmt.Sprint(longLogCalls)}))
		check(t, log.Close())
		calls, link := 0, ""
		must(provenance.Verify(t.Context(), dir, provenance.VerifyConfig{Key: log.PublicKey(), Each: func(r provenance.Record) error {
			if r.Link != nil {
				link = r.Link.JWS
			} else if r.Tool == fmt.Sprint(calls) && r.State == provenance.Sealed {
				calls++
			}
			return nil
		}}))
		same(t, "segments and calls", []int{len(must(filepath.Glob(dir + "/*.jsonl"))), calls}, []int{2, longLogCalls + 1})
		same(t, "the link in pieces is whole", link == strings.Repeat("j", 64<<10), true)
	})
}
