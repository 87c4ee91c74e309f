// Package filemeta carries a file's owner, ACL and extended attributes over to
// the new file that replaces it.
//
// Files are replaced by renaming, and never written in place: that could be cut
// short, and would change the file's other hard links, which no grant may cover.
//
//   - The new file is at no moment more open than it will be in the end.
//   - What cannot be kept is an error if it would change who has access, and is
//     otherwise reported.
//
// ACLs and extended attributes are carried on Linux only.
package filemeta

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// LogLabel is the event under which the log says what a replacement did not keep.
const LogLabel = "fs.replaced"

// AnyID stands for whichever owner or group a new file gets.
const AnyID = -1

// Meta is what a file or folder has besides its content and permission bits.
type Meta struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
	// Special holds the setuid, setgid and sticky bits.
	Special fs.FileMode `json:"special,omitempty"`
	// OtherLinks counts a file's other names.
	OtherLinks int `json:"other_links,omitempty"`
	// Xattrs include the ACLs. Names are escaped as in a URL, since JSON needs UTF-8.
	Xattrs map[string][]byte `json:"xattrs,omitempty"`
	// Dropped names the attributes that cannot be read, or must not pass to other content.
	Dropped []string `json:"dropped,omitempty"`
}

const specialBits = fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// None is the metadata of a new file that inherits no ACL.
func None() Meta { return Meta{UID: AnyID, GID: AnyID} }

// Of returns the metadata that a result of [os.Lstat] holds: all but the attributes.
func Of(info fs.FileInfo) Meta {
	m := None()
	m.Special = info.Mode() & specialBits
	m.readStat(info)
	return m
}

// Settable returns the part of m that a confined command may choose: the ACLs,
// the user's own attributes and the sticky bit.
func (m Meta) Settable() Meta {
	part := None()
	part.Special = m.Special & fs.ModeSticky
	part.Xattrs = map[string][]byte{}
	for name, value := range m.Xattrs {
		isUsers := strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
		if isUsers || name == accessACL || name == defaultACL {
			part.Xattrs[name] = value
		}
	}
	return part
}

// With returns m with the settable part of next laid over it. An ACL does not displace m's if it
// is a copy that lacks some names, or if next has it only from its folder, as in inherited.
// In the last case, the group's bits in next's mode are the mask of another ACL than the result has.
func (m Meta) With(next, inherited Meta) (_ Meta, isOtherMask bool) {
	next = next.Settable()
	switch acl := next.Xattrs[accessACL]; {
	case acl == nil, aclIsPartOf(acl, m.Xattrs[accessACL]):
		delete(next.Xattrs, accessACL)
	case sameValue(accessACL, acl, inherited.Xattrs[accessACL]):
		delete(next.Xattrs, accessACL)
		isOtherMask = true
	}
	merged := map[string][]byte{}
	maps.Copy(merged, m.Xattrs)
	maps.Copy(merged, next.Xattrs)
	m.Xattrs = merged
	m.Special |= next.Special
	return m, isOtherMask
}

// SameSettable reports whether the settable parts are equal, permission bits aside.
func (m Meta) SameSettable(other Meta) bool {
	m, other = m.Settable(), other.Settable()
	for name, value := range m.Xattrs {
		if theirs, ok := other.Xattrs[name]; !ok || !sameValue(name, value, theirs) {
			return false
		}
	}
	return m.Special == other.Special && len(m.Xattrs) == len(other.Xattrs)
}

func sameValue(name string, a, b []byte) bool {
	if name == accessACL {
		return bytes.Equal(aclWithPerm(a, 0), aclWithPerm(b, 0))
	}
	return bytes.Equal(a, b)
}

// Child returns what the kernel gives something that is made with perm in a
// folder that has m. A default ACL takes the place of the umask.
func (m Meta) Child(perm, umask fs.FileMode, isDir bool) (Meta, fs.FileMode) {
	child := None()
	acl := m.Xattrs[defaultACL]
	if acl == nil {
		return child, perm.Perm() &^ umask
	}
	child.Xattrs = map[string][]byte{}
	if !aclIsMinimal(acl) {
		child.Xattrs[accessACL] = acl
	}
	if isDir {
		child.Xattrs[defaultACL] = acl
	}
	return child, perm & aclPerm(acl)
}

// Losses says what no file with the permission bits perm can take over from m.
func (m Meta) Losses(perm fs.FileMode) []string {
	var losses []string
	if m.OtherLinks > 0 {
		losses = append(losses, fmt.Sprintf(
			"it is parted from its other hard links (%d), which keep the content that they had", m.OtherLinks))
	}
	if m.Special&privileges(perm) != 0 {
		losses = append(losses, "it loses its setuid or setgid bit")
	}
	if m.Dropped != nil {
		losses = append(losses, fmt.Sprintf("it loses the extended attributes %q", m.Dropped))
	}
	return losses
}

// privileges returns the bits with which a file would run as someone else. The
// kernel too clears them when an ordinary user writes to it.
func privileges(perm fs.FileMode) fs.FileMode {
	if perm&0o010 != 0 {
		return fs.ModeSetuid | fs.ModeSetgid
	}
	return fs.ModeSetuid
}

// Give sets m and perm on a file or folder that the caller has just made, open to
// its owner alone, and has filled. It returns what could not be kept.
func (m Meta) Give(f *os.File, perm fs.FileMode) (losses []string, err error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	mode := perm.Perm() | m.Special&specialBits
	if !info.IsDir() {
		mode &^= privileges(perm)
		losses = m.Losses(perm)
	} else if m.GID == AnyID {
		mode |= info.Mode() & fs.ModeSetgid // which goes with the group that it inherited
	}
	// The owner comes first, since the permissions would hold for the wrong group.
	changed, err := m.giveOwner(f, Of(info), perm)
	if err != nil {
		return nil, err
	}
	if err := m.giveXattrs(f, perm); err != nil {
		return nil, err
	}
	if info, err = f.Stat(); err != nil {
		return nil, err
	}
	// A needless chmod could clear an inherited setgid bit, or rewrite an NFSv4 ACL.
	if info.Mode()&^fs.ModeDir != mode {
		err = f.Chmod(mode)
	}
	return slices.Concat(losses, changed), err
}

// CheckOwner returns the error that [Meta.Give] would for the owner or group, by
// trying them on a file of the caller's, which it leaves as it was.
func (m Meta) CheckOwner(f *os.File, perm fs.FileMode) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	own := Of(info)
	if _, err := m.giveOwner(f, own, perm); err != nil {
		return err
	}
	if info, err = f.Stat(); err != nil {
		return err
	}
	_, err = own.giveOwner(f, Of(info), perm)
	return err
}

// giveOwner lets an owner or group change only if the old one had no rights of its own.
func (m Meta) giveOwner(f *os.File, made Meta, perm fs.FileMode) (losses []string, err error) {
	owner, group, others := perm>>6&7, perm>>3&7, perm&7
	hasACL := m.Xattrs[accessACL] != nil || m.Xattrs[nfsACL] != nil
	for _, id := range []struct {
		what      string
		want, has int
		chown     func() error
		matters   bool
	}{
		{"group", m.GID, made.GID, func() error { return f.Chown(AnyID, m.GID) }, group != others},
		{"owner", m.UID, made.UID, func() error { return f.Chown(m.UID, AnyID) }, owner != group},
	} {
		if id.want == AnyID || id.want == id.has || id.chown() == nil {
			continue
		}
		if id.matters || hasACL {
			return nil, fmt.Errorf("%w: a new file cannot be given its %s (%d), "+
				"and another would change who has access; ask the user to change the %[2]s, or to make this change",
				fs.ErrPermission, id.what, id.want)
		}
		losses = append(losses, fmt.Sprintf("its %s changes from %d to %d", id.what, id.want, id.has))
	}
	return losses, nil
}
