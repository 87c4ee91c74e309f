package filemeta

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"slices"
)

// The attributes in which Linux shows ACLs.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
	nfsACL     = "system.nfs4_acl"
)

// A POSIX ACL is a header, and then entries of a tag, permissions and an id, in
// little-endian order and sorted by tag. See linux/posix_acl_xattr.h.
const (
	aclHeaderSize = 4
	aclEntrySize  = 8

	tagOwner      = 0x01
	tagUser       = 0x02
	tagGroup      = 0x04
	tagNamedGroup = 0x08
	tagMask       = 0x10
	tagOthers     = 0x20
)

// aclClasses maps the shift of each class of permission bits to where acl holds it.
func aclClasses(acl []byte) map[int]int {
	offsets := map[int]int{}
	for at := aclHeaderSize; at+aclEntrySize <= len(acl); at += aclEntrySize {
		switch binary.LittleEndian.Uint16(acl[at:]) {
		case tagOwner:
			offsets[6] = at + 2
		case tagGroup, tagMask: // a mask comes later, and is what the group's bits show
			offsets[3] = at + 2
		case tagOthers:
			offsets[0] = at + 2
		}
	}
	return offsets
}

// aclPerm returns the permission bits that acl stands for.
func aclPerm(acl []byte) (perm fs.FileMode) {
	for shift, at := range aclClasses(acl) {
		perm |= fs.FileMode(acl[at]&7) << shift
	}
	return perm
}

// aclWithPerm returns acl as a chmod would leave it.
func aclWithPerm(acl []byte, perm fs.FileMode) []byte {
	acl = bytes.Clone(acl)
	for shift, at := range aclClasses(acl) {
		acl[at] = byte(perm >> shift & 7)
	}
	return acl
}

// aclIsMinimal reports whether permission bits can say all that acl does.
func aclIsMinimal(acl []byte) bool { return len(acl) <= aclHeaderSize+3*aclEntrySize }

// aclIsPartOf reports whether part is whole, but for its permission bits and any named entries that it lacks.
func aclIsPartOf(part, whole []byte) bool {
	if len(part) < aclHeaderSize || len(whole)%aclEntrySize != aclHeaderSize {
		return false
	}
	rest := aclWithPerm(part, 0)[aclHeaderSize:]
	for entry := range slices.Chunk(aclWithPerm(whole, 0)[aclHeaderSize:], aclEntrySize) {
		var has bool
		rest, has = bytes.CutPrefix(rest, entry)
		if tag := binary.LittleEndian.Uint16(entry); !has && tag != tagUser && tag != tagNamedGroup {
			return false
		}
	}
	return len(rest) == 0
}
