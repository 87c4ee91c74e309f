package undo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
)

// Every file of the store but an old file is this line, and then records. A record is its
// length and its CRC-32C, each in four bytes, and then its fields as varints and counted strings.
const (
	magic     = "writlet undo "
	firstLine = magic + "1\n"
	frameSize = 8
)

var (
	errDamaged = errors.New("its record is damaged")
	errNewer   = errors.New("a newer Writlet recorded it; upgrade")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A kind says what a record means. The values are part of the format.
type kind byte

// In a journal, one change is one or more records in lower case and then its outcome.
const (
	kindCall    kind = 'H' // path: the workspace; other: the Call in JSON
	kindStretch kind = 'T' // the changes from here on can be undone without those before
	kindCreate  kind = 'c'
	kindLink    kind = 'l' // other: the new name
	kindWrite   kind = 'w' // number: the copy, or 0 if none could be kept
	kindMeta    kind = 'm'
	kindRemove  kind = 'r' // number: as for kindWrite
	kindUnlink  kind = 'u' // a removal; number: a hard link to the file itself
	kindRename  kind = 'n' // other: the new name, where nothing is
	kindMade    kind = 'M' // state: what the next kindCreate of the change made
	kindDone    kind = 'D'
	kindFailed  kind = 'F'
	kindSettled kind = 'S' // no change; state: a file that was written, once nobody had it open
	kindClosed  kind = 'E' // the call makes no change after this time
)

// In a seal.
const (
	kindSealed   kind = 'Z' // the call is over
	kindVoid     kind = 'V' // number: the place in the journal of a record that does not count
	kindLeft     kind = 'L' // state: what the call left at path
	kindRestored kind = 'R' // state: the inode that an undo of later changes put at path
	kindUnseen   kind = 'U' // a folder above path was closed
	kindLate     kind = 'A' // path was changed after the call was over
)

// In the steps of an undo, before it commits. Each is written and then taken, and can be reversed.
const (
	kindUndo      kind = 'I' // the first; path: its calls' workspaces; other: what the log says of the undo
	kindMove      kind = 'v' // other: the new name
	kindMake      kind = 'k' // state: what to make; other: the content, if it is a file
	kindRelink    kind = 'h' // state: the file that gets the name path
	kindOverwrite kind = 'o' // other: the content; number: a copy of what it replaces; state: as it was
	kindSetMeta   kind = 'e' // state: as it was; number: the time of modification to be
)

// In the steps that take their place when it commits. Each can be taken twice.
const (
	kindCommit  kind = 'C' // the first; as kindUndo
	kindPutBack kind = 'p' // no step; the changes to path, or to the inode in state, from this time on are undone
	kindDelete  kind = 'd' // state: what is there
	kindFinish  kind = 'f' // state: the metadata for a folder
	kindForget  kind = 'g' // path: a call's folder, from the store's
	kindReseal  kind = 's' // path: likewise; the records from number up to state.size are undone
)

// kindDropped is in the list of what was pruned. Its time is a call's seal's; path: its workspace; other: a token.
const kindDropped kind = 'P'

// kindLater is in the list of later links. path: a link's id; other: that of its task's first.
const kindLater kind = 'K'

// A record is one entry of a file of the store. In a journal, state is what was at path before.
type record struct {
	kind        kind
	time        int64 // in nanoseconds since 1970, as are all times here
	path, other string
	number      int64
	state       state
}

// numbers and texts give the order of the fields in the format.
func (r *record) numbers() [13]*int64 {
	s := &r.state
	return [...]*int64{
		&r.time, &r.number, &s.mode, &s.uid, &s.gid, &s.links, &s.size, &s.modified, &s.changed,
		&s.id.device, &s.id.inode, &s.id.born, &s.sum,
	}
}

func (r *record) texts() [3]*string { return [...]*string{&r.path, &r.other, &r.state.target} }

func (r *record) appendTo(b []byte) []byte {
	start := len(b)
	b = append(b, make([]byte, frameSize)...)
	b = append(b, byte(r.kind))
	for _, n := range r.numbers() {
		b = binary.AppendVarint(b, *n)
	}
	for _, text := range r.texts() {
		b = appendText(b, *text)
	}
	if r.state.xattrs != nil {
		b = binary.AppendVarint(b, int64(len(r.state.xattrs)))
		for _, name := range slices.Sorted(maps.Keys(r.state.xattrs)) {
			b = appendText(appendText(b, name), r.state.xattrs[name])
		}
	}
	body := b[start+frameSize:]
	binary.LittleEndian.PutUint32(b[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(b[start+4:], crc32.Checksum(body, castagnoli))
	return b
}

func encode(b []byte, records []record) []byte {
	for i := range records {
		b = records[i].appendTo(b)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// parse returns the records of a file. One that is cut short at the end was never acted
// on, and is left out.
func parse(data []byte) ([]record, error) {
	rest, ok := bytes.CutPrefix(data, []byte(firstLine))
	switch {
	case ok:
	case bytes.HasPrefix([]byte(firstLine), data):
		return nil, nil
	case bytes.HasPrefix(data, []byte(magic)):
		return nil, errNewer
	default:
		return nil, errDamaged
	}
	var records []record
	for len(rest) >= frameSize {
		size, sum := binary.LittleEndian.Uint32(rest), binary.LittleEndian.Uint32(rest[4:])
		rest = rest[frameSize:]
		if uint64(size) > uint64(len(rest)) {
			break
		}
		r, ok := parseRecord(rest[:size])
		if !ok || crc32.Checksum(rest[:size], castagnoli) != sum {
			return nil, errDamaged
		}
		records = append(records, r)
		rest = rest[size:]
	}
	return records, nil
}

func parseRecord(body []byte) (r record, ok bool) {
	if len(body) == 0 {
		return r, false
	}
	r.kind = kind(body[0])
	f := fields{rest: body[1:]}
	for _, n := range r.numbers() {
		*n = f.number()
	}
	for _, text := range r.texts() {
		*text = f.text()
	}
	if len(f.rest) > 0 {
		r.state.xattrs = map[string]string{}
		for count := f.number(); count > 0 && !f.bad; count-- {
			name := f.text()
			r.state.xattrs[name] = f.text()
		}
	}
	return r, !f.bad && len(f.rest) == 0
}

// fields reads a record's body. After a bad field there is nothing left.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) number() int64 {
	n, size := binary.Varint(f.rest)
	if size <= 0 {
		*f = fields{bad: true}
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) text() string {
	size := f.number()
	if size < 0 || size > int64(len(f.rest)) {
		*f = fields{bad: true}
		return ""
	}
	text := string(f.rest[:size])
	f.rest = f.rest[size:]
	return text
}
