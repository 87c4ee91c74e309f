package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/writlet/writlet/provenance"
)

// WithLinks returns records, some of those in all, with the links that each
// rests on put before it. A filter leaves links out, and a tree needs them.
func WithLinks(records, all iter.Seq2[provenance.Record, error]) iter.Seq2[provenance.Record, error] {
	return withLinks(records, all, func(r *provenance.Record, at int64, _ *chains) bool { return at < r.Index })
}

// WithRecentLinks is [WithLinks] for recent records of the log in dir. It reads
// back only as far as their links lie.
func WithRecentLinks(
	ctx context.Context, dir string, records iter.Seq2[provenance.Record, error],
) iter.Seq2[provenance.Record, error] {
	all := provenance.RecentLinks(ctx, dir)
	return withLinks(records, all, func(r *provenance.Record, _ int64, known *chains) bool {
		_, _, hasRoot := known.link(known.ancestry(r.Token)[0])
		return r.Token != "" && !hasRoot
	})
}

// withLinks reads all for as long as a record needs more. At is the highest index read.
func withLinks(
	records, all iter.Seq2[provenance.Record, error],
	needsMore func(r *provenance.Record, at int64, known *chains) bool,
) iter.Seq2[provenance.Record, error] {
	return func(yield func(provenance.Record, error) bool) {
		next, stop := iter.Pull2(all)
		defer stop()
		given := map[idKey]bool{}
		known := newChains()
		defer known.close()
		at := int64(-1)
		more := true
		for r, err := range records {
			for err == nil && more && needsMore(&r, at, known) {
				var other provenance.Record
				other, _, more = next() // records has the same errors
				if other.Link != nil {
					known.add(other.Link)
				}
				at = max(at, other.Index)
			}
			for _, id := range known.ancestry(r.Token) {
				jws, parent, ok := known.link(id)
				if !ok || given[keyOf(id)] {
					continue
				}
				given[keyOf(id)] = true
				link := &provenance.Link{ID: id, Parent: parent, JWS: jws}
				if id != r.Token || r.Link == nil {
					if !yield(provenance.Record{Kind: provenance.KindLink, Time: r.Time, Token: id, Link: link}, nil) {
						return
					}
				}
			}
			if known.err != nil {
				yield(provenance.Record{}, known.err)
				return
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// FindTask returns the first link of the task that has held the one link whose id begins with prefix.
// As a [provenance.Filter]'s Token, that matches the whole task. archive may be empty.
func FindTask(ctx context.Context, dir, archive, prefix string) (string, error) {
	found := ""
	firsts := map[string]string{} // by a later link
	err := each(provenance.Read(ctx, dir, provenance.Filter{Archive: archive}), func(r *provenance.Record) error {
		if earlier := r.InPlaceOf(); earlier != "" {
			firsts[r.Token] = cmp.Or(firsts[earlier], earlier)
		}
		if r.Link == nil || r.Link.ID == found || !strings.HasPrefix(r.Link.ID, strings.ToLower(prefix)) {
			return nil
		}
		if found != "" {
			return fmt.Errorf("%.64q begins the ids of several tokens, such as %.64q and %.64q; give more of it",
				prefix, found, r.Link.ID)
		}
		found = r.Link.ID
		return nil
	})
	if _, damaged := errors.AsType[*provenance.DamageError](err); err != nil && !damaged {
		return "", err
	}
	if found == "" && len(prefix) == 2*sha256.Size { // a whole id need not be in the log yet
		found = strings.ToLower(prefix)
	}
	if found == "" {
		return "", fmt.Errorf("no token in the log has an id that begins with %.64q", prefix)
	}
	return cmp.Or(firsts[found], found), nil
}
