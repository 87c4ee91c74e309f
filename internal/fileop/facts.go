package fileop

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// A Finder finds the facts to which default protections yield, in the host's own tree. It
// remembers what it has seen, so make one for each call or command. It must not be copied.
type Finder struct {
	// Workspace is a real folder. It is the user's, whoever made it.
	Workspace string
	// IsMade reports whether a confined command made the folder at a path, or gave the
	// file there this content. If it is nil, no change yields.
	IsMade func(path string, content []byte) bool

	mu       sync.Mutex
	unknown  map[string]string   // the stamps of files that no index recorded
	programs map[string][]string // by folder: see [Plan.programsAbove]
}

// facts returns what is so of an effect on path. It may refuse the plan, for what git
// obeys and no token can name.
func (p *Plan) facts(kind capability.Kind, path string, isDir bool) capability.Facts {
	f := p.planner.Finder
	switch {
	case f == nil || p.planner.isPrivate(path):
		return 0
	case kind == read:
		return p.readFacts(path, isDir)
	case p.isWritable(path, isDir):
		p.guardRepositories(kind, path, isDir)
		return 0
	case f.IsMade == nil:
		return 0
	}
	var facts capability.Facts
	source, isMoved := p.sourceOf(kind, path)
	if p.isInMade(path) || isMoved && p.isInMade(source) {
		facts |= capability.FactMade
	}
	if IsEnv(path) && !isDir && p.losesNothing(kind, path, facts&capability.FactMade != 0) {
		facts |= capability.FactKnown
	}
	if p.isInert(git.RoleOf(path, isInGit), kind, path, isDir) {
		facts |= capability.FactInert
	}
	return facts
}

// IsEnv reports whether a path has the name of a file of secrets that can yield.
func IsEnv(path string) bool { return strings.HasPrefix(filepath.Base(path), ".env") }

// isWritable reports whether path can be changed whatever the facts.
func (p *Plan) isWritable(path string, isDir bool) bool {
	if p.writable == nil {
		set, _ := p.planner.Writable() // if it fails it is empty, and so does the decision
		p.writable = &set
	}
	return p.writable.Contains(disk.ToToken(path), isDir)
}

// sourceOf returns where what is written at path comes from, if it comes with a folder.
func (p *Plan) sourceOf(kind capability.Kind, path string) (source string, ok bool) {
	if kind != write {
		return "", false
	}
	return p.counterpart(path)
}

// counterpart returns the other name of something in a folder that moves.
func (p *Plan) counterpart(path string) (other string, ok bool) {
	if p.op.Verb != Rename && p.op.Verb != Replace {
		return "", false
	}
	if rel, ok := strings.CutPrefix(path, p.To.Path+separator); ok {
		return filepath.Join(p.At.Path, rel), true
	}
	rel, ok := strings.CutPrefix(path, p.At.Path+separator)
	return filepath.Join(p.To.Path, rel), ok
}

func (p *Plan) readFacts(path string, isDir bool) capability.Facts {
	if isDir || !IsEnv(path) || p.planner.MayRead(path, false) {
		return 0
	}
	// The user may save a secret there at any moment. So a reader gets only the bytes that
	// were checked, and the file gets no name under which it could be read.
	isKnown := false
	if p.op.Verb == Read {
		p.Known, isKnown = p.known(path)
	} else if target, isMoved := p.counterpart(path); isMoved && p.planner.Finder.IsMade != nil {
		var content []byte
		if content, isKnown = p.known(path); isKnown && !p.planner.MayRead(target, false) {
			p.Carried = append(p.Carried, Carried{target, content})
		} else {
			isKnown = false
		}
	}
	if isKnown {
		return capability.FactKnown
	}
	return 0
}

// isInMade reports whether path is beneath a folder that a command made inside a write grant.
func (p *Plan) isInMade(path string) bool {
	f := p.planner.Finder
	for dir := filepath.Dir(path); f.IsMade != nil && p.isBelowTop(dir); dir = filepath.Dir(dir) {
		if f.IsMade(dir, nil) && p.isWritable(dir, true) && p.isWritable(filepath.Dir(dir), true) {
			return true
		}
	}
	return false
}

// isBelowTop reports whether dir is neither the workspace, nor above it, nor a root.
func (p *Plan) isBelowTop(dir string) bool {
	return dir != filepath.Dir(dir) && !disk.Within(dir, p.planner.Finder.Workspace)
}

// losesNothing reports whether a change to a file of secrets takes nothing from the user.
func (p *Plan) losesNothing(kind capability.Kind, path string, isInMade bool) bool {
	if _, isMoved := p.counterpart(path); isMoved {
		return kind == remove || !p.exists(path) && p.carries(path) // its read has been seen to
	}
	isFree := false
	if _, err := p.planner.Tree.Lstat(path); disk.IsAbsent(err) {
		// Git locks its index while it checks files out.
		own := git.Find(new(disk.View), filepath.Dir(path)).Own
		isFree = isInMade || own != "" && p.exists(filepath.Join(own, "index.lock"))
	} else {
		p.Known, isFree = p.known(path)
	}
	// Nobody may still hold the file, or another name of it, when the user fills it in.
	switch verb := p.op.Verb; {
	case !isFree || verb == Remove || verb == SetMeta:
		return isFree
	case (verb == Rename || verb == Replace) && kind == write:
		content, _, err := p.readSmall(p.At.Path)
		return err == nil && p.install(path, content)
	case p.op.Content != nil:
		return p.install(path, *p.op.Content)
	case p.op.CanDraft:
		p.IsDraft = true
		return true
	}
	return p.op.Verb == Write && !p.op.CanInstall // a file tool, which writes a whole new file
}

func (p *Plan) carries(target string) bool {
	return slices.ContainsFunc(p.Carried, func(c Carried) bool { return c.Path == target })
}

// install has the plan put content at path in a new inode, if its caller can.
func (p *Plan) install(path string, content []byte) bool {
	if p.Vetted == nil {
		p.Vetted = map[string][]byte{}
	}
	p.Vetted[path] = content
	return p.op.CanInstall
}

func (p *Plan) exists(path string) bool {
	_, err := p.planner.Tree.Lstat(path)
	return err == nil
}

// known returns a file's content, if a command wrote that or a readable index records it.
func (p *Plan) known(path string) (content []byte, ok bool) {
	content, info, err := p.readSmall(path)
	if err != nil {
		return nil, false
	}
	f := p.planner.Finder
	if f.IsMade != nil && f.IsMade(path, content) {
		return content, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A command can write an index. It gets one guess at the content, and not thousands a second.
	if f.unknown[path] == info.Stamp() {
		return nil, false
	}
	repository := git.Find(new(disk.View), filepath.Dir(path))
	if name, err := filepath.Rel(repository.Top, path); err == nil {
		// One that cannot be read records nothing.
		index, _ := git.ReadIndexIf(repository.Own, func(file string) bool { return p.planner.MayRead(file, false) })
		records := func(e git.Entry) bool { return e.Name == filepath.ToSlash(name) && e.Records(content) }
		if slices.ContainsFunc(index.Entries, records) {
			return content, true
		}
	}
	if f.unknown == nil {
		f.unknown = map[string]string{}
	}
	f.unknown[path] = info.Stamp()
	return nil, false
}

// MaxVetted bounds the files whose content is looked at. Settings are far smaller.
const MaxVetted = 4 << 20

var errTooLarge = errors.New("it is too large to check")

func (p *Plan) readSmall(path string) ([]byte, *disk.Info, error) {
	if info, err := p.planner.Tree.Lstat(path); err != nil || info.Regular() != nil {
		return nil, nil, errors.Join(err, disk.ErrNotRegular) // merely opening a FIFO can act on it
	}
	file, info, err := p.planner.Tree.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(file, MaxVetted+1))
	if len(content) > MaxVetted {
		err = errTooLarge
	}
	return content, info, err
}
