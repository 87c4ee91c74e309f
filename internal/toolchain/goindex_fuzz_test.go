package toolchain

import (
	"strings"
	"testing"
)

// FuzzGoIndex checks that the folder which is read from an index is in it, after its length.
func FuzzGoIndex(f *testing.F) {
	f.Add("go index v2\n\x18\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x03fmt")
	f.Add("go index v2\n\xff\xff\xff\xff\x01\x00\x00\x00\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, index string) {
		dir := firstPackage(strings.NewReader(index))
		if dir != "" && !strings.Contains(index, string([]byte{byte(len(dir))})+dir) {
			t.Errorf("got %q", dir)
		}
	})
}
