package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func (w *world) to() string { return filepath.Join(w.State, "archive") }

// archive moves all that has been written.
func (w *world) archive() {
	w.t.Helper()
	c := provenance.ArchiveConfig{Before: time.Now().Add(time.Microsecond), To: w.to()}
	moved, err := Archive(context.Background(), w.Log, c)
	if w.must(err); moved.Records == 0 {
		w.t.Fatal("nothing was archived")
	}
}

// wantReplay checks that the log alone and the whole history fail the same calls, for these reasons.
func (w *world) wantReplay(verified int64, reasons ...string) {
	w.t.Helper()
	alone, _ := w.verify()
	c := w.config()
	c.Archive = w.to()
	whole, err := Verify(context.Background(), w.LogDir(), c)
	if alone == nil || whole == nil {
		w.t.Fatal(err)
		return
	}
	if alone.From == 0 || whole.From != 0 || alone.Replay.Verified != verified || alone.Replay.Partial != 0 {
		w.t.Errorf("alone: %q", alone.Summary())
	}
	for _, result := range []*Result{alone, whole} {
		if len(result.Replay.Failures) != len(reasons) {
			w.t.Fatalf("want %q, got %q", reasons, result.Summary())
		}
		for i, why := range reasons {
			if !strings.Contains(result.Replay.Failures[i].Reason, why) {
				w.t.Errorf("want %q, got %v", why, result.Replay.Failures[i])
			}
		}
	}
}

func (w *world) forgeMail(token string) {
	w.forge(provenance.Record{Token: token, Tool: "mail", Args: []byte(toOps)})
}

func twoMails() capability.Request {
	quota := capability.Quota{Tool: "mail", Max: 2, Per: time.Hour}
	return capability.Request{Limits: capability.Limits{Quotas: []capability.Quota{quota}}}
}

func TestWhatRemainsReplaysAlone(t *testing.T) {
	inbox := capability.Source{Tools: []string{"inbox"}}
	secret := capability.Flow(capability.Label{Name: "secret", From: inbox, Deny: true})
	labelled := func(w *world) context.Context { return w.Context(mail(), capability.Tool("inbox", nil), secret) }
	// Twice, so that what was carried is carried on.
	archive := func(w *world) {
		time.Sleep(2 * grace)
		w.archive()
		w.archive()
	}
	for name, test := range map[string]func(*world){
		"a live writer's links": func(w *world) {
			ctx, done := w.delegate(w.Context(mail()), "part", mail())
			defer done()
			w.must(w.call(ctx, "mail", toOps))
			archive(w)
			w.forgeMail(idOf(ctx)) // as one does that has not seen the new segment
			w.must(w.call(ctx, "mail", toOps))
			w.wantReplay(2)
		},
		"a revocation": func(w *world) {
			ctx := w.Context(mail())
			w.must(w.call(ctx, "mail", toOps))
			w.forge(provenance.Record{Kind: provenance.KindNote, Tool: noteRevoked, Reason: idOf(ctx)})
			archive(w)
			w.forgeMail(idOf(ctx))
			w.wantReplay(0, "revoked")
		},
		"a key's revocation": func(w *world) {
			w.forge(provenance.Record{Kind: provenance.KindNote, Tool: noteRevoked, Reason: w.Issuer.Public().ID()})
			time.Sleep(2 * stagesKept)
			archive(w)
			w.must(w.call(w.Context(mail()), "mail", toOps))
			w.wantReplay(0, "revoked")
		},
		"the end of a parent": func(w *world) {
			parent, done := w.delegate(w.Context(mail()), "parent", mail())
			child, end := w.delegate(parent, "child", mail())
			defer end()
			w.forge(provenance.Record{Kind: provenance.KindNote, Tool: noteEnded, Token: idOf(parent)})
			defer done()
			archive(w)
			w.forgeMail(idOf(child))
			w.wantReplay(0, "ended")
		},
		"a label": func(w *world) {
			ctx := labelled(w)
			w.must(w.call(ctx, "inbox", "{}"))
			archive(w)
			w.denied(w.call(ctx, "mail", toOps))
			w.forgeMail(idOf(ctx))
			w.wantReplay(0, `the label "secret"`)
		},
		"a reader": func(w *world) {
			ctx := labelled(w)
			reader, done := w.delegate(ctx, "read", capability.Tool("inbox", nil))
			defer done()
			w.forge(provenance.Record{Kind: provenance.KindNote, Tool: flow.NoteReader, Token: idOf(reader)})
			archive(w)
			w.forge(provenance.Record{Token: idOf(reader), Tool: "inbox", Args: []byte("{}")})
			time.Sleep(2 * grace)
			w.must(w.call(ctx, "mail", toOps))
			w.wantReplay(2)
		},
		"a rate, and a refund across the cut": func(w *world) {
			ctx := w.Context(mail(), twoMails())
			w.must(w.call(ctx, "mail", toOps))
			intent := w.forge(provenance.Record{Token: idOf(ctx), Tool: "mail", Args: []byte(toOps)})
			archive(w)
			refund := &provenance.Outcome{Refunded: true}
			w.forge(provenance.Record{Kind: provenance.KindResult, Cause: intent, Token: idOf(ctx), Outcome: refund})
			w.forgeMail(idOf(ctx))
			w.forgeMail(idOf(ctx))
			w.wantReplay(2, "past the limit")
		},
		"an approval": func(w *world) {
			ctx := w.Context(mail(), asking("mail"))
			stop := w.Log.Observe(func(r provenance.Record) {
				if r.Tool == noteApproval {
					w.archive()
					w.archive()
				}
			})
			w.must(w.call(ctx, "mail", toOps))
			stop()
			w.forgeMail(idOf(ctx))
			w.wantReplay(1, "needed approval")
		},
		"a result that outlasts its token": func(w *world) {
			ctx := w.Context(mail())
			w.must(w.Guard.Note(ctx, "began", ""))
			intent := w.forge(provenance.Record{Token: idOf(ctx), Tool: "mail", Args: []byte(toOps)})
			time.Sleep(stagesKept)
			archive(w)
			w.forge(provenance.Record{Kind: provenance.KindResult, Cause: intent, Token: idOf(ctx), Tool: "mail"})
			w.wantReplay(1)
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newWorld(t)) }) })
	}
}

func TestWhatIsCarriedDoesNotGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		label := capability.Flow(capability.Label{Name: "l", From: capability.Source{Tools: []string{"mail"}}})
		var sizes []int64
		for range 4 {
			for range 5 {
				ctx, done := w.delegate(w.Context(mail(), twoMails(), label), "part", mail())
				w.must(w.call(ctx, "mail", toOps))
				done()
			}
			time.Sleep(48 * time.Hour)
			w.forge(provenance.Record{Kind: provenance.KindNote})
			w.archive()
			info, err := os.Stat(filepath.Join(w.LogDir(), "start"))
			w.must(err)
			sizes = append(sizes, info.Size())
		}
		for _, size := range sizes {
			if size > 1<<10 { // less than one link
				t.Fatalf("carried %d bytes", sizes)
			}
		}
		w.wantReplay(0)
	})
}

func TestAnEndedLinkLingers(t *testing.T) {
	for wait, want := range map[time.Duration]int{linger: 2, linger + time.Microsecond: 1} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			_, done := w.delegate(w.Context(mail()), "part", mail())
			done()
			time.Sleep(wait)
			w.archive()
			if got := len(w.Records(provenance.Filter{})) - 1; got != want {
				t.Errorf("%v after its end, %d links are carried", wait, got)
			}
		})
	}
}

func TestAnIssuedTokenIsCarriedOnlyUntilItIsDone(t *testing.T) {
	for isDone, want := range map[bool]int{false: 1, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			terms := delegation.Terms{Scope: tools.GrantFrom(w.Context(mail())).Scope(), TTL: time.Hour}
			ctx, done, err := w.Guard.Issue(t.Context(), w.Issuer, terms, "")
			w.must(err)
			defer done()
			w.must(w.call(ctx, "mail", toOps))
			if isDone {
				done()
			}
			time.Sleep(2 * linger)
			w.archive()
			if got := len(w.Records(provenance.Filter{})) - 1; got != want {
				t.Errorf("done is %v, and %d links are carried", isDone, got)
			}
		})
	}
}

func TestLaterCallsAreCheckedAndReportedPastDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		ctx := w.Context(capability.Write("."), mail(), twoMails())
		w.must(w.read(ctx, "README.md"))
		time.Sleep(time.Minute)
		w.must(w.call(ctx, "mail", toOps))
		time.Sleep(time.Minute)
		c := w.config()
		c.Since = time.Now()
		w.must(w.write(ctx, "a/later.go"))
		w.must(w.call(ctx, "mail", toOps))
		w.forgeMail(idOf(ctx))
		w.damage("README.md", "README.me")

		result, err := Verify(t.Context(), w.LogDir(), c)
		if !errors.Is(err, ErrOverreach) || result.From == 0 ||
			result.Replay.Verified != 2 || result.Replay.Failed != 1 {
			t.Fatalf("%+v, %v", result, err)
		}
		page, _ := w.report(View{})
		wantAll(t, page, "The log is damaged", "a/later.go")

		log, err := provenance.Open(w.LogDir(), provenance.Config{KeyDir: filepath.Join(w.State, "keys")})
		w.must(err)
		_, err = Archive(t.Context(), log, provenance.ArchiveConfig{Before: c.Since, To: w.to(), Unverified: true})
		w.must(errors.Join(err, log.Close()))
		if alone, err := w.verify(); alone == nil || alone.Replay.Verified != 2 || alone.Replay.Failed != 1 {
			t.Errorf("once the damage is archived: %+v, %v", alone, err)
		}
		c = w.config()
		c.Archive = w.to()
		if _, err = Verify(t.Context(), w.LogDir(), c); err == nil || !strings.Contains(err.Error(), ".jsonl.gz:") {
			t.Errorf("the whole history gave %v", err)
		}
	})
}

func TestALaterCopyStandsInForADamagedLink(t *testing.T) {
	w := newWorld(t)
	ctx := w.Context(mail())
	w.must(w.call(ctx, "mail", toOps))
	sound := w.Records(provenance.Filter{})[0].Link
	damaged := *sound
	damaged.JWS = strings.Replace(sound.JWS, ".e", ".f", 1)
	known := newChains()
	defer known.close()
	for i, l := range []*provenance.Link{&damaged, sound, &damaged} {
		known.add(l)
		if err := known.get(idOf(ctx)).err; (err == nil) != (i > 0) {
			t.Errorf("after copy %d: %v", i, err)
		}
	}
}

func TestSharedCountsAreCarriedForAMonth(t *testing.T) {
	const bySubject = "tools: {mail: {args: any, max_calls: {max: 2, by: subject}}}"
	for past, want := range map[time.Duration]int{-time.Second: 1, 0: 0} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			ctx := w.issue(bySubject, "user-17", "acme")
			w.must(w.call(ctx, "mail", toOps))
			time.Sleep(time.Until(tools.GrantFrom(ctx).Links()[0].Expires) + sharedKept + linger + past)
			w.forge(provenance.Record{Kind: provenance.KindNote})
			w.archive()
			data, err := os.ReadFile(filepath.Join(w.LogDir(), "start"))
			if w.must(err); strings.Count(string(data), `"sum":`) != want {
				t.Errorf("%v past the limit: %s", past, data)
			}
		})
	}
}

func TestTheClockStepsBack(t *testing.T) {
	w := newWorld(t)
	w.must(w.call(w.Context(mail()), "mail", toOps))
	for _, isWitnessed := range []bool{true, false} {
		known := newChains()
		defer known.close()
		p, err := newReplayer(t.Context(), w.config(), known)
		w.must(err)
		for _, r := range w.Records(provenance.Filter{}) {
			if r.Link != nil {
				known.add(r.Link)
			}
			if r.Link == nil || !isWitnessed {
				r.Time = r.Time.Add(-45 * time.Second)
			}
			p.follow(&r, true)
		}
		if (p.Verified == 1) != isWitnessed {
			t.Errorf("with a record from before the step: %v; got %+v", isWitnessed, p.Replay)
		}
	}
}

// FuzzState checks that whatever is taken up can be saved and taken up again.
func FuzzState(f *testing.F) {
	const key = `"key":"AAAAAAAAAAAAAAAAAAAAAA=="`
	f.Add([]byte(`{"version":2}`))
	f.Add([]byte(`{"version":1,"links":[{` + key + `,"reader":true}],"revoked":[{` + key + `,"at":1}],` +
		`"labels":[{"key":"a"}],"totals":[{"name":"t","sum":2,"charges":[{"amount":2}]}],` +
		`"open":[{` + key + `,"charges":[{"total":"t","amount":2}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := newCarrier()
		if c.restoreAll(&provenance.Record{Args: data}) != nil {
			return
		}
		saved, err := c.save(nil)
		again := newCarrier()
		if err = errors.Join(err, again.restoreAll(&saved)); err != nil || len(again.intents) != len(c.intents) {
			t.Fatalf("%s: %v", saved.Args, err)
		}
	})
}

func TestArchiveBesideAGuard(t *testing.T) {
	const tasks = 60
	w := newWorld(t)
	other, err := provenance.Open(w.LogDir(), provenance.Config{KeyDir: filepath.Join(w.State, "keys")})
	w.must(err)
	root := w.Context(mail(), asking("mail"))
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < tasks && err == nil; i++ {
			var ctx context.Context
			var end func()
			if ctx, end, err = w.Guard.Delegate(root, "part", mail()); err == nil {
				err = w.call(ctx, "mail", toOps)
				end()
			}
		}
		done <- err
	}()
	for len(done) == 0 {
		_, err := Archive(t.Context(), other, provenance.ArchiveConfig{Before: time.Now(), To: w.to()})
		w.must(err)
		result, err := Verify(t.Context(), w.LogDir(), w.config())
		if w.must(err); result.Replay.Partial > 0 {
			t.Fatalf("%q", result.Summary())
		}
	}
	w.must(errors.Join(<-done, other.Close(), w.Log.Close()))
	c := w.config()
	c.Archive = w.to()
	if result, err := Verify(t.Context(), w.LogDir(), c); err != nil || result.Replay.Verified != tasks {
		t.Errorf("%+v, %v", result, err)
	}
}
