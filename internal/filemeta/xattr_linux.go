package filemeta

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Read returns the metadata of what is at path, which may be a symlink.
func Read(path string) (Meta, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Meta{}, err
	}
	m := Of(info)
	list, err := sized(func(buf []byte) (int, error) { return unix.Llistxattr(path, buf) })
	if err != nil && !isUnset(err) {
		return Meta{}, fmt.Errorf("listing its extended attributes: %w", err)
	}
	m.Xattrs = map[string][]byte{}
	for name := range strings.FieldsFuncSeq(string(list), func(r rune) bool { return r == 0 }) {
		if name == "security.ima" || name == "security.evm" {
			continue // digests of the old file, which the kernel works out anew
		}
		value, err := sized(func(buf []byte) (int, error) { return unix.Lgetxattr(path, name, buf) })
		isClosed := errors.Is(err, fs.ErrPermission) && strings.HasPrefix(name, "user.")
		switch {
		case isClosed || name == "security.capability":
			m.Dropped = append(m.Dropped, url.PathEscape(name))
		case err == nil:
			m.Xattrs[url.PathEscape(name)] = value
		case !isUnset(err):
			return Meta{}, fmt.Errorf("reading its attribute %q: %w", name, err)
		}
	}
	return m, nil
}

// sized calls get for the size of a value, and then for the value.
func sized(get func(buf []byte) (int, error)) ([]byte, error) {
	size, err := get(nil)
	if err != nil || size == 0 {
		return []byte{}, err
	}
	buf := make([]byte, size)
	size, err = get(buf)
	if err != nil {
		return nil, err
	}
	return buf[:size], nil
}

func isUnset(err error) bool {
	return errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported)
}

// CheckWritable returns an error if this process could not write to the file at
// path in place. A rename onto it would not heed the file's own permissions.
func CheckWritable(path string) error {
	return unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS)
}

func (m Meta) giveXattrs(f *os.File, perm fs.FileMode) error {
	fd := int(f.Fd())
	for _, name := range []string{accessACL, defaultACL} {
		// It may have inherited them from its folder.
		if size, _ := unix.Fgetxattr(fd, name, nil); size <= 0 || m.Xattrs[name] != nil {
			continue
		}
		if err := unix.Fremovexattr(fd, name); err != nil {
			return fmt.Errorf("removing the ACL that it inherits: %w", err)
		}
	}
	for name, value := range m.Xattrs {
		if name == accessACL || name == nfsACL {
			continue
		}
		if err := setXattr(fd, name, value); err != nil {
			return err
		}
	}
	// An ACL comes last, since it may take away the right to set the others.
	if acl := m.Xattrs[accessACL]; acl != nil {
		return setXattr(fd, accessACL, aclWithPerm(acl, perm))
	}
	if acl := m.Xattrs[nfsACL]; acl != nil {
		return setXattr(fd, nfsACL, acl)
	}
	return nil
}

func setXattr(fd int, escaped string, value []byte) error {
	name, err := url.PathUnescape(escaped)
	if err != nil {
		return err
	}
	// Setting a security label takes a right that having the same one does not.
	has, err := sized(func(buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) })
	if err == nil && bytes.Equal(has, value) {
		return nil
	}
	if err := unix.Fsetxattr(fd, name, value, 0); err != nil {
		return fmt.Errorf("a new file cannot be given its attribute %q: %w; "+
			"ask the user to remove that, or to make this change", name, err)
	}
	return nil
}
