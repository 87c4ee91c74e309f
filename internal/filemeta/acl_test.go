package filemeta

import (
	"bytes"
	"io/fs"
	"testing"
)

// FuzzACL checks that setting an ACL's permission bits changes those and no more.
func FuzzACL(f *testing.F) {
	const anyID = "\xff\xff\xff\xff"
	f.Add([]byte("\x02\x00\x00\x00"+"\x01\x00\x06\x00"+anyID+"\x02\x00\x07\x00\x01\x00\x00\x00"+
		"\x04\x00\x00\x00"+anyID+"\x10\x00\x07\x00"+anyID+"\x20\x00\x00\x00"+anyID), uint32(0o451))
	f.Add([]byte("\x02\x00\x00\x00\x01\x00\x06"), uint32(0o777))
	f.Fuzz(func(t *testing.T, acl []byte, bits uint32) {
		perm := fs.FileMode(bits).Perm()
		set := aclWithPerm(acl, perm)
		if got := aclPerm(set); got&^perm != 0 || len(aclClasses(acl)) == 3 && got != perm {
			t.Errorf("set %o, and read %o", perm, got)
		}
		if !bytes.Equal(aclWithPerm(set, 0), aclWithPerm(acl, 0)) {
			t.Errorf("%x became %x", acl, set)
		}
	})
}
