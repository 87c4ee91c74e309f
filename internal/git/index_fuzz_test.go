package git

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

// indexOf writes an index as gitformat-index(5) describes it. Each file's size is its place.
func indexOf(names []string, version uint32, hashSize int) []byte {
	data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("DIRC"), version), uint32(len(names)))
	previous := ""
	for i, name := range names {
		id, flags := sha256.Sum256([]byte(name)), uint16(min(len(name), 0xfff))
		entry := append(binary.BigEndian.AppendUint32(make([]byte, 36), uint32(i)), id[:hashSize]...)
		if version > 2 && i%2 == 1 {
			entry = append(binary.BigEndian.AppendUint16(entry, flags|0x4000), 0x20, 0)
		} else {
			entry = binary.BigEndian.AppendUint16(entry, flags)
		}
		if version < 4 {
			entry = append(entry, name...)
			entry = append(entry, make([]byte, 8-len(entry)%8)...)
		} else {
			shared := 0
			for shared < min(len(name), len(previous)) && name[shared] == previous[shared] {
				shared++
			}
			entry = append(append(append(entry, offsetEncoding(len(previous)-shared)...), name[shared:]...), 0)
		}
		data, previous = append(data, entry...), name
	}
	checksum := sha256.Sum256(data)
	return append(data, checksum[:hashSize]...)
}

func offsetEncoding(n int) []byte {
	out := []byte{byte(n & 0x7f)}
	for n >>= 7; n > 0; n >>= 7 {
		n--
		out = slices.Insert(out, 0, 0x80|byte(n&0x7f))
	}
	return out
}

// FuzzRoundTrip checks that any names come back, in each version and with each size of hash.
func FuzzRoundTrip(f *testing.F) {
	for form := range uint8(6) {
		f.Add("a/"+strings.Repeat("long", 50)+"\x00a/m\x00b é", form)
	}
	f.Fuzz(func(t *testing.T, list string, form uint8) {
		names := strings.FieldsFunc(list, func(r rune) bool { return r == 0 })
		hashSize := []int{20, 32}[form%2]
		data := indexOf(names, uint32(2+form%3), hashSize)
		if _, ok := parseIndex(data, 20); ok && hashSize != 20 {
			t.Fatal("it passed under the wrong size of hash")
		}
		index, ok := parseIndex(data, hashSize)
		entries := index.Entries
		if !ok || len(entries) != len(names) {
			t.Fatalf("read %d of %d entries: %v", len(entries), len(names), ok)
		}
		for i, e := range entries {
			if e.Name != names[i] || e.Size != uint32(i) {
				t.Fatalf("entry %d is %q of size %d, want %q", i, e.Name, e.Size, names[i])
			}
		}
	})
}
