package compat

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/made"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

var generateUsed = flag.String("generate-used", "", "write a new fixture of a service long in use, with this name")

var usedPolicy = strings.Replace(servicePolicy, "files: {write: /srv/project/}", `files: {write: .}
exec: {programs: any, toolchains: [], sockets: [/run/db.sock], publish: [5173]}`, 1)

type sinkFunc func(provenance.Batch) error

func (f sinkFunc) Store(_ context.Context, b provenance.Batch) error { return f(b) }

// offer returns the first batch that the log has for a sink, and refuses it.
func (f fixture) offer(t *testing.T) []byte {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lines []byte
	log := must(provenance.Open(f.path("state/log"), provenance.Config{KeyDir: f.path("state/keys")}))
	stop := must(log.Ship(sinkFunc(func(b provenance.Batch) error {
		lines = b.Lines
		cancel()
		return errors.New("not now")
	}), nil))
	check(t, log.Close())
	_ = stop(ctx) // it fails if there is a batch
	return lines
}

func (f fixture) serviceWith(t *testing.T, c writlet.Config) service {
	c.Home, c.Workspace = f.path("state"), project
	if c.Policy == "" {
		c.Token, c.Key = f.path("user.token"), f.path("user.jwk")
	}
	return service{open(t, c), t}
}

func (f fixture) replay(t *testing.T, archive string) (*audit.Result, error) {
	state := home.Dir(f.path("state"))
	c := audit.Config{Key: must(provenance.PublicKey(state.Keys())), Anchors: must(state.Issuers()), Archive: archive}
	for _, approver := range must(state.Approvers()) {
		c.Approvers = append(c.Approvers, approver.Key)
	}
	return audit.Verify(t.Context(), state.Log(), c)
}

func TestGenerateUsed(t *testing.T) {
	if *generateUsed == "" {
		t.Skip("it runs only with -generate-used")
	}
	if _, err := os.Lstat("testdata/used/" + *generateUsed); err == nil {
		t.Fatal("a fixture is never changed")
	}
	if !inScratchHome(t, "-generate-used="+*generateUsed) {
		return
	}
	f, holder := fixture(userHome), delegation.GenerateKey()
	testenv.Write(t, userHome, map[string]string{"policy.yaml": usedPolicy, "project/old": "text\n"})
	check(t, unix.Setxattr(f.path("project/old"), "user.colour", []byte("blue"), 0))
	p := must(policy.Load(f.path("policy.yaml")))
	chain := must(delegation.Issue(must(home.Dir(f.path("state")).Issuer()), holder.Public(), delegation.Terms{
		Scope: must(p.Resolve(project)), Limits: p.Request().Limits,
		Identity: capability.Identity{Subject: "user-17", Claims: map[string]string{"tenant": "acme"}},
	}))
	testenv.Write(t, userHome, map[string]string{"user.token": chain.String(), "user.jwk": string(must(holder.JWK()))})

	s := f.serviceWith(t, writlet.Config{Staged: true, Sink: sinkFunc(func(provenance.Batch) error { return nil })})
	ctx := s.Context(t.Context())
	check(t, s.Files().Rename(ctx, "old", "new"))
	s.gets("", "inbox", "{}")
	check(t, s.ClearLabel(ctx, "untrusted"))
	s.gets("", "inbox", "{}")
	check(t, s.Answer(ctx, s.gets(capability.CodePending, "refund", refundOf("95")), true, "desk"))
	s.gets("", "refund", refundOf("95"))
	check(t, s.Close())
	f.archive(t, 1<<20)
	check(t, os.Rename(must(filepath.Glob(f.path("archive/*.gz")))[0], f.path("archive/stored")))

	refund := func() {
		s = f.serviceWith(t, writlet.Config{})
		s.gets("", "refund", refundOf("1"))
		check(t, s.Close())
	}
	refund()
	testenv.Write(t, userHome, map[string]string{"offered.jsonl": string(f.offer(t))})
	refund()
	testenv.Write(t, userHome, map[string]string{"made": time.Now().UTC().Add(time.Second).Format(time.RFC3339)})
	keep(t, f, "used/"+*generateUsed)
}

// eachUsed runs test on each fixture of a service long in use, at the path where it was made.
func eachUsed(t *testing.T, test func(*testing.T, fixture)) {
	for _, entry := range must(os.ReadDir("testdata/used")) {
		t.Run(entry.Name(), func(t *testing.T) {
			if inScratchHome(t) {
				f := restore(t, "used/"+entry.Name(), "", userHome)
				check(t, os.Rename(f.path("archive/stored"), f.path("archive/0000000000000000.jsonl.gz")))
				f.after(t, time.Minute, test)
			}
		})
	}
}

func TestALaterPolicyAndItsTokenGrantTheSame(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		claims := map[string]string{"tenant": "acme"}
		byPolicy := writlet.Config{Policy: f.path("policy.yaml"), Subject: "u", Claims: claims}
		for _, c := range []writlet.Config{{}, byPolicy} {
			c.Store = new(delegation.MemoryStore)
			s := f.serviceWith(t, c)
			ctx := s.Context(t.Context())
			check(t, s.Check(ctx, "socket", []byte(`{"path":"/run/db.sock"}`)))
			says(t, s.Check(ctx, "socket", []byte(`{"path":"/run/other.sock"}`)), "denied")
			check(t, s.Check(ctx, "publish", []byte(`{"port":"5173"}`)))
			says(t, s.Check(ctx, "publish", []byte(`{"port":"5174"}`)), "denied")
			s.gets("", "inbox", "{}")
			s.gets(capability.CodeLabelled, "inbox", "{}")
			s.gets("", "mail", `{"to":["ops@example.com"],"body":"https://docs.example.com/a"}`)
			s.gets(capability.CodeArgument, "mail", `{"to":["ops@example.org"],"body":""}`)
			s.gets(capability.CodePending, "refund", refundOf("11"))
			s.gets(capability.CodeExhausted, "refund", refundOf("101"))
			check(t, s.Close())
		}
	})
}

func TestALabelHoldsAfterItWasClearedOnce(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		s := f.serviceWith(t, writlet.Config{})
		s.gets(capability.CodeLabelled, "inbox", "{}")
		check(t, s.ClearLabel(s.Context(t.Context()), "untrusted"))
		s.gets("", "inbox", "{}")
	})
}

func TestAStageKeepsItsStoreAndAttributes(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		apply := func(store delegation.Store) error {
			s := f.serviceWith(t, writlet.Config{Store: store})
			defer func() { check(t, s.Close()) }()
			return must(s.Stages().Get("")).Apply(t.Context(), nil)
		}
		says(t, apply(must(delegation.OpenFolderStore(f.path("other")))), "another store")
		says(t, apply(nil), "untrusted")
		s := f.serviceWith(t, writlet.Config{})
		check(t, errors.Join(s.ClearLabel(s.Context(t.Context()), "untrusted"), s.Close()))
		check(t, apply(nil))
		colour := make([]byte, 4)
		must(unix.Getxattr(f.path("project/new"), "user.colour", colour))
		same(t, "the moved file", string(f.read("project/new"))+string(colour), "text\nblue")
	})
}

func TestASinkIsOfferedTheSameBatchAgain(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		same(t, "the batch", string(f.offer(t)), string(f.read("offered.jsonl")))
	})
}

// Under a store that has lost them, calls go past a total and a label of which only "start" knows.
func TestAReplayTakesUpTotalsAndLabelsFromBeforeAnArchive(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		same(t, "the whole history", must(f.replay(t, f.path("archive"))).Replay.Verified, 6)
		same(t, "what remains", must(f.replay(t, "")).Replay.Verified, 3)
		s := f.serviceWith(t, writlet.Config{Store: new(delegation.MemoryStore)})
		s.gets("", "refund", refundOf("4"))
		s.gets("", "inbox", "{}")
		check(t, s.Close())
		result, _ := f.replay(t, "")
		same(t, "the calls that fail", result.Replay.Failed, 2)
	})
}

func TestTheLogVerifiesOnceItsIssuerAndApproverAreReplaced(t *testing.T) {
	eachUsed(t, func(t *testing.T, f fixture) {
		for _, role := range []string{"issuer", "approver"} {
			check(t, os.WriteFile(f.path("state/keys/"+role+".jwk"), must(delegation.GenerateKey().JWK()), 0o600))
		}
		must(f.replay(t, f.path("archive")))
	})
}

// A note is named for an inode, which no copy keeps, so this spells out how one is stored.
func TestANoteOfWhatACommandMadeIsFound(t *testing.T) {
	f := fixture(testenv.Dir(t))
	testenv.Write(t, string(f), map[string]string{"folder/.env": ""})
	notes := must(made.Open(f.path("notes")))
	digest := strings.TrimPrefix(provenance.Digest(nil), "sha256:")
	for name, suffix := range map[string]string{"folder": "", "folder/.env": "-" + digest} {
		var st unix.Statx_t
		check(t, unix.Statx(unix.AT_FDCWD, f.path(name), 0, unix.STATX_INO|unix.STATX_BTIME, &st))
		note := fmt.Sprintf("notes/%d-%d.%d%s", st.Ino, st.Btime.Sec, st.Btime.Nsec, suffix)
		check(t, os.WriteFile(f.path(note), nil, 0o600))
		same(t, name, notes.Has(f.path(name), nil), st.Mask&unix.STATX_BTIME != 0)
	}
}
