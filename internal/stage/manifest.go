package stage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/filemeta"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

const (
	formatVersion = 1
	manifestFile  = "/manifest.jsonl"
	objectsFolder = "/objects/"
)

// A header is the manifest's first line.
type header struct {
	Version   int       `json:"version"`
	Created   time.Time `json:"created"`
	Workspace quoted    `json:"workspace"`
	// Store, unless zero, is the id of the store that has its tokens' revocations and budgets.
	Store int64 `json:"store,omitempty"`
}

// A line is any later one. It counts whole or, if a crash tore it, not at all.
type line struct {
	// Author holds the chains of the next author. They are numbered from 0.
	Author []string `json:"author,omitempty"`
	// Entries replace those for the same paths.
	Entries []*entry `json:"entries,omitempty"`
}

// An entry is the net change to one path. It is not changed once in the table.
type entry struct {
	Path   quoted `json:"path"`
	Before node   `json:"before"` // on the host
	After  node   `json:"after"`
	Object string `json:"object,omitempty"` // holds After
	Parts  []part `json:"parts,omitempty"`  // the latest last
	// Without Meta, a path keeps what the host has there at the apply, or else inherits from its folder.
	Meta *filemeta.Meta `json:"meta,omitempty"`
}

// A part is what one author did to a path, and so has to answer for.
type part struct {
	Author  int  `json:"author"`
	Deleted bool `json:"deleted,omitempty"` // what the host has
	Wrote   node `json:"wrote,omitzero"`
	// Leads says that it wrote a folder above a granted root, which needs no grant.
	Leads bool `json:"leads,omitempty"`
	// OnlyMode says that its last edit kept the content. Own is then what it had written itself, if anything.
	OnlyMode bool `json:"only_mode,omitempty"`
	Own      node `json:"own,omitzero"`
}

func (e *entry) path() string { return string(e.Path) }

// quoted is text that need not be UTF-8, stored with Go's escapes.
type quoted string

func (q quoted) MarshalText() ([]byte, error) {
	text := strconv.Quote(string(q))
	return []byte(text[1 : len(text)-1]), nil
}

func (q *quoted) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*q = quoted(plain)
	return err
}

// appendLine adds to the manifest, which it first makes if need be.
func (s *Stage) appendLine(l line) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	if s.length == 0 {
		s.header.Created = time.Now().UTC()
		if err := encoder.Encode(s.header); err != nil {
			return err
		}
	}
	if err := encoder.Encode(l); err != nil {
		return err
	}
	f, err := os.OpenFile(s.dir()+manifestFile, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(text.Bytes(), s.length); err != nil {
		return errors.Join(err, f.Truncate(s.length), f.Close())
	}
	s.length += int64(text.Len())
	return f.Close()
}

// whole returns the manifest's complete lines.
func (s *Stage) whole() ([]byte, error) {
	text, err := os.ReadFile(s.dir() + manifestFile)
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return nil, fmt.Errorf("%q: %w", s.id, ErrNotFound)
	}
	return text, err
}

func (s *Store) load(id string) (*Stage, error) {
	stage := s.newStage(id)
	text, err := stage.whole()
	if err != nil {
		return nil, err
	}
	if err := stage.parse(text); err != nil {
		return nil, fmt.Errorf("the stage in %s cannot be read: %w", stage.dir(), err)
	}
	return stage, nil
}

func (s *Stage) parse(text []byte) error {
	s.length, s.header = int64(len(text)), header{}
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	if err := json.Unmarshal(first, &s.header); err != nil {
		return err
	}
	if s.header.Version != formatVersion {
		return fmt.Errorf("it is in format %d, and this Writlet knows only %d", s.header.Version, formatVersion)
	}
	for text := range bytes.Lines(rest) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			return err
		}
		if err := s.take(l); err != nil {
			return err
		}
	}
	return nil
}

// take adds a line to the table.
func (s *Stage) take(l line) error {
	if len(l.Author) > 0 {
		author := make(tools.Author, len(l.Author))
		for i, text := range l.Author {
			var err error
			if author[i], err = delegation.ParseChain([]byte(text)); err != nil {
				return err
			}
		}
		s.authors = append(s.authors, author)
	}
	for _, e := range l.Entries {
		if e == nil || !e.isSound(len(s.authors)) {
			return errors.New("it holds a malformed change")
		}
	}
	s.moves.follow(s.table, l, s.isOneTask)
	for _, e := range l.Entries {
		s.table.set(e)
	}
	return nil
}

// isSound reports whether e is well formed, and someone answers for all of it.
func (e *entry) isSound(authors int) bool {
	if slices.ContainsFunc(e.Parts, func(p part) bool { return p.Author < 0 || p.Author >= authors }) {
		return false
	}
	if e.Before == e.After {
		return true // it only takes a path out of the table
	}
	if name := e.path(); !path.IsAbs(name) || path.Clean(name) != name || name == "/" || len(e.Parts) == 0 {
		return false
	}
	last := e.Parts[len(e.Parts)-1]
	isDeleted := slices.ContainsFunc(e.Parts, func(p part) bool { return p.Deleted })
	switch {
	case last.Wrote != e.After, removes(e.Before, e.After) && !isDeleted:
		return false
	case last.Leads && (e.After.Kind != Folder || e.Before.Kind != Absent):
		return false
	case !slices.Contains([]Kind{Absent, File, Folder, Symlink}, e.After.Kind), e.After.Mode != e.After.Mode.Perm():
		return false
	case e.Before.Kind == Absent && e.Before != node{}, e.After.Kind == Absent && e.After != node{}:
		return false
	}
	isPlainName := e.Object == path.Base(e.Object) && strings.Trim(e.Object, "./") != ""
	return e.After.Kind == Absent || isPlainName
}

// removes reports whether going from one node to the next takes a deletion.
// Anything but a folder can be overwritten.
func removes(from, to node) bool {
	return fileop.Removes(from.Kind, to.Kind)
}
