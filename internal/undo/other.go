//go:build !linux

package undo

import (
	"context"
	"fmt"
	"os"
)

var errSystem = fmt.Errorf("%w: it needs Linux", ErrOff)

// A Name is where a change is made.
type Name struct{ Path string }

// A Recorder keeps nothing on this system.
type Recorder struct{}

// Record calls do.
func (*Recorder) Record(do func() error, _ ...Change) error { return do() }

// A Store holds nothing on this system.
type Store struct{}

// Open returns a store that says that undo is off.
func Open(string, func(event, text string) error) (*Store, error) { return &Store{}, nil }

// Folder returns nil.
func (*Store) Folder() (*os.File, error) { return nil, nil }

// NoteLink does nothing.
func (*Store) NoteLink(_, _ string) error { return nil }

// Begin does nothing.
func (*Store) Begin() error { return nil }

// End does nothing.
func (*Store) End(string) (lost []string, err error) { return nil, nil }

// Record calls work.
func (*Store) Record(_ Call, work func(*Recorder) error) (lost []string, err error) {
	return nil, work(nil)
}

// TakeBack fails with [ErrOff].
func (*Store) TakeBack(context.Context, string) (Remains, error) { return Remains{}, errSystem }

// Retract does nothing.
func (*Store) Retract(_, _ string) error { return nil }

// List fails with [ErrOff].
func (*Store) List(string, Selection) ([]Summary, error) { return nil, errSystem }

// Undo fails with [ErrOff].
func (*Store) Undo(context.Context, string, Selection) (Report, error) { return Report{}, errSystem }

// Preview fails with [ErrOff].
func (*Store) Preview(string, Selection) (Report, []Difference, error) {
	return Report{}, nil, errSystem
}
