package delegation

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"time"
)

// A journal file is a header and then records. Integers are big-endian.
//
//	header: "writlet counters 1\n", generation (8), base (8), end (8), CRC-32C (4)
//	record: size (4), CRC-32C (4), entries
//	entry:  name's size (4), value (8), kept until in Unix microseconds or 0 (8), name
//
// A record is the outcome of one Add. The header's end moves past it only once
// it is synced, which is what tells a write that a crash tore (after end, and
// ignored) from damage (before it). A sound record after end counts, so the
// header needs no sync of its own.
const (
	journalKind  = "writlet counters "
	journalMagic = journalKind + "1\n"

	headerSize     = len(journalMagic) + 3*8 + 4
	recordOverhead = 4 + 4
	entryOverhead  = 4 + 8 + 8
)

var (
	errDamaged = errors.New("the store is damaged")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A position is the end of the sound records in one journal file.
type position struct {
	generation uint64 // random, and new at each compaction
	base       int64  // the size of the file when it was made
	end        int64
}

// needsCompaction keeps the cost of compacting proportional to what was appended.
func (p position) needsCompaction() bool { return p.end > 2*p.base+32<<10 }

func (p position) header() []byte {
	b := []byte(journalMagic)
	for _, n := range []uint64{p.generation, uint64(p.base), uint64(p.end)} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func readPosition(f *os.File) (position, error) {
	b := make([]byte, headerSize)
	if _, err := f.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return position{}, err
	}
	if version, ok := bytes.CutPrefix(b, []byte(journalKind)); ok && isLaterVersion(version) {
		return position{}, fmt.Errorf("%s is in a newer format; upgrade Writlet", f.Name())
	}
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[len(journalMagic)+8*i:]) }
	p := position{field(0), int64(field(1)), int64(field(2))}
	if !bytes.Equal(b, p.header()) {
		return position{}, fmt.Errorf("%w, in its header", errDamaged)
	}
	return p, nil
}

// isLaterVersion reports whether b begins with a line that holds a number over 1.
func isLaterVersion(b []byte) bool {
	digits, _, _ := bytes.Cut(b, []byte("\n"))
	version, _ := strconv.ParseUint(string(digits), 10, 16)
	return version > 1
}

// checksum covers the generation, so that what a crash leaves of an older
// file's blocks is no record.
func (p position) checksum(entries []byte) uint32 {
	return crc32.Update(uint32(p.generation), castagnoli, entries)
}

func (p position) record(cs counters) []byte {
	b := make([]byte, recordOverhead)
	for name, c := range cs {
		var until int64
		if !c.until.IsZero() {
			until = c.until.Add(time.Microsecond - 1).UnixMicro()
		}
		b = binary.BigEndian.AppendUint32(b, uint32(len(name)))
		b = binary.BigEndian.AppendUint64(b, uint64(c.value))
		b = binary.BigEndian.AppendUint64(b, uint64(until))
		b = append(b, name...)
	}
	binary.BigEndian.PutUint32(b, uint32(len(b)-recordOverhead))
	binary.BigEndian.PutUint32(b[4:], p.checksum(b[recordOverhead:]))
	return b
}

// entries returns those of the record that data starts with, if it is sound.
func (p position) entries(data []byte) ([]byte, bool) {
	if len(data) < recordOverhead {
		return nil, false
	}
	size := int64(binary.BigEndian.Uint32(data))
	rest := data[recordOverhead:]
	if size == 0 || size > int64(len(rest)) {
		return nil, false
	}
	return rest[:size], p.checksum(rest[:size]) == binary.BigEndian.Uint32(data[4:])
}

// append adds a record at p, in place of any torn one, and syncs it.
func (p position) append(path string, changed counters) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	record := p.record(changed)
	if _, err = f.WriteAt(record, p.end); err == nil {
		p.end += int64(len(record))
		err = cmp.Or(f.Truncate(p.end), f.Sync())
	}
	if err == nil {
		_, err = f.WriteAt(p.header(), 0)
	}
	return errors.Join(err, f.Close())
}

// newJournal returns the contents of a file that holds just these counters.
func newJournal(cs counters) []byte {
	p := position{generation: rand.Uint64() | 1<<63} // never that of the zero position
	var record []byte
	if len(cs) > 0 {
		record = p.record(cs)
	}
	p.base = int64(headerSize + len(record))
	p.end = p.base
	return append(p.header(), record...)
}

// compareEvery is how long a journal trusts the bytes that it has already read.
// Restoring a backup changes them, and may leave the header and the size as they were.
const compareEvery = 250 * time.Millisecond

// A journal is the counters that a file holds up to a position.
type journal struct {
	position
	table
	sum      uint32    // of all the records read
	compared time.Time // when the file last had that sum
}

// catchUp reads what has been added to the file since the last time. If the file
// has lost anything, it fails and forgets nothing.
func (j *journal) catchUp(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it was only read
	committed, err := readPosition(f)
	if err != nil {
		return err
	}
	if committed.generation != j.generation {
		return j.reload(f, committed)
	}
	if time.Since(j.compared) >= compareEvery {
		if err := j.compare(f); err != nil {
			return err
		}
	}
	return j.readOn(f, committed)
}

// reload reads a file that has taken the place of the last.
func (j *journal) reload(f *os.File, committed position) error {
	start := position{committed.generation, committed.base, int64(headerSize)}
	next := journal{position: start, compared: time.Now()}
	if err := next.readOn(f, committed); err != nil {
		return err
	}
	now := time.Now()
	for name, known := range j.counters {
		// Compaction drops only what has expired.
		if _, kept := next.counters[name]; !kept && !known.expired(now) {
			return fmt.Errorf("%w: it has lost counters", errDamaged)
		}
	}
	*j = next
	return nil
}

func (j *journal) compare(f *os.File) error {
	began := time.Now()
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(sum, io.NewSectionReader(f, int64(headerSize), j.end-int64(headerSize))); err != nil {
		return err
	}
	if sum.Sum32() != j.sum {
		return fmt.Errorf("%w: its earlier records have changed", errDamaged)
	}
	j.compared = began
	return nil
}

func (j *journal) readOn(f *os.File, committed position) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() < j.end {
		return fmt.Errorf("%w: it has been cut short", errDamaged)
	}
	data := make([]byte, info.Size()-j.end)
	n, err := f.ReadAt(data, j.end)
	if err != nil && !errors.Is(err, io.EOF) { // a writer may be dropping a torn record
		return err
	}
	if !j.apply(data[:n]) || j.end < committed.end {
		return fmt.Errorf("%w, at byte %d", errDamaged, j.end)
	}
	return nil
}

// apply takes in records up to the first that is not sound. It reports false if
// a sound one makes no sense.
func (j *journal) apply(data []byte) bool {
	for {
		entries, ok := j.entries(data)
		if !ok {
			return true
		}
		if !j.load(entries) {
			return false
		}
		size := recordOverhead + len(entries)
		j.sum = crc32.Update(j.sum, castagnoli, data[:size])
		j.end += int64(size)
		data = data[size:]
	}
}

func (t *table) load(entries []byte) bool {
	for len(entries) >= entryOverhead {
		size := int64(binary.BigEndian.Uint32(entries))
		rest := entries[entryOverhead:]
		c := counter{value: int64(binary.BigEndian.Uint64(entries[4:]))}
		if size > int64(len(rest)) || c.value < 0 {
			return false
		}
		if until := int64(binary.BigEndian.Uint64(entries[12:])); until != 0 {
			c.until = time.UnixMicro(until)
		}
		t.set(string(rest[:size]), c)
		entries = rest[size:]
	}
	return len(entries) == 0
}

// replaceFile leaves path with its old contents or all of data. Only the holder
// of the lock may call it.
func replaceFile(path string, data []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // which cannot open a folder for that
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
