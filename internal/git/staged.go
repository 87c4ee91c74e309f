package git

import (
	"crypto/sha1"
	"crypto/sha256"
)

// Staged returns the entries in the bytes of an index. It reports false if they are not one, or are only
// part of a split one.
func Staged(data []byte) ([]Entry, bool) {
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if index, ok := parseIndex(data, hashSize); ok {
			return index.Entries, !index.Split
		}
	}
	return nil, false
}
