package fileop

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// maxItems bounds the memory, and the log, that one call can take.
const maxItems = 500_000

var errTooMany = errnoError{
	fmt.Sprintf("it holds more than the limit of %d entries for one call; take it in parts", maxItems), syscall.E2BIG,
}

// Contents are something and all beneath it, each folder before what it holds.
type Contents []Item

// An Item is one of some [Contents].
type Item struct {
	Rel  string // "" for the top
	Info *disk.Info
}

// Under returns the item's path if the top is at top.
func (i Item) Under(top string) string { return filepath.Join(top, i.Rel) }

// ContentsOf follows no symlink. On an error it returns what it had found.
func ContentsOf(tree disk.Tree, top string) (Contents, error) {
	info, err := tree.Lstat(top)
	if err != nil {
		return nil, err
	}
	contents := Contents{{Info: info}}
	for i := 0; i < len(contents); i++ {
		folder := contents[i]
		if !folder.Info.IsDir() {
			continue
		}
		infos, err := tree.List(folder.Under(top))
		if err != nil {
			return contents, err
		}
		if len(contents)+len(infos) > maxItems {
			return contents, errTooMany
		}
		slices.SortFunc(infos, func(a, b *disk.Info) int { return strings.Compare(a.Name(), b.Name()) })
		for _, info := range infos {
			contents = append(contents, Item{filepath.Join(folder.Rel, info.Name()), info})
		}
	}
	return contents, nil
}

// Verify returns nil if top has the names and types of c, which are all that a
// decision rests on.
func (c Contents) Verify(tree disk.Tree, top string) error {
	now, err := ContentsOf(tree, top)
	same := func(a, b Item) bool { return a.Rel == b.Rel && a.Info.Mode().Type() == b.Info.Mode().Type() }
	if err == nil && !slices.EqualFunc(now, c, same) {
		return disk.ErrChanged
	}
	return err
}

// survey returns what is to be taken from a place, and if deep is set all beneath it.
// If it cannot, the plan is denied, or at.Err says why.
func (p *Plan) survey(at *disk.Place, name string, deep bool) Contents {
	switch {
	case isDots(name):
		at.Err = ErrDots
		return nil
	case at.Err != nil:
		return nil
	case !deep || !at.IsDir():
		return Contents{{Info: at.Info}}
	case p.denial() != nil:
		at.Err = disk.ErrChanged // should it be allowed after all, nothing beneath has been checked
		return nil
	}
	contents, err := ContentsOf(p.planner.Tree, at.Path)
	if disk.IsAbsent(err) || err == nil && !contents[0].Info.IsDir() {
		err = disk.ErrChanged
	}
	at.Err = err
	return contents
}

// needBeneath adds an effect on all that is beneath the top, as it is or would be at top.
func (p *Plan) needBeneath(kind capability.Kind, top string, contents Contents) {
	for _, item := range contents {
		if item.Rel != "" {
			p.add(kind, item.Under(top), item.Info.IsDir())
		}
	}
}

// refuseUnseen restates the denial for a folder that holds something which may not
// be read, since that denial would give away the thing's name.
func (p *Plan) refuseUnseen(top string, contents Contents) {
	if len(contents) < 2 || p.denial() == nil {
		return
	}
	for _, item := range contents[1:] {
		path := item.Under(top)
		if disk.IsTemporary(item.Info.Name()) || !p.planner.MayRead(path, item.Info.IsDir()) {
			p.Effects = p.Effects[:len(p.needs)]
			p.add(remove, path, item.Info.IsDir()) // for the log
			p.refuse(remove, top, "it holds something that is denied")
			return
		}
	}
}
