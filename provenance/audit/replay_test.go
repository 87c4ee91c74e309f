package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// remote calls mail with a proof, and returns the record of its intent.
func (w *world) remote(ctx context.Context, args string, options ...tools.Option) provenance.Record {
	w.t.Helper()
	presentation, err := tools.GrantFrom(ctx).Prove(ctx, delegation.Invocation{Tool: "mail", Args: []byte(args)})
	w.must(err)
	_, err = w.tool("mail", options...).CallWithProof(context.Background(), presentation, "", []byte(args))
	w.must(err)
	records := w.Records(provenance.Filter{Tool: "mail"})
	intent := records[len(records)-2]
	intent.ID = ""
	return intent
}

func (w *world) logChain(chain delegation.Chain) {
	links, err := chain.UntrustedLinks()
	w.must(err)
	parent := ""
	for _, l := range links {
		w.must(w.Log.AppendLink(provenance.Link{ID: l.ID, Parent: parent, JWS: l.JWS}))
		parent = l.ID
	}
}

func (w *world) writes(name string) []provenance.Effect {
	return []provenance.Effect{{Name: "fs.write", Target: w.path(name)}}
}

// traced logs the intent of a command, and returns a result with one more effect.
// Its token reads the workspace, and has that and /opt/kit as toolchains.
func (w *world) traced(used provenance.Effect) provenance.Record {
	work := w.path("") + "/"
	read, err := capability.NewPathSet([]string{work}, capability.Exception{Base: w.path(""), Pattern: ".env"})
	w.must(err)
	kit, err := capability.NewPathSet([]string{work, "/opt/kit/"})
	w.must(err)
	scope, err := capability.Effects{Read: read, AnyProgram: true, ToolchainPaths: kit}.Scope(nil)
	w.must(err)
	chain, err := delegation.Issue(w.Issuer, delegation.GenerateKey().Public(), delegation.Terms{Scope: scope})
	w.must(err)
	w.logChain(chain)
	effects := []provenance.Effect{{Name: "exec", Target: "/opt/kit/cc"}}
	intent := w.forge(provenance.Record{Token: chain.ID(), Tool: "exec", Effects: effects})
	return provenance.Record{
		Kind: provenance.KindResult, Cause: intent, Token: chain.ID(), Tool: "exec", Effects: append(effects, used),
	}
}

func TestHonestCallsPass(t *testing.T) {
	partial := func(g gap) Replay { return Replay{Partial: 1, Gaps: map[string]int64{string(g): 1}} }
	for name, c := range map[string]struct {
		act  func(*world)
		want Replay
	}{
		"files": {func(w *world) {
			ctx, done := w.delegate(w.Context(capability.Write(".")),
				"task", capability.Read("."), capability.Write("a", "out/deep/"))
			defer done()
			w.must(w.read(ctx, "README.md"))
			w.must(w.write(ctx, "a/new/\xff.go"))
			w.must(w.write(ctx, "out/deep/x"))
			w.must(w.files.Rename(ctx, "a/new", "a/old"))
			w.must(w.files.RemoveAll(ctx, "a/old"))
			w.denied(w.write(ctx, "b/b.go"))
		}, Replay{Verified: 5}},
		"a secret bound to a port and a path": {func(w *world) {
			url := w.server().URL + "/v1/"
			ctx := w.Context(capability.Net(url), capability.Request{Secrets: map[string][]string{"API_TOKEN": {url}}})
			w.must(w.get(ctx, url+"a%20b?q=1", secret.StandIn("API_TOKEN")))
			if intent := w.Records(provenance.Filter{Tool: "net"})[0]; len(intent.Effects) != 2 {
				w.t.Fatalf("the secret was not used: %v", intent.Effects)
			}
		}, Replay{Verified: 1}},
		"an approved request, to a port": {func(w *world) {
			url := w.server().URL + "/v1/"
			w.must(w.get(w.Context(capability.Net(url), asking(string(capability.EffectNet))), url, ""))
		}, Replay{Verified: 1}},
		"a long URL, on a port": {func(w *world) {
			url := w.server().URL + "/v1/"
			w.must(w.get(w.Context(capability.Net(url)), url+strings.Repeat("%20x", 2000), ""))
		}, partial(gapCut)},
		"a proof": {func(w *world) {
			w.remote(w.Context(mail()), "{\"to\": \"ops@example.com\", \"body\": "+
				"\"\u202e\"}")
		}, Replay{Verified: 1}},
		"an approval": {func(w *world) { w.must(w.call(w.Context(mail(), asking("mail")), "mail", toOps)) },
			Replay{Verified: 1}},
		"a proof, approved minutes later": {func(w *world) {
			ctx := w.Context(mail(), asking("mail"))
			presentation, err := tools.GrantFrom(ctx).Prove(ctx,
				delegation.Invocation{Tool: "mail", Args: []byte(toOps)})
			w.must(err)
			slow := tools.NewApprover(w.approver, func(context.Context, tools.Question) (bool, error) {
				time.Sleep(3 * time.Minute)
				return true, nil
			})
			_, err = w.tool("mail").CallWithProof(tools.WithApprover(ctx, slow), presentation, "", []byte(toOps))
			w.must(err)
		}, Replay{Verified: 1}},
		"a token passed on by a task that has ended": {func(w *world) {
			ctx, done := w.delegate(w.Context(mail()), "task", mail())
			key, grant := delegation.GenerateKey(), tools.GrantFrom(ctx)
			chain, err := grant.Attenuate(ctx, key.Public(), delegation.Terms{Scope: grant.Scope()})
			w.must(err)
			done()
			time.Sleep(time.Minute)
			ctx, _, err = w.Guard.Hold(context.Background(), chain, key)
			w.must(err)
			w.must(w.call(ctx, "mail", toOps))
		}, Replay{Verified: 1}},
		"a digested argument": {func(w *world) {
			w.must(w.call(w.Context(mail()), "mail", toOps, tools.Sensitive("to")))
		}, partial(gapArguments)},
		"a digested proof": {func(w *world) { w.remote(w.Context(mail()), toOps, tools.Bulky("to")) },
			partial(gapArguments)},
		"an approval of a file's state": {func(w *world) {
			w.must(w.write(w.Context(capability.Write("."), asking(string(capability.EffectWrite))), "a/a.go"))
		}, partial(gapSubject)},
		"an unknown approver": {func(w *world) {
			w.must(w.call(w.Context(mail(), asking("mail")), "mail", toOps))
			w.approver = delegation.GenerateKey()
		}, partial(gapApprover)},
		"another's label": {func(w *world) {
			effect := tools.Effect{Effect: capability.Effect{Kind: capability.EffectRead, Target: w.path("README.md")}}
			op, err := w.Guard.Begin(w.Context(capability.Read(".")),
				tools.Action{Label: "index", Effects: []tools.Effect{effect}})
			w.must(err)
			w.must(op.End(tools.Result{}))
		}, partial(gapName)},
		"a traced command that read its toolchain": {func(w *world) {
			w.forge(w.traced(provenance.Effect{Name: "fs.read", Target: "/opt/kit/lib"}))
		}, Replay{Verified: 1}},
		"a call that raced its end": {func(w *world) {
			ctx, done := w.delegate(w.Context(mail()), "task", mail())
			done()
			w.forge(provenance.Record{Token: idOf(ctx), Tool: "mail", Args: []byte(toOps)})
		}, partial(gapLate)},
	} {
		test := func(t *testing.T) {
			w := newWorld(t)
			c.act(w)
			result, err := w.verify()
			w.must(err)
			if diff := cmp.Diff(c.want, *result.Replay, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		}
		if strings.Contains(name, "port") { // a server needs the real clock
			t.Run(name, test)
		} else {
			t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
		}
	}
}

// Each case returns a record that the holder of the log's key adds, given a task
// that may write the folder a, and mail ops.
var forgeries = map[string]struct {
	forge func(*world, context.Context, func()) provenance.Record
	want  string
}{
	"a path that only the parent has": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{
			Token: idOf(ctx), Tool: "fs.write", Effects: append(w.writes("a/a.go"), w.writes("b/b.go")...),
		}
	}, "b/b.go"},
	"a protected path": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		read := []provenance.Effect{{Name: "fs.read", Target: w.path("a/.env")}}
		return provenance.Record{Kind: provenance.KindCall, Token: idOf(ctx), Tool: "fs.read", Effects: read}
	}, "default protection"},
	"a host": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{
			Token: idOf(ctx), Tool: "net", Effects: []provenance.Effect{{Name: "net", Target: "https://example.com/"}},
		}
	}, "no net grant"},
	"a host, in a URL too long to log": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		long := []provenance.Effect{{Name: "net", Target: "https://example.com/" + strings.Repeat("x", 5000)}}
		return provenance.Record{Token: idOf(ctx), Tool: "net", Effects: long}
	}, "no net grant"},
	"a name too long to log": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{Token: idOf(ctx), Tool: strings.Repeat("x", 300)}
	}, "no such tool"},
	"an unknown effect": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{
			Token: idOf(ctx), Tool: "fs.mount", Effects: []provenance.Effect{{Name: "fs.mount", Target: "/"}},
		}
	}, "not a known effect"},
	"a tool": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{Token: idOf(ctx), Tool: "pay"}
	}, "pay"},
	"a parent's tool, with an effect for cover": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{Token: idOf(ctx), Tool: "deploy", Effects: w.writes("a/a.go")}
	}, "deploy"},
	"an argument": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{Token: idOf(ctx), Tool: "mail", Args: []byte(`{"to":"all@example.com"}`)}
	}, `argument "to"`},
	"an argument beside a digested one": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{
			Token: idOf(ctx), Tool: "mail", Args: []byte(`{"to":"all@example.com","body":"x"}`),
			Bulky: []string{"body"},
		}
	}, `argument "to"`},
	"a digested argument that is not allowed": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{
			Token: idOf(ctx), Tool: "mail", Args: []byte(`{"to":"ops@example.com","cc":"x"}`), Bulky: []string{"cc"},
		}
	}, `no argument "cc"`},
	"a tool, with all arguments digested": {func(_ *world, ctx context.Context, _ func()) provenance.Record {
		return provenance.Record{Token: idOf(ctx), Tool: "pay", Args: []byte("{")}
	}, "pay"},
	"a result that did more than its intent": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		intent := w.forge(provenance.Record{Token: idOf(ctx), Tool: "fs.write", Effects: w.writes("a/a.go")})
		return provenance.Record{
			Kind: provenance.KindResult, Cause: intent, Token: idOf(ctx), Tool: "fs.write", Effects: w.writes("b/b.go"),
		}
	}, "b/b.go"},
	"a command's read beside its toolchain": {func(w *world, _ context.Context, _ func()) provenance.Record {
		return w.traced(provenance.Effect{Name: "fs.read", Target: "/opt/other"})
	}, "/opt/other"},
	"a command's write to its toolchain": {func(w *world, _ context.Context, _ func()) provenance.Record {
		return w.traced(provenance.Effect{Name: "fs.write", Target: "/opt/kit/lib"})
	}, "/opt/kit/lib"},
	"a command's read of a denied path in its toolchain": {func(w *world, _ context.Context, _ func()) provenance.Record {
		return w.traced(provenance.Effect{Name: "fs.read", Target: w.path(".env")})
	}, ".env"},
	"a file tool's read of a toolchain": {func(w *world, _ context.Context, _ func()) provenance.Record {
		r := w.traced(provenance.Effect{Name: "fs.read", Target: "/opt/kit/lib"})
		r.Cause = w.forge(provenance.Record{
			Token: r.Token, Tool: "fs.read", Effects: []provenance.Effect{{Name: "fs.read", Target: w.path("a")}},
		})
		return r
	}, "/opt/kit/lib"},
	"a result under a wider token": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		intent := w.forge(provenance.Record{Token: idOf(ctx), Tool: "fs.write", Effects: w.writes("a/a.go")})
		return provenance.Record{
			Kind: provenance.KindResult, Cause: intent, Token: tools.GrantFrom(ctx).Links()[0].ID,
			Effects: w.writes("b/b.go"),
		}
	}, "not that of its intent"},
	"no token": {func(*world, context.Context, func()) provenance.Record {
		return provenance.Record{Tool: "mail", Args: []byte(toOps)}
	}, "does not hold its token"},
	"another issuer": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		return w.selfIssued(ctx, "")
	}, "not signed by a trusted issuer"},
	"another issuer, under the trusted one's name": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		return w.selfIssued(ctx, w.Issuer.Anchor().Issuer)
	}, "not signed by a trusted issuer"},
	"a wider link under a new id": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		w.must(w.Log.AppendLink(provenance.Link{ID: "made-up", JWS: tools.GrantFrom(ctx).Links()[0].JWS}))
		return provenance.Record{Token: "made-up", Tool: "deploy"}
	}, "another link under its id"},
	"a wider link under the task's id": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		w.must(w.Log.AppendLink(provenance.Link{ID: idOf(ctx), JWS: tools.GrantFrom(ctx).Links()[0].JWS}))
		return provenance.Record{Token: idOf(ctx), Tool: "deploy"}
	}, "deploy"},
	"a link spliced onto another root": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		root, key := w.Issue(mail())
		links, err := root.UntrustedLinks()
		w.must(err)
		chain, err := delegation.Attenuate(root, key, delegation.GenerateKey().Public(),
			delegation.Terms{Scope: links[0].Scope})
		w.must(err)
		_, jws, _ := strings.Cut(chain.String(), "~")
		w.must(w.Log.AppendLink(provenance.Link{ID: chain.ID(), Parent: idOf(ctx), JWS: jws}))
		return provenance.Record{Token: chain.ID(), Tool: "mail", Args: []byte(toOps)}
	}, "signature"},
	"after expiry":  {after(25*time.Hour, func(*world, context.Context, func()) {}), "expired"},
	"after the end": {after(time.Minute, func(_ *world, _ context.Context, done func()) { done() }), "ended"},
	"after a revocation": {revoking(func(_ *world, l []delegation.Link) string { return strings.ToUpper(l[0].ID) }),
		"revoked"},
	"a revoked holder": {revoking(func(_ *world, l []delegation.Link) string { return l[1].Holder.ID() }), "revoked"},
	"a revoked issuer": {revoking(func(w *world, _ []delegation.Link) string { return w.Issuer.Public().ID() }),
		"revoked"},
	"after the parent's end": {func(w *world, ctx context.Context, done func()) provenance.Record {
		child, _ := w.delegate(ctx, "below", mail())
		return after(time.Minute, func(*world, context.Context, func()) { done() })(w, child, nil)
	}, "ended"},
	"a proof used twice": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		return w.remote(ctx, toOps)
	}, "used before"},
	"a proof for other arguments": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		r := w.remote(ctx, toOps)
		r.Args = []byte(`{"to":"ops@example.com","body":"I resign"}`)
		return r
	}, "other arguments"},
	"a proof by another holder": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		r := w.remote(ctx, toOps)
		r.Token = tools.GrantFrom(ctx).Links()[0].ID
		return r
	}, "signature"},
	"a stale proof": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		defer time.Sleep(time.Minute)
		return w.remote(ctx, toOps)
	}, "within 30 seconds"},
	"no approval": {func(w *world, ctx context.Context, _ func()) provenance.Record {
		ctx, _ = w.delegate(ctx, "careful", capability.Write("a"), asking(string(capability.EffectWrite)))
		return provenance.Record{Token: idOf(ctx), Tool: "fs.write", Effects: w.writes("a/a.go")}
	}, "needed approval"},
	"an approval used twice": {reapproving(func(*provenance.Record) {}), "used before"},
	"an approval by another key": {reapproving(func(note *provenance.Record) {
		approval, _ := delegation.Approve(delegation.GenerateKey(), "subject")
		note.Proof = string(approval)
	}), "not signed by the approver"},
}

type forger = func(*world, context.Context, func()) provenance.Record

func after(wait time.Duration, stop func(*world, context.Context, func())) forger {
	return func(w *world, ctx context.Context, done func()) provenance.Record {
		stop(w, ctx, done)
		time.Sleep(wait)
		return provenance.Record{Token: idOf(ctx), Tool: "mail", Args: []byte(toOps)}
	}
}

func revoking(id func(*world, []delegation.Link) string) forger {
	return after(time.Minute, func(w *world, ctx context.Context, _ func()) {
		w.must(w.Guard.Note(context.Background(), noteRevoked, id(w, tools.GrantFrom(ctx).Links())))
	})
}

func reapproving(change func(note *provenance.Record)) forger {
	return func(w *world, ctx context.Context, _ func()) provenance.Record {
		ctx, _ = w.delegate(ctx, "careful", mail(), asking("mail"))
		w.must(w.call(ctx, "mail", toOps))
		note := w.Records(provenance.Filter{Tool: noteApproval})[0]
		note.ID, note.Cause = "", provenance.NewID()
		change(&note)
		w.forge(note)
		return provenance.Record{ID: note.Cause, Token: idOf(ctx), Tool: "mail", Args: []byte(toOps)}
	}
}

func (w *world) selfIssued(ctx context.Context, name string) provenance.Record {
	key := delegation.GenerateKey()
	chain, err := delegation.Issue(key, key.Public(),
		delegation.Terms{Scope: tools.GrantFrom(ctx).Scope(), Issuer: name})
	w.must(err)
	w.logChain(chain)
	return provenance.Record{Token: chain.ID(), Tool: "mail", Args: []byte(toOps)}
}

func TestForgeriesFail(t *testing.T) {
	for name, c := range forgeries {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				root := w.Context(capability.Write("."), mail(), capability.Tool("deploy", nil))
				ctx, done := w.delegate(root, "task", capability.Write("a"), mail())
				w.must(w.call(ctx, "mail", toOps))
				id := w.forge(c.forge(w, ctx, done))

				result, err := w.verify()
				if !errors.Is(err, ErrOverreach) {
					t.Fatalf("got %v and %+v, want ErrOverreach", err, result)
				}
				if p := result.Replay; p.Failed != 1 || p.Partial != 0 || p.Verified == 0 || p.Failures[0].ID != id {
					t.Errorf("got %+v, want only %s to fail", p, id)
				}
				wantAll(t, result.Replay.Failures[0].Reason, c.want)
				// The signatures alone do not show it.
				if result, err := Verify(t.Context(), w.LogDir(), Config{Key: w.Log.PublicKey()}); err != nil ||
					result.Replay != nil {
					t.Errorf("without replay: %+v, %v", result, err)
				}
			})
		})
	}
}

func TestAudience(t *testing.T) {
	w := newWorld(t)
	key, scope := delegation.GenerateKey(), tools.GrantFrom(w.Context(mail())).Scope()
	chain, err := delegation.Issue(w.Issuer, key.Public(),
		delegation.Terms{Scope: scope, Audience: []string{"one", "two"}})
	w.must(err)
	w.logChain(chain)
	for _, audience := range []string{"", "two", "three"} {
		presentation, err := delegation.Prove(chain, key,
			delegation.Invocation{Tool: "mail", Args: []byte(toOps), Audience: audience})
		w.must(err)
		_, proof, _ := strings.Cut(strings.TrimSuffix(string(presentation), `"}`), `"aat_pop":"`)
		w.forge(provenance.Record{Token: chain.ID(), Tool: "mail", Args: []byte(toOps), Proof: proof})
	}
	result, _ := w.verify()
	if p := result.Replay; p.Verified != 2 || p.Failed != 1 || !strings.Contains(p.Failures[0].Reason, "three") {
		t.Errorf("got %+v, want only the third to fail", p)
	}
}

func TestFailuresAreCountedPastThoseListed(t *testing.T) {
	w := newWorld(t)
	for range maxFailures + 7 {
		w.forge(provenance.Record{Tool: "pay\x1b[2J"})
	}
	result, _ := w.verify()
	wantAll(t, strings.Join(result.Summary(), "\n"), "FAILED", "107 failed", `pay\x1b[2J`, "and 7 more")
}

func TestOldLinksOutlastMemory(t *testing.T) {
	w := newWorld(t)
	first := w.Context(mail())
	w.must(w.call(first, "mail", toOps))
	for i := range 2 * spoolMemory / 60_000 {
		w.must(w.Log.AppendLink(provenance.Link{ID: fmt.Sprint(i), JWS: strings.Repeat("x", 60_000)}))
	}
	last, _ := w.delegate(first, "late", mail())
	w.must(w.call(last, "mail", toOps))
	if result, err := w.verify(); err != nil || result.Replay.Verified != 2 {
		t.Errorf("got %+v, %v", result, err)
	}

	for _, name := range []string{"TMPDIR", "TMP"} {
		t.Setenv(name, w.path("missing"))
	}
	if _, err := w.verify(); err == nil || errors.Is(err, ErrOverreach) ||
		!strings.Contains(err.Error(), "temporary folder") {
		t.Errorf("with no temporary folder: %v", err)
	}
}
