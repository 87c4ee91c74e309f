package toolset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/private"
	"github.com/writlet/writlet/tools"
)

// A filename is a path as a model gives it. One that a line of JSON text cannot
// carry is shown quoted, and is taken back in that form.
type filename string

func (n *filename) UnmarshalText(text []byte) error {
	// A folder made under this name invites "rm -rf ~".
	if first, _, _ := strings.Cut(string(text), "/"); first == "~" {
		return errors.New(`"~" does not mean the home folder here: give an absolute path, or "./~" for a file of that name`)
	}
	*n = filename(text)
	if plain, err := strconv.Unquote(string(text)); err == nil && shown(plain) == string(text) {
		*n = filename(plain)
	}
	return nil
}

func (n filename) String() string { return shown(string(n)) }

func (n filename) orWorkspace() string { return cmp.Or(string(n), ".") }

func shown(name string) string {
	if !utf8.ValidString(name) || strings.HasPrefix(name, `"`) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// relative shortens a path that is in the workspace.
func (s *set) relative(path string) string {
	if rel, err := filepath.Rel(s.guard.Workspace(), path); err == nil && filepath.IsLocal(rel) {
		path = rel
	}
	return filepath.ToSlash(path)
}

// A target is where a name leads now. It serves to explain and to remember:
// package fstool decides again on the object that it opens.
type target struct {
	path    string
	written string      // the path if no link is followed
	info    fs.FileInfo // nil if nothing is there
}

func (s *set) locate(name string) target {
	t := target{written: filepath.Clean(name)}
	if !filepath.IsAbs(name) {
		t.written = filepath.Join(s.guard.Workspace(), name)
	}
	if t.path, t.info = private.Of(s.files).Where(name, true); !filepath.IsAbs(t.path) {
		t.path = t.written
	}
	return t
}

// locateEntry does not follow a last link, as a move or a removal does not.
func (s *set) locateEntry(name string) target {
	folder, base := filepath.Split(strings.TrimRight(filepath.FromSlash(name), string(filepath.Separator)))
	t := s.locate(cmp.Or(folder, "."))
	t.path, t.written = filepath.Join(t.path, base), filepath.Join(t.written, base)
	_, t.info = private.Of(s.files).Where(t.path, false)
	return t
}

func (t target) isDir() bool { return t.info != nil && t.info.IsDir() }

func onFile(kind capability.Kind, path string, isDir bool) tools.Action {
	return tools.Action{Effects: []tools.Effect{{Effect: capability.Effect{Kind: kind, Target: disk.ToToken(path), Dir: isDir}}}}
}

func (s *set) mayRead(ctx context.Context, path string, isDir bool) bool {
	return s.guard.Check(ctx, onFile(capability.EffectRead, path, isDir)) == nil
}

// checkFile says whether the token allows effects on t. Its denial tells nothing
// of what may not be read: not where a link leads, nor what is there.
func (s *set) checkFile(ctx context.Context, t target, kinds ...capability.Kind) error {
	for _, kind := range kinds {
		err := s.guard.Check(ctx, onFile(kind, t.path, t.isDir()))
		if err == nil {
			continue
		}
		if s.mayRead(ctx, t.path, t.isDir()) {
			return err
		}
		elsewhere := &capability.Denial{Name: kind.String(), Target: disk.ToToken(t.written), Rule: "it leads somewhere that is not granted"}
		return cmp.Or(s.guard.Check(ctx, onFile(kind, t.written, false)), error(elsewhere))
	}
	return nil
}

// checkBeneath calls check for all that is in a folder, with its path from there.
func (s *set) checkBeneath(ctx context.Context, top target, check func(rel string, isDir bool) error) error {
	if !top.isDir() {
		return nil
	}
	return filepath.WalkDir(top.path, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !s.mayRead(ctx, path, d.IsDir()) {
			return &capability.Denial{Name: capability.EffectDelete.String(), Target: disk.ToToken(top.path), Rule: "it holds something that cannot be read"}
		}
		return cmp.Or(context.Cause(ctx), check(path[len(top.path):], d.IsDir()))
	})
}

// plain drops the name of the Go method from a file error, and adds a remedy.
func plain(err error, remedies map[error]string) error {
	e, ok := errors.AsType[*fs.PathError](err)
	if !ok || errors.Is(err, capability.ErrDenied) {
		return err
	}
	for cause, remedy := range remedies {
		if errors.Is(err, cause) {
			return fmt.Errorf("%s: %w; %s", shown(e.Path), e.Err, remedy)
		}
	}
	return fmt.Errorf("%s: %w", shown(e.Path), e.Err)
}
