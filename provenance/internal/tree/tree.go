// Package tree grows an RFC 6962 tree while holding only its right edge.
package tree

import (
	"crypto/sha256"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// An Edge is all that is needed to extend a tree: the roots of its complete
// subtrees, largest first. The zero Edge is the empty tree.
type Edge struct {
	Size   int64
	Hashes []tlog.Hash
}

// Valid reports whether e has the shape that its size requires.
func (e Edge) Valid() bool {
	return e.Size >= 0 && len(e.Hashes) == bits.OnesCount64(uint64(e.Size))
}

// Push adds a leaf. If visit is not nil, it is given each subtree that the
// leaf completes, under its [tlog.StoredHashIndex].
func (e *Edge) Push(h tlog.Hash, visit func(stored int64, h tlog.Hash)) {
	// As in adding one in binary, each set bit of the size carries: two subtrees become one.
	for level, n := 0, e.Size; ; level, n = level+1, n>>1 {
		if visit != nil {
			visit(tlog.StoredHashIndex(level, n), h)
		}
		if n&1 == 0 {
			break
		}
		last := len(e.Hashes) - 1
		h = tlog.NodeHash(e.Hashes[last], h)
		e.Hashes = e.Hashes[:last]
	}
	e.Hashes = append(e.Hashes, h)
	e.Size++
}

// Subtrees gives visit each of e's hashes, under its [tlog.StoredHashIndex].
func (e Edge) Subtrees(visit func(stored int64, h tlog.Hash)) {
	rest := e.Size
	for _, h := range slices.Backward(e.Hashes) {
		level := bits.TrailingZeros64(uint64(rest))
		rest -= 1 << level
		visit(tlog.StoredHashIndex(level, rest>>level), h)
	}
}

// Tree returns the size and root hash.
func (e Edge) Tree() tlog.Tree {
	if e.Size == 0 {
		return tlog.Tree{Hash: sha256.Sum256(nil)}
	}
	root := e.Hashes[len(e.Hashes)-1]
	for _, h := range slices.Backward(e.Hashes[:len(e.Hashes)-1]) {
		root = tlog.NodeHash(h, root)
	}
	return tlog.Tree{N: e.Size, Hash: root}
}
