package secret

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Mask overwrites secrets with asterisks, byte for byte, so that lengths and
// offsets in what surrounds them stay true. The zero Mask changes nothing.
type Mask struct {
	forms   [][]byte
	escaped []escapable
	longest int
	// isFreeText says that some secret holds more than the characters of a token.
	isFreeText bool
}

// Add has m hide value: as it is, escaped for a URL, JSON or HTML, and inside base64.
// The value must hold no line break, as no header's value does.
func (m *Mask) Add(value string) {
	m.AddLiteral(value, url.QueryEscape(value)) // the second is for a header's name
	m.AddLiteral(base64Forms(value)...)
	if e := newEscapable(value); e.longest() > len(value) {
		m.escaped = append(m.escaped, e)
		m.longest = max(m.longest, e.longest())
	}
}

// AddLiteral has m hide these texts, only as they are.
func (m *Mask) AddLiteral(texts ...string) {
	for _, text := range texts {
		if text != "" && !slices.ContainsFunc(m.forms, func(f []byte) bool { return string(f) == text }) {
			m.forms = append(m.forms, []byte(text))
			m.longest = max(m.longest, len(text))
			m.isFreeText = m.isFreeText || slices.ContainsFunc([]byte(text), isOutsideTokens)
		}
	}
}

// isOutsideTokens reports whether b is in no usual token, nor in any escape of one.
func isOutsideTokens(b byte) bool {
	return b <= ' ' || b > '~' || strings.IndexByte(`"'(),<>[]{}`, b) >= 0
}

// settled returns the length of the part of data that no secret can continue from.
func (m *Mask) settled(data []byte) int {
	least := max(len(data)-max(m.longest-1, 0), 0)
	for end := len(data); end > least; end-- {
		b := data[end-1]
		if b == '\n' || !m.isFreeText && isOutsideTokens(b) {
			return end
		}
	}
	return least
}

// base64Forms returns the characters that value alone decides, at each of the
// three offsets that a user name before it can give.
func base64Forms(value string) (forms []string) {
	const shortest = 8 // fewer characters turn up by chance in a large download
	for offset := range 3 {
		text := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		// A character holds 6 bits. Those at either end are shared with what is around the value.
		from := (offset*8 + 5) / 6
		to := (offset + len(value)) * 8 / 6
		if to-from >= shortest {
			forms = append(forms, text[from:to])
		}
	}
	return forms
}

// cover overwrites in dst what matches in src. With the two apart, secrets that
// overlap are each found.
func (m *Mask) cover(dst, src []byte) {
	for _, form := range m.forms {
		coverAll(dst, src, func(rest []byte) (int, int) { return bytes.Index(rest, form), len(form) })
	}
	for _, e := range m.escaped {
		coverAll(dst, src, e.find)
	}
}

// coverAll takes from find the offset and length of the first match in what is left, or -1.
func coverAll(dst, src []byte, find func(rest []byte) (offset, length int)) {
	for at, covered := 0, 0; ; at++ {
		i, length := find(src[at:])
		if i < 0 {
			return
		}
		at += i
		for covered = max(covered, at); covered < at+length; covered++ {
			dst[covered] = '*'
		}
	}
}

// Text returns s, masked.
func (m *Mask) Text(s string) string {
	out := []byte(s)
	m.cover(out, []byte(s))
	return string(out)
}

// Header returns a masked copy of h. A field whose name holds a secret is left
// out, in whatever case: parsing has changed that.
func (m *Mask) Header(h http.Header) http.Header {
	out := make(http.Header, len(h))
	for name, values := range h {
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(m.forms, func(f []byte) bool { return bytes.Contains(lower, bytes.ToLower(f)) }) {
			continue
		}
		out[name] = nil
		for _, v := range values {
			out[name] = append(out[name], m.Text(v))
		}
	}
	return out
}

// Reader returns r, masked wherever its reads happen to divide it.
//
// It holds back only an unfinished word, or line if a secret is free text, so that
// streams of events are not delayed. How much never depends on whether those bytes
// begin a secret: that would let one be guessed a byte at a time.
func (m *Mask) Reader(r io.Reader) io.Reader { return &maskedReader{mask: m, from: r} }

// ErrFound ends a screened stream that holds a secret.
var ErrFound = errors.New("it holds a secret")

// Screen is Reader for bytes that must not change. In place of masking a secret,
// it fails with [ErrFound] before the first byte of one.
func (m *Mask) Screen(r io.Reader) io.Reader { return &maskedReader{mask: m, from: r, screens: true} }

type maskedReader struct {
	mask       *Mask
	screens    bool
	from       io.Reader
	raw, clean []byte // the same bytes, before and after masking
	ready      int    // how many of them are settled
	err        error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for r.ready == 0 && r.err == nil && len(p) > 0 {
		r.fill(p)
	}
	n := copy(p, r.clean[:r.ready])
	r.raw = slices.Delete(r.raw, 0, n)
	r.clean = slices.Delete(r.clean, 0, n)
	r.ready -= n
	if r.ready > 0 {
		return n, nil
	}
	return n, r.err
}

// fill reads through scratch, and leaves nothing in it.
func (r *maskedReader) fill(scratch []byte) {
	var n int
	n, r.err = r.from.Read(scratch)
	r.raw = append(r.raw, scratch[:n]...)
	r.clean = append(r.clean, scratch[:n]...)
	clear(scratch[:n])
	r.mask.cover(r.clean, r.raw)
	if r.screens && !bytes.Equal(r.clean, r.raw) {
		r.err = ErrFound
		return
	}
	// After any other error the held bytes are dropped: they may be most of a secret.
	if r.err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		r.ready = len(r.raw)
	} else {
		r.ready = r.mask.settled(r.raw)
	}
}
