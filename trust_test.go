package writlet_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

const issuerName = "https://shop.example.com"

func newSigner() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

type folderSink string

func (dir folderSink) Store(_ context.Context, b provenance.Batch) error {
	return os.WriteFile(filepath.Join(string(dir), b.Name()), b.Lines, 0o600)
}

func TestAHostServesForAYear(t *testing.T) {
	const policy = `tools: {refund: {args: any, max_calls: 5, ask: {unless: {amount: {range: {max: 99}}}},
  sum: {amount: {max: %d, per: 24h, by: tenant}}}}`
	synctest.Test(t, func(t *testing.T) {
		c := shopConfig(t, fmt.Sprintf(policy, 300))
		c.Signer, c.Issuer = newSigner(), issuerName
		copied := folderSink(t.TempDir())
		c.Sink = copied
		s := openShop(t, c)
		first := s.Anchors()
		store, err := delegation.OpenFolderStore(filepath.Join(c.Home, "store"))
		ok(t, err)
		talk := func(day int, code capability.Code, n string) (question string) {
			id := writlet.Identity{Subject: fmt.Sprint("u", day), Claims: map[string]string{"tenant": "acme"}}
			ctx, done, err := s.Issue(context.Background(), id)
			ok(t, err)
			if day%2 == 0 { // the others are never ended
				defer done()
			}
			return s.gets(code, ctx, amount(n))
		}
		var heaps, counters, sizes []uint64
		for day := 0; day < 366; day += 2 {
			ok(t, s.Answer(t.Context(), talk(day, pending, "150"), true, "desk"))
			if day == 100 {
				ok(t, s.Rotate(newSigner()))
			}
			talk(day, "", "150")
			talk(day+1, "", "99")
			if day == 200 {
				testenv.Write(t, c.Workspace, map[string]string{"policy.yaml": "tools: {refund: {max_calls: many}}"})
				failsWith(t, s.Reload(), "line 1")
				talk(day, capability.CodeExhausted, "99")
				testenv.Write(t, c.Workspace, map[string]string{"policy.yaml": fmt.Sprintf(policy, 400)})
				ok(t, s.Reload())
			}
			if day >= 200 {
				talk(day+1, "", "99")
			}
			talk(day+1, capability.CodeExhausted, "99")
			time.Sleep(48 * time.Hour)
			if day == 240 || day == 364 {
				names, err := store.List(t.Context(), "")
				info, statErr := os.Stat(filepath.Join(c.Home, "store", "counters"))
				ok(t, errors.Join(err, statErr))
				heaps, counters, sizes = append(heaps, heapInUse()), append(counters, uint64(len(names))), append(sizes, uint64(info.Size()))
			}
		}
		t.Logf("on days 240 and 364: heap %d, counters %d, the store's bytes %d", heaps, counters, sizes)
		if heaps[1] > heaps[0]+256<<10 || counters[1] > counters[0]+10 || sizes[1] > 128<<10 {
			t.Error("it grows")
		}
		if len(s.Anchors()) != 1 || s.Anchors()[0].Key.ID() == first[0].Key.ID() {
			t.Errorf("it trusts %v", s.Anchors())
		}
		if replay := s.replay(first...); replay.Partial != 0 || replay.Verified != int64(s.ran) {
			t.Errorf("of %d calls, it replayed %+v", s.ran, replay)
		}
		trusted := audit.Config{Key: s.Log().PublicKey(), Anchors: append(first, s.Anchors()...)}
		if result, err := audit.Verify(t.Context(), string(copied), trusted); err != nil || result.Replay.Verified != int64(s.ran) {
			t.Errorf("the sink's copy gave %+v, %v", result, err)
		}
		if keys, _ := filepath.Glob(filepath.Join(c.Home, "keys", "*.jwk")); keys != nil {
			t.Errorf("it keeps %q", keys)
		}
	})
}

// A publisher serves a key set with no socket, so that time can be simulated.
type publisher struct{ keys atomic.Pointer[string] }

func (p *publisher) publish(keys ...*delegation.Key) {
	set := []any{map[string]string{"kty": "RSA", "n": "AQAB", "e": "AQAB"}}
	for _, key := range keys {
		set = append(set, key.Public())
	}
	text, _ := json.Marshal(map[string][]any{"keys": set})
	p.keys.Store(new(string(text)))
}

func (p *publisher) RoundTrip(*http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if keys := p.keys.Load(); keys != nil {
		fmt.Fprint(w, *keys)
	} else {
		w.WriteHeader(http.StatusBadGateway)
	}
	return w.Result(), nil
}

func TestAKeySetIsFollowedAndLapsesWhenItCannotBe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var site publisher
		c := shopConfig(t, "tools: {refund: any}")
		c.KeySets = []writlet.KeySet{{Issuer: issuerName, URL: "http://shop.example.com/keys", Transport: &site}}
		_, err := c.Open()
		failsWith(t, err, "must be https")
		c.KeySets[0].URL = issuerName + "/keys"
		_, err = c.Open()
		failsWith(t, err, "answered 502")

		old, next := delegation.GenerateKey(), delegation.GenerateKey()
		site.publish(old)
		s := openShop(t, c)
		hold := func(issuer *delegation.Key) (context.Context, error) {
			holder := delegation.GenerateKey()
			terms := delegation.Terms{Issuer: issuerName, Scope: tools.GrantFrom(s.Context(t.Context())).Scope()}
			chain, err := delegation.Issue(issuer, holder.Public(), terms)
			ok(t, err)
			ctx, _, err := s.Guard().Hold(t.Context(), chain, holder)
			return ctx, err
		}
		before, err := hold(old)
		ok(t, err)
		_, err = hold(next)
		failsWith(t, err, "trusted issuer")

		site.publish(next)
		time.Sleep(6 * time.Minute)
		s.gets(capability.CodeRevoked, before, "{}")
		after, err := hold(next)
		ok(t, err)
		site.keys.Store(nil)
		time.Sleep(50 * time.Minute)
		s.gets("", after, "{}")
		time.Sleep(15 * time.Minute)
		s.gets(capability.CodeRevoked, after, "{}")
		site.publish(next)
		ok(t, s.RefreshKeys(t.Context()))
		s.gets("", after, "{}")
	})
}
