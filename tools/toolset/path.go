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
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/fileop/guarded"
)

// A filename is a path as a model gives it. One that a line of JSON text cannot
// carry is shown quoted, and is taken back in that form.
type filename string

func (n *filename) UnmarshalText(text []byte) error {
	// A folder made under this name invites "rm -rf ~".
	if first, _, _ := strings.Cut(string(text), "/"); first == "~" {
		return errors.New(`"~" does not mean the home folder here: ` +
			`give an absolute path, or "./~" for a file of that name`)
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

// relativeTo shortens a path that is in the workspace.
func relativeTo(workspace, path string) string {
	if rel, err := filepath.Rel(workspace, path); err == nil && filepath.IsLocal(rel) {
		path = rel
	}
	return filepath.ToSlash(path)
}

func (s *set) planner(ctx context.Context) *fileop.Planner {
	return guarded.Planner(ctx, s.guard, s.tree)
}

// locate returns where a name leads now. That serves to explain and to remember:
// package fstool decides on the object that it opens.
func (s *set) locate(ctx context.Context, name string) disk.Place {
	return s.planner(ctx).Locate(name, true)
}

// locateEntry does not follow a last symlink, as a move or a removal does not.
func (s *set) locateEntry(ctx context.Context, name string) disk.Place {
	return s.planner(ctx).Locate(name, false)
}

func (s *set) mayRead(ctx context.Context, at disk.Place) bool {
	return s.planner(ctx).MayRead(at.Path, at.IsDir())
}

// check returns the denial that package fstool would give for op, if any.
func (s *set) check(ctx context.Context, op fileop.Op) (*fileop.Plan, error) {
	plan, err := s.planner(ctx).Decide(op)
	if !errors.Is(err, capability.ErrDenied) {
		return plan, context.Cause(ctx) // any other fault is for the call itself to find
	}
	return plan, plan.Discreet(err)
}

func (s *set) checkFile(ctx context.Context, verb fileop.Verb, name filename) error {
	_, err := s.check(ctx, fileop.Op{Verb: verb, Name: string(name), All: true})
	return err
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
