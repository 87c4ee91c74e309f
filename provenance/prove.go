package provenance

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/writlet/writlet/provenance/internal/tree"
)

const (
	proofHeader = "c2sp.org/tlog-proof@v1"
	// maxProof is ample for the largest record and many cosignatures.
	maxProof = 1 << 20
)

// LatestCheckpoint returns the last checkpoint in dir that key signed, to keep
// elsewhere and pass to [Verify] later. It reads only the end of the log.
func LatestCheckpoint(dir, key string) (string, error) {
	signed, _, err := latestCheckpoint(dir, key)
	return signed, err
}

func latestCheckpoint(dir, key string) (signed string, t tlog.Tree, err error) {
	verifier, err := parsePublicKey(key)
	if err != nil {
		return "", t, err
	}
	firsts, _, err := listSegments(dir)
	if err != nil {
		return "", t, fmt.Errorf("read the log: %w", err)
	}
	first, offset, err := findSeal(dir, firsts, func(s *seal) bool {
		found, err := openCheckpoint(s.Note, verifier)
		signed = s.Note
		t = found
		return err == nil
	})
	if err != nil {
		return "", t, fmt.Errorf("read the log: %w", err)
	}
	if offset == 0 {
		return "", t, fmt.Errorf(
			"the log in %s has no checkpoint signed by %s: it is empty, or the key is another log's",
			dir, verifier.Name())
	}
	// Its writer may not have synced it yet, and a power cut must not take
	// back a checkpoint that has left the machine. Read-only media refuse.
	if f, err := os.Open(segmentPath(dir, first)); err == nil {
		_ = f.Sync()
		_ = f.Close()
	}
	return signed, t, nil
}

// Prove returns a c2sp.org/tlog-proof that the record with the given id is in
// the log in dir, under its latest checkpoint. The proof carries that record's
// line as its extra data, and only salted hashes of the others.
//
// It refuses a record that is unsealed or recovered, since nobody vouches for
// one. Of a record that takes several lines, it proves the first.
func Prove(ctx context.Context, dir, key, id string) ([]byte, error) {
	return ProveArchived(ctx, dir, "", key, id)
}

// ProveArchived is [Prove] for a record that may have been moved to the folder archive.
func ProveArchived(ctx context.Context, dir, archive, key, id string) ([]byte, error) {
	signed, t, err := latestCheckpoint(dir, key)
	if err != nil {
		return nil, err
	}
	index, err := findSealed(ctx, dir, VerifyConfig{Key: key, Archive: archive}, id)
	if err != nil {
		return nil, err
	}
	if index >= t.N {
		return nil, fmt.Errorf("record %s was sealed only just now: try again", id)
	}
	c, _, err := openCursor(dir, archive)
	if err != nil {
		return nil, err
	}
	defer c.close()
	leaf, path, err := inclusion(ctx, c, t.N, index)
	if err != nil {
		return nil, err
	}
	if tlog.CheckRecord(path, t.N, t.Hash, index, tlog.RecordHash(leaf)) != nil {
		return nil, errors.New("the log does not match its last checkpoint: verify it to see where")
	}
	proof := fmt.Appendf(nil, "%s\nextra %s\nindex %d\n", proofHeader, base64.StdEncoding.EncodeToString(leaf), index)
	for _, h := range path {
		proof = fmt.Appendln(proof, h)
	}
	return append(append(proof, '\n'), signed...), nil
}

// findSealed verifies the log as far as the record, so that its state is known.
func findSealed(ctx context.Context, dir string, cfg VerifyConfig, id string) (index int64, err error) {
	found := errors.New("found")
	cfg.Each = func(r Record) error {
		switch {
		case r.ID != id, r.State == Carried:
			return nil
		case r.State != Sealed:
			return fmt.Errorf("record %s is %s: its writer did not sign it, so it cannot be proved", id, r.State)
		}
		index = r.Index
		return found
	}
	report, err := Verify(ctx, dir, cfg)
	switch {
	case errors.Is(err, found):
		return index, nil
	case err == nil && report.From > 0:
		return 0, fmt.Errorf("the log has no record with the id %.64q, unless in its archive", id)
	case err == nil:
		return 0, fmt.Errorf("the log has no record with the id %.64q", id)
	}
	return 0, err
}

// inclusion reads the first size leaves and returns the one at index, with its
// path to the root. A dry run tells which few hashes to keep on the way.
func inclusion(ctx context.Context, c *cursor, size, index int64) (leaf []byte, _ tlog.RecordProof, _ error) {
	needed := map[int64]tlog.Hash{}
	hashes := tlog.HashReaderFunc(func(stored []int64) ([]tlog.Hash, error) {
		found := make([]tlog.Hash, len(stored))
		for i, n := range stored {
			found[i] = needed[n]
			needed[n] = found[i] // on the dry run, this notes that n is needed
		}
		return found, nil
	})
	if _, err := tlog.ProveRecord(size, index, hashes); err != nil {
		return nil, nil, err
	}
	keep := func(stored int64, h tlog.Hash) {
		if _, ok := needed[stored]; ok {
			needed[stored] = h
		}
	}
	var edge tree.Edge
	if c.archive == "" {
		edge = c.start.edge() // it has all that a later record's path needs of the archive
		edge.Subtrees(keep)
	}
	if index < edge.Size {
		return nil, nil, errMoved
	}
	for edge.Size < size {
		l, err := c.next()
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, nil, fmt.Errorf("read record %d: %w", edge.Size, err)
		}
		if l.seal() != nil {
			continue
		}
		if edge.Size == index {
			leaf = bytes.Clone(l.data)
		}
		edge.Push(l.hash(), keep)
	}
	path, err := tlog.ProveRecord(size, index, hashes)
	return leaf, path, err
}

// CheckProof checks a proof from [Prove] against the log's public key, and
// returns the record that it proves. It needs no log.
func CheckProof(proof []byte, key string) (Record, error) {
	verifier, err := parsePublicKey(key)
	if err != nil {
		return Record{}, err
	}
	p, err := parseProof(proof)
	if err != nil {
		return Record{}, fmt.Errorf("malformed proof: %w", err)
	}
	t, err := openCheckpoint(p.checkpoint, verifier)
	if err != nil {
		return Record{}, fmt.Errorf("invalid proof: its checkpoint: %q", err.Error())
	}
	if tlog.CheckRecord(p.path, t.N, t.Hash, p.index, tlog.RecordHash(p.leaf)) != nil {
		return Record{}, errors.New("invalid proof: the record is not in the signed tree")
	}
	leaf := &line{data: p.leaf, whole: true}
	if err := leaf.newer(); err != nil {
		return Record{}, err
	}
	r := leaf.record()
	if r == nil || r.Index != p.index {
		return Record{}, errors.New("invalid proof: the line that it proves is not a record")
	}
	return *r, nil
}

type parsedProof struct {
	leaf       []byte
	index      int64
	path       tlog.RecordProof
	checkpoint string
}

func parseProof(data []byte) (p parsedProof, err error) {
	if len(data) > maxProof {
		return p, fmt.Errorf("it is over the limit of %d bytes", maxProof)
	}
	var body string
	body, p.checkpoint, _ = strings.Cut(string(data), "\n\n")
	lines := strings.Split(body, "\n")
	if len(lines) < 3 || lines[0] != proofHeader {
		return p, errors.New("it does not begin with " + proofHeader + ", a record and an index")
	}
	extra, hasExtra := strings.CutPrefix(lines[1], "extra ")
	index, hasIndex := strings.CutPrefix(lines[2], "index ")
	if !hasExtra || !hasIndex {
		return p, errors.New("it lacks its extra or its index line")
	}
	if p.leaf, err = base64.StdEncoding.Strict().DecodeString(extra); err != nil {
		return p, err
	}
	if p.index, err = parseCount(index); err != nil {
		return p, err
	}
	for _, text := range lines[3:] {
		h, err := tlog.ParseHash(text)
		if err != nil || h.String() != text {
			return p, errors.New("a line of its path is not a hash")
		}
		p.path = append(p.path, h)
	}
	return p, nil
}
