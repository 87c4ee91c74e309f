// Package keyfile reads and writes the files that hold keys, tokens and anchors.
package keyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/writlet/writlet/delegation"
)

// maxSize is above any key, token or trust file, however it was saved.
const maxSize = 2 << 20

// Read reads a private JWK.
func Read(path string) (*delegation.Key, error) { return parse(path, delegation.ParseKey) }

// ReadPublic reads a public JWK.
func ReadPublic(path string) (delegation.PublicKey, error) {
	return parse(path, delegation.ParsePublicKey)
}

// ReadChain reads a token.
func ReadChain(path string) (delegation.Chain, error) { return parse(path, delegation.ParseChain) }

// ReadAnchors reads a trust file.
func ReadAnchors(path string) ([]delegation.Anchor, error) {
	return parse(path, delegation.ParseAnchors)
}

func parse[T any](path string, from func([]byte) (T, error)) (v T, err error) {
	data, err := ReadAtMost(path, maxSize)
	if err != nil {
		return v, err
	}
	if v, err = from(data); err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

// ReadAtMost reads a file, which may be a pipe, of up to limit bytes.
func ReadAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return data, errors.Join(err, f.Close())
}

// Create writes key to a new file of mode 0600. The file appears whole or not at
// all, and one that exists is never replaced: the error then matches fs.ErrExist.
func Create(path string, key *delegation.Key) error {
	jwk, err := key.JWK()
	if err != nil {
		return err
	}
	return create(path, jwk)
}

// CreateAnchor writes a trust file of one anchor, as [Create] writes a key.
func CreateAnchor(path string, a delegation.Anchor) error {
	data, err := json.Marshal([]delegation.Anchor{a})
	if err != nil {
		return err
	}
	return create(path, data)
}

func create(path string, line []byte) error {
	tmp, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err == nil {
		defer func() { _ = os.Remove(tmp.Name()) }()
		_, err = tmp.Write(append(line, '\n'))
		if err = errors.Join(err, tmp.Sync(), tmp.Close()); err == nil {
			err = os.Link(tmp.Name(), path)
		}
	}
	if err != nil {
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // the temporary name means nothing to the user
		}
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	syncDir(filepath.Dir(path))
	return nil
}

// syncDir is best effort, since Windows cannot sync a folder.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
