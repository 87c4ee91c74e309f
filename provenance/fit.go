package provenance

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"time"
)

// Escaping makes text at most six times longer. These limits leave room on one
// line for any single effect, and for any record less its lists and arguments.
const (
	maxName = 256
	maxText = 4096
	// maxBody leaves room for a record's version, index and count of lines.
	maxBody = maxRecordSize - 64
	// linkPiece is how much of a link's JWS goes on one line.
	linkPiece = 48 << 10
)

// stamp gives r what makes it unique.
func (r *Record) stamp(writer string) {
	var salt [16]byte
	_, _ = rand.Read(salt[:]) // never fails
	r.Version = formatVersion
	r.Writer = writer
	r.Time = time.Now().UTC().Truncate(time.Microsecond)
	r.Salt = base64.RawURLEncoding.EncodeToString(salt[:])
	if r.ID == "" {
		r.ID = NewID()
	}
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s... (%d bytes, %s)", s[:limit], len(s), Digest([]byte(s)))
}

// clip cuts overlong text, in copies of whatever r shares with its caller.
func (r *Record) clip() {
	r.Cause = clip(r.Cause, maxName)
	r.Token = clip(r.Token, maxName)
	r.Subject = clip(r.Subject, maxName)
	r.Tool = clip(r.Tool, maxName)
	r.Code = clip(r.Code, maxName)
	r.Reason = clip(r.Reason, maxText)
	r.Effects = slices.Clone(r.Effects)
	for i := range r.Effects {
		e := &r.Effects[i]
		e.Target = clip(e.Target, maxText)
		for _, s := range [...]*string{&e.Name, &e.Facts, &e.Method, &e.Host,
			&e.Address, &e.Digest, &e.Before, &e.After} {
			*s = clip(*s, maxName)
		}
	}
	if r.Outcome == nil {
		return
	}
	o := *r.Outcome
	o.Error = clip(o.Error, maxText)
	o.Digest = clip(o.Digest, maxName)
	o.Changed = slices.Clone(o.Changed)
	for i, path := range o.Changed {
		o.Changed[i] = clip(path, maxText)
	}
	r.Outcome = &o
}

// excess returns by how many bytes r overflows a line.
func (r *Record) excess() int { return len(r.body()) - maxBody }

// lines encodes r, without heads, as one line if it can. Otherwise it
// withholds what it must from r and moves its lists to lines that follow.
func (r *Record) lines() (first []byte, more [][]byte) {
	if first = r.body(); len(first) <= maxBody {
		return first, nil
	}
	// The lists are set aside while r shrinks, so that no argument is withheld to make room for them.
	effects, outcome, link := r.Effects, r.Outcome, r.Link
	r.Effects = nil
	if outcome != nil {
		bare := *outcome
		bare.Changed = nil
		r.Outcome = &bare
	}
	if link != nil {
		bare := *link
		bare.JWS = ""
		r.Link = &bare
	}
	r.shrink()
	bare := *r
	r.Effects, r.Outcome, r.Link = effects, outcome, link
	if first = r.body(); len(first) <= maxBody {
		return first, nil
	}
	for _, part := range r.parts() {
		part.Kind = kindMore
		part.Cause = r.ID
		part.Token = r.Token
		part.stamp(r.Writer)
		more = append(more, part.body())
	}
	bare.More = len(more)
	return bare.body(), more
}

// parts spreads r's lists over records that each fit on a line.
func (r *Record) parts() []Record {
	var parts []Record
	for _, effects := range batches(r.Effects) {
		parts = append(parts, Record{Effects: effects})
	}
	if r.Outcome != nil {
		for _, paths := range batches(r.Outcome.Changed) {
			parts = append(parts, Record{Outcome: &Outcome{Changed: paths}})
		}
	}
	for piece := range slices.Chunk([]byte(r.link().JWS), linkPiece) {
		parts = append(parts, Record{Link: &Link{JWS: string(piece)}})
	}
	return parts
}

func batches[T any](items []T) [][]T {
	const room = maxBody - 4<<10 // the rest holds the ids, time and salt
	var all [][]T
	used := room
	for _, item := range items {
		size := len(encode(&item)) + 1
		used += size
		if used > room {
			all = append(all, nil)
			used = size
		}
		all[len(all)-1] = append(all[len(all)-1], item)
	}
	return all
}

// join adds to r the next of its parts, and reports whether part is that.
func (r *Record) join(part *Record) bool {
	if r.More <= 0 || part.Kind != kindMore || part.Cause != r.ID || len(r.link().JWS) > maxLink {
		return false
	}
	r.More--
	r.Effects = append(r.Effects, part.Effects...)
	if r.Outcome != nil && part.Outcome != nil {
		r.Outcome.Changed = append(r.Outcome.Changed, part.Outcome.Changed...)
	}
	if r.Link != nil {
		r.Link.JWS += part.link().JWS
	}
	if part.State != Sealed {
		r.State = part.State
	}
	return true
}
