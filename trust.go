package writlet

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/delegation"
)

// A KeySet is an issuer to trust, whose keys are published as a JWKS. The host fetches it
// on opening and every five minutes. If that fails for an hour, it trusts none of them.
type KeySet struct {
	// Issuer is the URI that its tokens name.
	Issuer string
	// URL is https, or http on the loopback. No redirect is followed.
	URL string
	// Transport defaults to [http.DefaultTransport].
	Transport http.RoundTripper
}

const (
	refreshEvery = 5 * time.Minute
	keysLast     = time.Hour
)

func (k KeySet) fetch(ctx context.Context) ([]delegation.Anchor, error) {
	const timeout, maxSize = 10 * time.Second, 1 << 20
	u, err := url.Parse(k.URL)
	if err != nil || u.Scheme != "https" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, errors.New("its URL must be https, or anyone on the way could add a key")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, k.URL, nil)
	if err != nil {
		return nil, err
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: k.Transport, CheckRedirect: stay, Timeout: timeout}).Do(request)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxSize+1))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("they are larger than the limit of %d MiB", maxSize>>20)
	}
	return delegation.ParseJWKS(k.Issuer, data)
}

// trust is the key with which a host signs, and all those whose tokens it accepts.
type trust struct {
	verifier *delegation.Verifier

	mu      sync.Mutex
	key     *delegation.Key
	issuer  string
	listed  []delegation.Anchor
	retired []lapsing // the host's earlier keys
	fetched []lapsing // one for each key set
}

type lapsing struct {
	anchors []delegation.Anchor
	until   time.Time
}

func (t *trust) signer() *delegation.Key {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.key
}

// anchors needs the lock.
func (t *trust) anchors() []delegation.Anchor {
	all := append(slices.Clone(t.listed),
		delegation.Anchor{Issuer: cmp.Or(t.issuer, t.key.Anchor().Issuer), Key: t.key.Public()})
	for _, l := range slices.Concat(t.retired, t.fetched) {
		if time.Now().Before(l.until) {
			all = append(all, l.anchors...)
		}
	}
	return all
}

func (t *trust) change(f func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	return t.verifier.SetAnchors(t.anchors())
}

// Anchors returns the issuers and keys that the host trusts now, its own among them.
// As JSON they are a trust file, such as "writlet log verify --trust" takes.
func (h *Host) Anchors() []delegation.Anchor {
	h.trust.mu.Lock()
	defer h.trust.mu.Unlock()
	return h.trust.anchors()
}

// Rotate has the host sign with another key from now on. It needs [Config.Issuer], under which
// totals and questions carry over. The tokens of the earlier key stay good: if that may have
// leaked, [Host.Revoke] it too.
func (h *Host) Rotate(signer crypto.Signer) error {
	if h.config.Issuer == "" {
		return errNoIssuer
	}
	key, err := delegation.NewKey(signer)
	if err != nil {
		return err
	}
	if err := h.guard.Note(context.Background(), "key.rotated", "to key "+key.Public().ID()); err != nil {
		return err
	}
	t := &h.trust
	return t.change(func() {
		t.retired = slices.DeleteFunc(t.retired, func(l lapsing) bool { return time.Now().After(l.until) })
		old := []delegation.Anchor{{Issuer: t.issuer, Key: t.key.Public()}}
		t.retired = append(t.retired, lapsing{old, time.Now().Add(delegation.MaxTTL)})
		t.key = key
	})
}

var errNoIssuer = errors.New("a signer needs Config.Issuer, a URI that stays the same when the key changes")

// RefreshKeys fetches each of [Config.KeySets] now. Tokens stop if their key is no longer listed.
func (h *Host) RefreshKeys(ctx context.Context) (failures error) {
	h.refreshing.Lock() // or an earlier answer could take the place of a later one
	defer h.refreshing.Unlock()
	for i, set := range h.config.KeySets {
		anchors, err := set.fetch(ctx)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the keys of %.120q: %w", set.Issuer, err))
		}
		failures = errors.Join(failures, h.trust.change(func() {
			if err == nil {
				h.trust.fetched[i] = lapsing{anchors, time.Now().Add(keysLast)}
			}
		}))
	}
	return failures
}

func (h *Host) keepKeysFresh(ctx context.Context) {
	tick := time.NewTicker(refreshEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if err := h.RefreshKeys(ctx); err != nil && ctx.Err() == nil {
			_ = h.guard.Note(ctx, "keys.stale", err.Error()) // they lapse, logged or not
		}
	}
}
