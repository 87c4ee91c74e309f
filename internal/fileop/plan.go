package fileop

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

const (
	read   = capability.EffectRead
	write  = capability.EffectWrite
	remove = capability.EffectDelete
)

// A Plan is an operation, worked out against what exists.
type Plan struct {
	// At and To are where the names lead. If one's Err is other than absence, the
	// operation must fail with that, since not all of it may have been planned.
	At, To disk.Place
	// Effects must all be allowed. Those on the names come first.
	Effects []capability.Effect
	// Refusal, if not nil, is a denial that no grant would lift.
	Refusal error
	// Parents are the absent folders above At that are to be made, from the top down.
	Parents []string
	// Contents are what is to be removed from At, or moved.
	Contents Contents

	// Known, unless nil, is what a Read, or a draft, must be given in place of the file's present content.
	Known []byte
	// Carried are the files of secrets that move with a folder.
	Carried []Carried
	// Vetted are the files that are allowed only with this content, and in a new inode.
	Vetted map[string][]byte
	// IsDraft says that nothing may be written yet. Decide again once the Content is whole.
	IsDraft bool
	// MakesRepository says that the decision rests on what else is in At's folder.
	MakesRepository bool

	planner            *Planner
	op                 Op
	writable           *capability.PathSet // once it has been needed
	needs              []need              // one for each of the first Effects
	atErr, toErr       error               // as the walks gave them
	refusal, toRefusal string              // why no grant can allow the name, if so
}

// A Carried is a file by its new path, and the content for which it may move.
type Carried struct {
	Path    string
	Content []byte
}

// A need is an effect on a place that the operation named.
type need struct {
	at       *disk.Place
	refusal  string
	asFolder bool // the operation asks for a folder, whatever is there
}

func effect(kind capability.Kind, path string, isDir bool) capability.Effect {
	return capability.Effect{Kind: kind, Target: disk.ToToken(path), Dir: isDir}
}

func (p *Plan) add(kind capability.Kind, path string, isDir bool) {
	e := effect(kind, path, isDir)
	e.Facts = p.facts(kind, path, isDir)
	p.Effects = append(p.Effects, e)
}

// need adds an effect on At or To.
func (p *Plan) need(kind capability.Kind, at *disk.Place, asFolder bool) {
	// Only what is a folder, or is being made one, escapes the rules for files.
	p.needAs(kind, at, asFolder, at.IsDir() || at.Info == nil && asFolder && kind == write)
}

func (p *Plan) needAs(kind capability.Kind, at *disk.Place, asFolder, isDir bool) {
	refusal := p.refusal
	if at == &p.To {
		refusal = p.toRefusal
	}
	p.needs = append(p.needs, need{at, refusal, asFolder})
	p.add(kind, at.Path, isDir)
	if refusal != "" {
		p.refuse(kind, at.Path, refusal)
	}
}

func (p *Plan) refuse(kind capability.Kind, path, rule string) {
	p.fail(&capability.Denial{Name: kind.String(), Target: disk.ToToken(path), Rule: rule})
}

// fail keeps the first reason.
func (p *Plan) fail(err error) {
	if p.Refusal == nil {
		p.Refusal = err
	}
}

// denial returns nil if the effects so far are allowed. Only then is it worth
// looking for more.
func (p *Plan) denial() error {
	if p.Refusal != nil || len(p.Effects) == 0 {
		return p.Refusal
	}
	return p.planner.Check(p.Effects...)
}

func (p *Plan) decide() error {
	if err := p.denial(); err != nil {
		return err
	}
	for _, err := range [...]error{p.At.Err, p.To.Err} {
		if err != nil && !disk.IsAbsent(err) {
			return err
		}
	}
	return nil
}

// needParents adds the absent folders above At, if they are to be made.
func (p *Plan) needParents(areMade bool) {
	if !areMade || !disk.IsAbsent(p.At.Err) {
		return
	}
	_, _, absent := Nearest(p.planner.Tree, p.At.Path)
	if len(absent) > 0 && p.denial() == nil {
		p.Parents = absent
		p.needFolders(absent)
	}
}

// needFolders adds the making of folders. One that lies above a granted root needs
// no grant of its own, or a grant of "build/out/" would be of no use until someone
// else made "build".
func (p *Plan) needFolders(paths []string) {
	writable, _ := p.planner.Writable() // if it fails it is empty, and every folder is checked
	for _, path := range paths {
		if !LeadsTo(writable, disk.ToToken(path)) {
			p.add(write, path, true)
		}
	}
}

// LeadsTo reports whether dir, as a token spells it, is above a root of set.
func LeadsTo(set capability.PathSet, dir string) bool {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	return slices.ContainsFunc(set.Roots(), func(root string) bool {
		return root != prefix && strings.HasPrefix(root, prefix)
	})
}

// needMove adds the effects of a Rename, a Replace or an Exchange.
func (p *Plan) needMove(op Op) {
	from, to := &p.At, &p.To
	p.needArrival(from, to, op.Verb == Exchange)
	if op.Verb == Exchange {
		p.needArrival(to, from, true)
		p.needContentsMoved(to, from, op.To)
	}
	if op.Verb == Replace && isDots(op.To) {
		to.Err = ErrDots
	}
	p.Contents = p.needContentsMoved(from, to, op.Name)
}

// needArrival adds the effects of a move on its two names.
func (p *Plan) needArrival(from, to *disk.Place, isExchange bool) {
	p.need(read, from, false)
	p.need(remove, from, false)
	// What arrives is judged as what it is. Only an exchange can put a folder in
	// place of a file, so otherwise the file's rules hold too.
	p.needAs(write, to, from.IsDir(), from.IsDir() && (isExchange || to.Info == nil || to.IsDir()))
}

// needContentsMoved checks all that is beneath from under both of its names.
func (p *Plan) needContentsMoved(from, to *disk.Place, name string) Contents {
	contents := p.survey(from, name, !p.planner.isPrivate(from.Path) || !p.planner.isPrivate(to.Path))
	p.needBeneath(read, from.Path, contents)
	p.needBeneath(remove, from.Path, contents)
	p.needBeneath(write, to.Path, contents)
	p.refuseUnseen(from.Path, contents)
	var symlinks []string
	for _, item := range contents {
		if item.Info.IsSymlink() {
			symlinks = append(symlinks, item.Under(to.Path))
		}
	}
	p.refuseRedirect(symlinks...)
	return contents
}

// MayRead reports whether what is at a real path may be read.
func (p *Planner) MayRead(path string, isDir bool) bool {
	return p.Check(effect(read, path, isDir)) == nil
}

// Discreet restates a denial of the plan so that it rests only on what the caller may
// see: not on whether a denied path is a folder, nor on where a denied symlink leads.
// It is for an agent. A log, or the user, should have the denial as it was.
func (p *Plan) Discreet(err error) error {
	if !errors.Is(err, capability.ErrDenied) {
		return err
	}
	for i, n := range p.needs {
		if n.refusal != "" && n.at.Symlinks == nil {
			return err
		}
		kind := p.Effects[i].Kind
		if n.refusal == "" && p.planner.Check(p.Effects[i]) == nil {
			continue
		}
		path := p.apparent(n.at)
		isSeenFolder := path == n.at.Path && n.at.IsDir() && p.planner.MayRead(path, true)
		for _, isDir := range []bool{n.asFolder || isSeenFolder, false} {
			if err := p.planner.Check(effect(kind, path, isDir)); err != nil {
				return p.planner.completed(err)
			}
		}
		const rule = "it leads somewhere that is not granted"
		return &capability.Denial{Name: kind.String(), Target: disk.ToToken(path), Rule: rule}
	}
	return err
}

// apparent returns where a name leads if denied symlinks are taken for plain names.
func (p *Plan) apparent(at *disk.Place) string {
	for _, symlink := range at.Symlinks {
		if !p.planner.MayRead(symlink.Path, false) {
			return filepath.Join(symlink.Path, symlink.Rest)
		}
	}
	return at.Path
}
