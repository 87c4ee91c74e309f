package provenance

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// enter checks that a segment begins where the one before it ended.
func (v *verifier) enter(first int64) error {
	size := v.commit.edge.Size
	switch {
	case v.suspect != nil:
		return v.suspect
	case v.commit.lines() > 0:
		return damage(v.last.locate(), "the segment should end with a checkpoint after this record")
	case first > size:
		at := Location{Index: size, File: filepath.Base(segmentPath("", size))}
		return damage(at, "records %d to %d are missing: a segment, or the end of one, was deleted", size, first-1)
	case first < size:
		at := Location{Index: first, File: filepath.Base(segmentPath("", first))}
		return damage(at, "the segment overlaps the one before it")
	}
	return nil
}

func (v *verifier) take(l *line) error {
	if s := l.seal(); s != nil {
		return v.takeSeal(s, l)
	}
	if !l.whole && !l.long && parseSeal(l.data[:len(l.data)-1]) != nil {
		return v.badSeal("its newline was changed")
	}
	index := v.commit.edge.Size
	here := place{Location: v.at(index, "")}
	copy(here.start[:], l.data)
	if r := l.record(); r != nil && r.Index == index {
		v.takeRecord(r, here)
		v.records.add(r, l.size)
	} else if err := l.newer(); err != nil {
		v.newer = fmt.Errorf("%v: %w", here.locate(), err)
	} else {
		v.takeUnexpected(l, r, here)
	}
	v.last = here
	if len(v.places) < maxCommitLines {
		v.places = append(v.places, here)
	}
	v.commit.add(l.hash(), l.size)
	for _, c := range v.claims {
		c.differs = c.differs || c.N == index+1 && c.Tree != v.commit.edge.Tree()
	}
	return nil
}

func (v *verifier) takeRecord(r *Record, here place) {
	if r.Kind != KindRecovered || r.Recovery == nil {
		return
	}
	if r.Recovery.From == v.commit.from {
		v.suspect = nil
	}
	if r.Recovery.Lost > 0 && v.lost == nil {
		v.lost = damage(here.locate(),
			"when this was written, records up to %d had been signed and then cut or changed", r.Recovery.Lost-1)
	}
}

// takeUnexpected notes a line that is not the record expected. Judgment waits, since
// a recovery may follow.
func (v *verifier) takeUnexpected(l *line, r *Record, here place) {
	v.torn++
	if v.suspect != nil && (!v.looksTorn || l.torn()) {
		if v.suspect.Index == here.Index-1 && v.ifSeal != nil && resemblesSeal(l.data) {
			v.suspect = v.ifSeal // a stray newline split the checkpoint
		}
		return
	}
	v.looksTorn = l.torn()
	v.ifSeal = nil
	if !v.looksTorn && here.locate().ID == "" && v.commit.lines() > 0 {
		v.ifSeal = v.badSeal("it is unreadable")
	}
	switch {
	case r != nil:
		v.suspect = damage(here.locate(),
			"the line here has the index %d: a record was deleted, moved, inserted or changed", r.Index)
	case v.ifSeal != nil && resemblesSeal(l.data):
		v.suspect = v.ifSeal
	default:
		v.suspect = damage(here.locate(), "the line is unreadable: it was changed or inserted")
	}
}

func resemblesSeal(data []byte) bool {
	return bytes.HasPrefix(data, []byte(sealPrefix)) || bytes.Contains(data, []byte(`,"edge":[`))
}

// badSeal blames the line just read, and names the record before it.
func (v *verifier) badSeal(format string, args ...any) *DamageError {
	if v.commit.edge.Size == 0 {
		return damage(v.at(0, ""), "the checkpoint in its place is wrong: "+format, args...)
	}
	return damage(v.at(v.last.Index, v.last.locate().ID), "the checkpoint after it is wrong: "+format, args...)
}

func (v *verifier) takeSeal(s *seal, l *line) error {
	t, err := openCheckpoint(s.Note, v.key)
	switch {
	case err == nil && t != v.commit.edge.Tree():
		return v.diagnose(s, t)
	case v.suspect != nil:
		return v.suspect
	case err != nil:
		return v.badSeal("%q", err.Error())
	case v.commit.lines() == 0:
		return v.badSeal("it repeats another")
	}
	// The signature covers the tree, and the tree decides every other byte.
	if !bytes.Equal(encode(v.commit.seal(s.Note)), l.data) || !canonical(s.Note) {
		// A seal that begins k lines into the commit shows that another stood there.
		k := s.From - v.commit.from
		if k > 0 && k < int64(len(v.places)) && bytes.Equal(s.Hints, v.commit.hints[k*hintSize:]) {
			return damage(v.places[k-1].locate(), "the checkpoint after it was deleted or moved")
		}
		return v.badSeal("it was changed")
	}
	if v.lost != nil {
		return v.lost
	}
	for _, c := range v.claims {
		if c.differs {
			return damage(v.placeOf(c.N-1),
				"the records up to it are not those that %s signs: the log was rewritten", c.source)
		}
	}
	if v.newer != nil {
		return v.newer
	}
	v.report.Size = t.N
	v.report.Checkpoint = s.Note
	v.report.Checkpoints++
	v.report.Torn += v.torn
	v.commit.restart()
	v.places = v.places[:0]
	v.torn = 0
	v.records.release(Sealed)
	return nil
}

// canonical reports whether a valid checkpoint has one signature, spelt in the
// one way. Base64 has spare bits, which the note package ignores.
func canonical(signed string) bool {
	signature := strings.TrimSuffix(signed[strings.LastIndexByte(signed, ' ')+1:], "\n")
	raw, err := base64.StdEncoding.DecodeString(signature)
	return err == nil && base64.StdEncoding.EncodeToString(raw) == signature && strings.Count(signed, "\n") == 5
}

// diagnose finds why the lines read do not make the tree t that s truly signs.
func (v *verifier) diagnose(s *seal, t tlog.Tree) *DamageError {
	if s.From == v.commit.from {
		for k := range min(len(v.places), len(s.Hints)/hintSize) {
			if v.suspect != nil && v.suspect.Index <= v.places[k].Index {
				break
			}
			if span := s.Hints[k*hintSize:][:hintSize]; !bytes.HasPrefix(v.commit.hints[k*hintSize:], span) {
				return damage(v.places[k].locate(), "it is not the record that was signed")
			}
		}
	}
	size := v.commit.edge.Size
	switch {
	case v.suspect != nil:
		return v.suspect
	case t.N > size:
		return damage(v.at(size, ""), "it is missing: the checkpoint in its place signs records up to %d", t.N-1)
	case t.N < size && s.From == v.commit.from:
		return damage(v.placeOf(t.N), "it was inserted or moved: the next checkpoint does not sign it")
	case t.N < size:
		return v.badSeal("it belongs after record %d", t.N-1)
	}
	return damage(v.placeOf(v.commit.from), "it, or another record up to %d, is not the one that was signed", size-1)
}

// placeOf locates a line of the current commit, or the end of the log.
func (v *verifier) placeOf(index int64) Location {
	if k := index - v.commit.from; k >= 0 && k < int64(len(v.places)) {
		return v.places[k].locate()
	}
	return Location{Index: index, File: v.name, Line: v.number + 1}
}

func (v *verifier) end() (*Report, error) {
	if v.suspect != nil && !v.looksTorn {
		return nil, v.suspect
	}
	for _, c := range v.claims {
		switch size := v.commit.edge.Size; {
		case c.N > size:
			return nil, damage(v.placeOf(size),
				"it is missing: the log was cut short, for %s signs records up to %d", c.source, c.N-1)
		case c.N > v.report.Size:
			return nil, damage(v.placeOf(c.N-1),
				"the checkpoint after it is missing or cut short, though %s has it", c.source)
		}
	}
	if v.first < v.start.Size { // Open makes the first segment, so this is the wrong folder or an emptied one
		return nil, fmt.Errorf("there is no log in %s: it has no file %s", v.dir, v.name)
	}
	if err := cmp.Or(v.headErr, v.newer); err != nil {
		return nil, err
	}
	v.report.Unsealed = v.commit.lines()
	if v.report.Unsealed > 0 {
		v.report.FirstUnsealed = new(v.placeOf(v.commit.from))
	}
	v.records.release(Unsealed)
	v.records.finish()
	v.progress.finish()
	if v.err != nil {
		return nil, v.err
	}
	return new(v.report), nil
}
