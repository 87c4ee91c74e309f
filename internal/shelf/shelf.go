// Package shelf keeps short texts in a store, in the names of counters.
//
// A text is then written atomically with other charges, and lapses as they do. No store needs
// a second kind of record, and one that an earlier Writlet shares needs no upgrade.
package shelf

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/writlet/writlet/delegation"
)

const (
	maxName = 256 // of a counter
	mark    = "#"
	digits  = 3
)

// Put returns the charges that store a text. They do not fit if the key already has one, and
// the first of them is the key's own. A key is at most 128 bytes, with no "#", and a text is
// at most 64 KiB of UTF-8 with no NUL.
func Put(key, text string, keep time.Duration) []delegation.Charge {
	charges := []delegation.Charge{{Counter: key, Amount: 1, Limit: 1, Keep: keep}}
	for i := 0; text != ""; i++ {
		n := min(len(text), maxName-len(key)-len(mark)-digits)
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n--
		}
		name := fmt.Sprintf("%s%s%0*d%s", key, mark, digits, i, text[:n])
		charges = append(charges, delegation.Charge{Counter: name, Amount: 1, Limit: 1, Keep: keep})
		text = text[n:]
	}
	return charges
}

// List returns the texts whose keys begin with prefix, by key.
func List(ctx context.Context, store delegation.Lister, prefix string) (map[string]string, error) {
	names, err := store.List(ctx, prefix)
	slices.Sort(names)
	texts := map[string]string{}
	for _, name := range names {
		key, piece, _ := strings.Cut(name, mark)
		texts[key] += piece[min(digits, len(piece)):]
	}
	return texts, err
}
