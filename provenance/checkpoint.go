package provenance

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/writlet/writlet/provenance/internal/tree"
)

const (
	sealPrefix = `{"checkpoint":`
	// A commit ends by itself at either limit. That bounds its checkpoint's
	// line, what a reader holds, and what Open reads after a crash.
	maxCommitLines = 4096
	maxCommitBytes = 1 << 20
	// hintSize is how much of each leaf's hash a seal repeats.
	hintSize = 6
)

// A seal is the line that ends a commit. Only Note is signed. Edge is checked
// against its root, and Hints only say where to look when the root is wrong.
type seal struct {
	Note  string      `json:"checkpoint"`
	From  int64       `json:"from"` // the index of the commit's first line
	Edge  []tlog.Hash `json:"edge"`
	Hints []byte      `json:"hints"`
}

// parseSeal returns nil unless data has the form of a seal. It needs no key,
// so that all readers agree on which lines are leaves.
func parseSeal(data []byte) *seal {
	if !bytes.HasPrefix(data, []byte(sealPrefix)) {
		return nil
	}
	s := new(seal)
	if json.Unmarshal(data, s) != nil {
		return nil
	}
	return s
}

// open returns the seal's tree, if key signed it.
func (s *seal) open(key note.Verifier) (edge tree.Edge, ok bool) {
	t, err := openCheckpoint(s.Note, key)
	edge = tree.Edge{Size: t.N, Hashes: s.Edge}
	return edge, err == nil && edge.Valid() && edge.Tree() == t
}

// A commit is the tree so far, and what its next seal will say of the leaves
// added since the last.
type commit struct {
	edge  tree.Edge
	from  int64
	bytes int64
	hints []byte
}

func (c *commit) add(leaf tlog.Hash, size int64) {
	if c.lines() < maxCommitLines {
		c.hints = append(c.hints, leaf[:hintSize]...)
	}
	c.edge.Push(leaf, nil)
	c.bytes += size
}

func (c *commit) lines() int64 { return c.edge.Size - c.from }

func (c *commit) full() bool { return c.lines() >= maxCommitLines || c.bytes >= maxCommitBytes }

func (c *commit) seal(signed string) *seal {
	return &seal{Note: signed, From: c.from, Edge: c.edge.Hashes, Hints: c.hints}
}

func (c *commit) restart() {
	c.from = c.edge.Size
	c.bytes = 0
	c.hints = c.hints[:0]
}

// signCheckpoint returns a c2sp.org/tlog-checkpoint. The key's name is its origin.
func signCheckpoint(t tlog.Tree, signer note.Signer) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", signer.Name(), t.N, t.Hash)}, signer)
	return string(signed), err
}

// openCheckpoint checks a checkpoint's signature and returns its tree.
// Cosignatures are allowed and ignored.
func openCheckpoint(signed string, key note.Verifier) (tlog.Tree, error) {
	n, err := note.Open([]byte(signed), note.VerifierList(key))
	if _, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		return tlog.Tree{}, fmt.Errorf("not signed by the key %s", key.Name())
	}
	if err != nil {
		return tlog.Tree{}, err
	}
	origin, t, err := parseCheckpoint(n.Text)
	if err == nil && origin != key.Name() {
		err = fmt.Errorf("made for the log %q", origin)
	}
	return t, err
}

// parseCheckpoint reads what a checkpoint claims, without checking it.
func parseCheckpoint(text string) (origin string, t tlog.Tree, err error) {
	lines := strings.SplitN(text, "\n", 4)
	if len(lines) < 4 {
		return "", t, errors.New("too few lines")
	}
	if t.N, err = parseCount(lines[1]); err != nil {
		return "", t, err
	}
	t.Hash, err = tlog.ParseHash(lines[2])
	return lines[0], t, err
}

// parseCount reads a decimal with no sign or leading zero.
func parseCount(s string) (int64, error) {
	n, err := strconv.ParseUint(s, 10, 62) // sizes past this overflow tlog's arithmetic
	if err != nil || strconv.FormatUint(n, 10) != s {
		return 0, errors.New("malformed number")
	}
	return int64(n), nil
}
