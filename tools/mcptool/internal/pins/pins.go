// Package pins keeps the definitions of a server's tools as they were accepted,
// in one JSON file a server.
package pins

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

const version = 1

// A Definition is a JSON object in the form that is digested: RFC 8785, except
// that numbers stay as written, since schemas often have 64-bit bounds.
type Definition jsontext.Value

// Define returns raw as a Definition, unless two parsers could read it differently.
func Define(raw []byte) (Definition, error) {
	v := jsontext.Value(bytes.Clone(raw))
	if err := v.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, err
	}
	return Definition(v), nil
}

// MarshalJSON returns d as it is.
func (d Definition) MarshalJSON() ([]byte, error) { return d, nil }

// UnmarshalJSON is [Define].
func (d *Definition) UnmarshalJSON(raw []byte) (err error) {
	*d, err = Define(raw)
	return err
}

// Digest returns "sha256:" and the hex digest of d, or "" for none.
func (d Definition) Digest() string {
	if d == nil {
		return ""
	}
	return provenance.Digest(d)
}

func (d Definition) indented() []byte {
	v := jsontext.Value(bytes.Clone(d))
	if v.Indent(jsontext.WithIndent("  ")) != nil {
		return nil // there is no definition
	}
	return append(v, '\n')
}

// An Entry is what is known of one tool.
type Entry struct {
	Accepted Definition `json:"accepted,omitzero"`
	// Offered is what the server last said, if that differs.
	Offered Definition `json:"offered,omitzero"`
}

// Diff shows what is offered against what was accepted.
func (e Entry) Diff() string {
	if e.Offered == nil {
		return ""
	}
	patch := diff.Diff("accepted", e.Accepted.indented(), "offered", e.Offered.indented())
	_, text, _ := strings.Cut(string(patch), "\n") // the first line is a command's
	return text
}

func (e Entry) equal(o Entry) bool {
	return bytes.Equal(e.Accepted, o.Accepted) && bytes.Equal(e.Offered, o.Offered)
}

// A File is the pins of one server.
type File struct {
	Version int              `json:"version"`
	Server  string           `json:"server"`
	Tools   map[string]Entry `json:"tools"`
}

func path(dir, server string) string {
	return filepath.Join(dir, fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(server))))
}

// All returns the pins of every server.
func All(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			f, err := read(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			files = append(files, f)
		}
	}
	return files, nil
}

// read never takes a damaged file for an empty one, which would pin anew.
func read(name string) (f File, err error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return File{Version: version, Tools: map[string]Entry{}}, nil
	}
	if err != nil {
		return f, err
	}
	members, _ := strictjson.Object(data)
	if v, _ := strictjson.Integer(members["version"]); v > version {
		return f, fmt.Errorf("%s has version %d, which this Writlet cannot read; upgrade it", name, v)
	}
	if json.Unmarshal(data, &f, json.RejectUnknownMembers(true)) != nil || f.Version != version || f.Tools == nil {
		return f, fmt.Errorf("%s is damaged; restore it, or remove it to pin that server's tools anew", name)
	}
	return f, nil
}

// Update replaces a tool's entry with what change makes of it, atomically among
// processes, and returns the new entry. It may call change twice.
func Update(dir, server, tool string, change func(Entry) Entry) (Entry, error) {
	name := path(dir, server)
	f, err := read(name)
	// Most requests change nothing, and need neither the lock nor a folder.
	if e := f.Tools[tool]; err != nil || change(e).equal(e) {
		return e, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Entry{}, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return Entry{}, err
	}
	defer func() { _ = lock.Unlock() }()
	if f, err = read(name); err != nil {
		return Entry{}, err
	}
	f.Server = server
	f.Tools[tool] = change(f.Tools[tool])
	return f.Tools[tool], f.write(name)
}

func (f File) write(name string) error {
	data, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	tmp, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = tmp.Write(append(data, '\n'))
	if err = errors.Join(err, tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), name)
}
