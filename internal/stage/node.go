package stage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/writlet/writlet/internal/fileop"
)

// A Kind is a type of file.
type Kind = fileop.Kind

// The kinds. Special files can be deleted, but never staged.
const (
	Absent  = fileop.Absent
	File    = fileop.File
	Folder  = fileop.Folder
	Symlink = fileop.SymlinkFile
	Special = fileop.Special
)

// A node is all that counts of what is at a path. The zero node is nothing.
type node struct {
	Kind Kind        `json:"kind,omitempty"`
	Mode fs.FileMode `json:"mode,omitempty"` // permission bits alone
	Size int64       `json:"size,omitempty"`
	// Digest is of a file's content or a symlink's target.
	Digest string `json:"digest,omitempty"`
}

// outline returns the node for info, less its digest.
func outline(info fs.FileInfo) node {
	switch {
	case info == nil:
		return node{}
	case info.IsDir():
		return node{Kind: Folder, Mode: info.Mode().Perm()}
	case info.Mode().IsRegular():
		return node{Kind: File, Mode: info.Mode().Perm(), Size: info.Size()}
	case info.Mode()&fs.ModeSymlink != 0:
		return node{Kind: Symlink, Size: info.Size()}
	}
	return node{Kind: Special}
}

func (n node) hasContent() bool { return n.Kind == File || n.Kind == Symlink }

// usable lets the owner read what is staged, so that it can be shown and copied.
func (n node) usable() node {
	switch n.Kind {
	case File:
		n.Mode |= 0o400
	case Folder:
		n.Mode |= 0o700
	}
	return n
}

// at calls f with a name for a path that passes through no symlink. f must not
// follow one at its end.
func at(name string, f func(pinned string) error) error {
	dir, base := path.Split(name)
	return inFolder(dir, func(pinned string) error { return f(pinned + base) })
}

func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// lstat returns nil if nothing is at name, or only by way of a symlink.
func lstat(name string) (info fs.FileInfo, err error) {
	err = at(name, func(pinned string) error {
		info, err = os.Lstat(pinned)
		return err
	})
	if isGone(err) {
		return nil, nil
	}
	return info, err
}

func namesIn(dir string) (names []string, err error) {
	err = inFolder(dir, func(pinned string) error {
		f, err := os.Open(pinned)
		if err != nil {
			return err
		}
		names, err = f.Readdirnames(-1)
		return errors.Join(err, f.Close())
	})
	slices.Sort(names)
	return names, err
}

// open returns the content of a file, or the target of a symlink.
func open(name string, kind Kind) (content io.ReadCloser, err error) {
	err = at(name, func(pinned string) error {
		if kind == Symlink {
			target, err := os.Readlink(pinned)
			content = io.NopCloser(strings.NewReader(target))
			return err
		}
		f, err := os.OpenFile(pinned, readFlags, 0)
		if err != nil {
			return err
		}
		if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
			return errors.Join(conflict(name), f.Close())
		}
		content = f
		return nil
	})
	return content, err
}

// copyContent copies what open gives to w, and returns its digest.
func copyContent(ctx context.Context, w io.Writer, name string, kind Kind) (digest string, err error) {
	content, err := open(name, kind)
	if err != nil {
		return "", err
	}
	defer func() { _ = content.Close() }()
	const piece = 4 << 20 // between looks at ctx, since a sparse file can be vast
	h := sha256.New()
	for err == nil {
		if err = context.Cause(ctx); err == nil {
			_, err = io.CopyN(io.MultiWriter(h, w), content, piece)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil)), nil
}

// describe returns what is at name.
func describe(ctx context.Context, name string) (node, error) {
	info, err := lstat(name)
	n := outline(info)
	if err != nil || !n.hasContent() {
		return n, err
	}
	if n.Digest, err = copyContent(ctx, io.Discard, name, n.Kind); errors.Is(err, fs.ErrPermission) {
		// It can still be deleted or replaced.
		n.Digest, err = fmt.Sprint("unreadable:", info.ModTime().UnixNano()), nil
	}
	return n, err
}

// read returns all of the content at name, which must be that of n.
func read(ctx context.Context, name string, n node) (string, error) {
	var text strings.Builder
	err := copyExactly(ctx, &text, name, n)
	return text.String(), err
}

func copyExactly(ctx context.Context, w io.Writer, name string, n node) error {
	digest, err := copyContent(ctx, w, name, n.Kind)
	if err == nil && digest != n.Digest {
		return conflict(name)
	}
	return err
}

// create makes n at a name where nothing is, with the content at from. It is
// always a new file, so no attribute or special bit of the other comes with it.
// A file or folder is open to its owner alone until finish gives it a mode.
func create(ctx context.Context, name string, n node, from string, finish func(f *os.File) error) error {
	switch n.Kind {
	case Folder:
		return createFolder(name, finish)
	case Symlink:
		target, err := read(ctx, from, n)
		if err != nil {
			return err
		}
		return at(name, func(pinned string) error { return os.Symlink(target, pinned) })
	}
	return createFile(name, func(f *os.File) error {
		if err := copyExactly(ctx, f, from, n); err != nil {
			return err
		}
		return finish(f)
	})
}

func createFile(name string, fill func(*os.File) error) error {
	return at(name, func(pinned string) error {
		f, err := os.OpenFile(pinned, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(fill(f), f.Close())
	})
}

func createFolder(name string, finish func(*os.File) error) error {
	return at(name, func(pinned string) error {
		if err := os.Mkdir(pinned, 0o700); err != nil {
			return err
		}
		f, err := os.OpenFile(pinned, readFlags|folderFlag, 0)
		if err != nil {
			return err
		}
		return errors.Join(finish(f), f.Close())
	})
}

// setFolderMode keeps the setgid and sticky bits that the host gave a folder.
func setFolderMode(name string, mode fs.FileMode) error {
	return inFolder(name, func(pinned string) error {
		info, err := os.Stat(pinned)
		if err != nil {
			return err
		}
		return os.Chmod(pinned, mode.Perm()|info.Mode()&(fs.ModeSetgid|fs.ModeSticky))
	})
}

func syncFile(name string) error {
	return at(name, func(pinned string) error {
		f, err := os.OpenFile(pinned, readFlags, 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}

// syncAll works side by side, so that the file system can share one commit among
// many. It passes over what is gone, or cannot be opened.
func syncAll(names []string) error {
	var g errgroup.Group
	g.SetLimit(16)
	for _, name := range names {
		g.Go(func() error {
			if err := syncFile(name); !isGone(err) && !errors.Is(err, fs.ErrPermission) {
				return err
			}
			return nil
		})
	}
	return g.Wait()
}

// removeAll removes name and all beneath it, whatever their modes.
func removeAll(name string) error {
	err := at(name, func(pinned string) error {
		if os.RemoveAll(pinned) == nil {
			return nil
		}
		makeRemovable(pinned)
		return os.RemoveAll(pinned)
	})
	if isGone(err) {
		return nil
	}
	return err
}

// byPath sorts each folder just before all that it holds.
func byPath(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}
