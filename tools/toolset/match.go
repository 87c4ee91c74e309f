package toolset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/tools/fstool"
)

const (
	maxPattern = 4096
	maxQuoted  = 300 // bytes shown of a line that matches

	// A line longer than scanBuffer is searched in pieces that overlap.
	scanBuffer  = 256 << 10
	scanOverlap = 4 << 10
)

// A matcher is a regular expression, with a quick test that rules out most text.
type matcher struct {
	re *regexp.Regexp
	// Each match holds one of needles, if there are any. With folds, they are in
	// lower case, and so must the text be.
	needles [][]byte
	folds   bool
	// beyondASCII says that the pattern could miss text for being in another encoding.
	beyondASCII bool
}

func newMatcher(pattern string) (*matcher, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("the pattern is longer than the limit of %d bytes", maxPattern)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w; put a backslash before a character that is meant literally", err)
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	m := &matcher{re: re, beyondASCII: !isASCII(pattern)}
	for _, needle := range m.required(tree) {
		m.needles = append(m.needles, []byte(needle))
	}
	for i, needle := range m.needles {
		m.needles[i] = m.fold(nil, needle)
	}
	return m, nil
}

// required returns strings of which every match holds one, or nil.
func (m *matcher) required(re *syntax.Regexp) (needles []string) {
	switch re.Op {
	case syntax.OpLiteral:
		folds := re.Flags&syntax.FoldCase != 0
		m.folds = m.folds || folds
		// U+FFFD matches stray bytes too, and K and S have other cases beyond ASCII.
		for _, run := range strings.FieldsFunc(string(re.Rune), func(r rune) bool {
			return r == utf8.RuneError || folds && (r >= utf8.RuneSelf || strings.ContainsRune("KkSs", r))
		}) {
			needles = rarer(needles, []string{run})
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, sub := range re.Sub {
			needles = rarer(needles, m.required(sub))
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			choice := m.required(sub)
			if choice == nil {
				return nil
			}
			needles = append(needles, choice...)
		}
	}
	return needles
}

// rarer returns the set whose shortest string is longer.
func rarer(a, b []string) []string {
	byLength := func(a, b string) int { return len(a) - len(b) }
	if a == nil || b != nil && byLength(slices.MinFunc(b, byLength), slices.MinFunc(a, byLength)) > 0 {
		return b
	}
	return a
}

// fold lowers ASCII letters into scratch, if the needles call for that.
func (m *matcher) fold(scratch, text []byte) []byte {
	if !m.folds {
		return text
	}
	scratch = append(scratch[:0], text...)
	for i, c := range scratch {
		if 'A' <= c && c <= 'Z' {
			scratch[i] = c + 'a' - 'A'
		}
	}
	return scratch
}

type hit struct {
	line int
	text string
}

// A scanner finds the lines of one file at a time, in fixed memory.
type scanner struct {
	*matcher
	asked        textEncoding
	buf, scratch []byte

	hits    []hit
	most    int
	line    int
	midLine bool // buf starts inside a line
	enc     textEncoding
	binary  bool
	strays  bool // bytes that enc has no meaning for were quoted, or may hide a match
}

func (m *matcher) newScanner(asked textEncoding) *scanner { return &scanner{matcher: m, asked: asked} }

func (s *scanner) scanFile(f fstool.Entry, most int) ([]hit, error) {
	s.hits, s.most, s.line, s.midLine, s.strays, s.binary = nil, most, 1, false, false, false
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	if s.buf == nil {
		s.buf = make([]byte, scanBuffer)
	}
	err = errors.Join(s.scan(r), r.Close())
	return s.hits, err
}

func (s *scanner) scan(r io.Reader) error {
	// The first read fills the buffer, so that a small file takes no other.
	n, err := io.ReadFull(r, s.buf)
	if err != nil && !isEnd(err) {
		return err
	}
	s.enc = s.asked.orMarked(s.buf[:n])
	kept := copy(s.buf, s.buf[len(s.enc.bom):n])
	if s.enc.codec != nil {
		r = s.enc.reader(io.MultiReader(bytes.NewReader(bytes.Clone(s.buf[:kept])), r))
		kept = 0
	} else if isEnd(err) {
		r = bytes.NewReader(nil)
	}
	for first := true; len(s.hits) < s.most; first = false {
		n, err := io.ReadFull(r, s.buf[kept:])
		last := isEnd(err)
		data := s.buf[:kept+n]
		if err != nil && !last {
			return err
		}
		if first && isBinary(data) {
			s.binary = true
			return nil
		}
		if last {
			s.scanLines(data)
			return nil
		}
		if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
			s.scanLines(data[:end])
			kept = copy(s.buf, data[end:])
			continue
		}
		s.scanPiece(data, true)
		kept, s.midLine = copy(s.buf, from(data, len(data)-scanOverlap)), true
	}
	return nil
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func (s *scanner) mayMatch(text []byte) bool {
	if s.folds && s.needles != nil {
		s.scratch = s.fold(s.scratch, text)
		text = s.scratch
	}
	isInText := func(needle []byte) bool { return bytes.Contains(text, needle) }
	return s.needles == nil || slices.ContainsFunc(s.needles, isInText)
}

func (s *scanner) scanLines(data []byte) {
	s.strays = s.strays || s.beyondASCII && s.enc.hasStrays(data)
	if !s.mayMatch(data) {
		s.line, s.midLine = s.line+bytes.Count(data, []byte("\n")), false
		return
	}
	for line := range bytes.Lines(data) {
		if len(s.hits) == s.most {
			return
		}
		s.scanPiece(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), false)
		s.line, s.midLine = s.line+1, false
	}
}

// scanPiece searches a line, or part of one. A match against a cut end may be an
// anchor's mistake, so it is left to the piece that overlaps there.
func (s *scanner) scanPiece(text []byte, goesOn bool) {
	if n := len(s.hits); n > 0 && s.hits[n-1].line == s.line || !s.mayMatch(text) || !s.re.Match(text) {
		return
	}
	for _, at := range s.re.FindAllIndex(text, 2) {
		if s.midLine && at[0] == 0 || goesOn && at[1] == len(text) && at[0] > len(text)-scanOverlap+utf8.UTFMax {
			continue
		}
		quoted := quote(text, at[0], s.midLine)
		s.strays = s.strays || s.enc.hasStrays(quoted)
		s.hits = append(s.hits, hit{s.line, decode(quoted)})
		return
	}
}

// quote shows a line, or of a long one the part around an offset.
func quote(line []byte, at int, midLine bool) []byte {
	var before, after string
	if start := at - maxQuoted/3; len(line) > maxQuoted && start > 0 {
		line, midLine = from(line, start), true
	}
	if midLine {
		before = "[...]"
	}
	if len(line) > maxQuoted {
		after = "[...]"
	}
	return slices.Concat([]byte(before), head(line, maxQuoted), []byte(after))
}
