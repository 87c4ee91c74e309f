package fstool

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// maxEntries bounds the memory, and the log, that one call can take.
const maxEntries = 500_000

var errTooMany = fmt.Errorf("it holds more than the limit of %d entries for one call; take it in parts", maxEntries)

// A tree is something and all beneath it, each folder before what it holds.
type tree []entry

type entry struct {
	rel  string // "" for the top
	info *disk.Info
}

func (e entry) under(top string) string { return filepath.Join(top, e.rel) }

// scan follows no link. On an error it returns what it had found.
func (f *Files) scan(top string) (tree, error) {
	info, err := f.store.Lstat(top)
	if err != nil {
		return nil, err
	}
	t := tree{{info: info}}
	for i := 0; i < len(t); i++ {
		if !t[i].info.IsDir() {
			continue
		}
		infos, err := f.list(t[i].under(top))
		if err != nil {
			return t, err
		}
		if len(t)+len(infos) > maxEntries {
			return t, errTooMany
		}
		for _, info := range infos {
			t = append(t, entry{filepath.Join(t[i].rel, info.Name()), info})
		}
	}
	return t, nil
}

// unchanged returns nil if top has the names and types of t, which are all that
// a decision rests on.
func (f *Files) unchanged(top string, t tree) error {
	now, err := f.scan(top)
	if err == nil && !slices.EqualFunc(now, t, func(a, b entry) bool { return a.rel == b.rel && a.info.Mode().Type() == b.info.Mode().Type() }) {
		return ErrChanged
	}
	return err
}

// stateOfTree returns the state of all at top, to which an approval is bound.
func (f *Files) stateOfTree(top string) func() (string, error) {
	return func() (string, error) {
		t, err := f.scan(top)
		if err != nil && !isAbsent(err) {
			return "", err
		}
		h := sha256.New()
		for _, e := range t {
			fmt.Fprintf(h, "%q %s\n", e.rel, e.info.Stamp())
		}
		return digestOf(h), nil
	}
}

// needBeneath adds an effect on all that t holds, as it is or would be at top.
func (c *call) needBeneath(kind capability.Kind, top string, t tree) {
	for _, e := range t {
		if e.rel != "" {
			c.add(kind, e.under(top), e.info.IsDir())
		}
	}
}

// refuseUnseen denies a call on a folder that holds something which may not be
// read. The guard's own denial would give away that thing's name.
func (c *call) refuseUnseen(top string, t tree) error {
	if len(t) < 2 || c.mayProceed() {
		return nil
	}
	for _, e := range t[1:] {
		if path := e.under(top); disk.IsTemporary(e.info.Name()) || !c.mayRead(path, e.info.IsDir()) {
			c.action.Effects = append(c.action.Effects[:len(c.needs)], effect(capability.EffectDelete, path, e.info.IsDir()))
			return c.refuse(capability.EffectDelete, top, "it holds something that is denied")
		}
	}
	return nil
}
