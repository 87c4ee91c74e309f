package delegation_test

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/writlet/writlet/delegation"
)

// journalAround returns a file of counters with one acknowledged record, under good checksums.
func journalAround(entries []byte) []byte {
	const magic, generation = "writlet counters 1\n", 1<<63 | 7
	table, size := crc32.MakeTable(crc32.Castagnoli), uint64(len(magic)+28)
	b := []byte(magic)
	for _, n := range []uint64{generation, size, size + 8 + uint64(len(entries))} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(b, table))
	b = binary.BigEndian.AppendUint32(b, uint32(len(entries)))
	return append(binary.BigEndian.AppendUint32(b, crc32.Update(7, table, entries)), entries...)
}

// countersForEver returns those among entries that never expire, and whether entries are well formed.
func countersForEver(entries []byte) (map[string]int64, bool) {
	kept := map[string]int64{}
	for ok := len(entries) > 0; ok; {
		var e struct {
			Size         uint32
			Value, Until int64
		}
		n, err := binary.Decode(entries, binary.BigEndian, &e)
		if ok = err == nil && e.Value >= 0 && int64(e.Size) <= int64(len(entries)-n); ok {
			name := string(entries[n:][:e.Size])
			if kept[name] = e.Value; e.Until != 0 {
				delete(kept, name)
			}
			if entries = entries[n+len(name):]; len(entries) == 0 {
				return kept, true
			}
		}
	}
	return nil, false
}

// FuzzJournal gives a store any record, and then changes one byte or tears the
// file. The store must fail, or remember exactly what was acknowledged.
func FuzzJournal(f *testing.F) {
	entry := "\x00\x00\x00\x09" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "revoked:a"
	f.Add([]byte(entry+entry), []byte("\x00\x00\x00\x30torn"), uint16(0), byte(0))
	f.Add([]byte(entry), []byte{}, uint16(66), byte(1))
	dir := f.TempDir()
	must(delegation.OpenFolderStore(dir))
	f.Fuzz(func(t *testing.T, entries, torn []byte, at uint16, flip byte) {
		data := journalAround(entries)
		data[int(at)%len(data)] ^= flip
		must(0, os.WriteFile(filepath.Join(dir, "counters"), append(data, torn...), 0o600))
		want, wellFormed := countersForEver(entries)
		store, err := delegation.OpenFolderStore(dir)
		if (err == nil) != (wellFormed && flip == 0) {
			t.Fatalf("opening gave %v", err)
		} else if err != nil {
			return
		}
		names := slices.Collect(maps.Keys(want))
		for i, value := range must(store.Read(t.Context(), names)) {
			if value != want[names[i]] {
				t.Errorf("%q is %d, want %d", names[i], value, want[names[i]])
			}
		}
	})
}
