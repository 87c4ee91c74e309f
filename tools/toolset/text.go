package toolset

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// isBinary judges, as git does, by a NUL near the start.
func isBinary(start []byte) bool { return bytes.IndexByte(start[:min(len(start), sniffed)], 0) >= 0 }

const sniffed = 8000

// decode reads UTF-8, and shows any other byte as U+FFFD.
func decode(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return string(bytes.Runes(data))
}

// head returns at most n bytes from the start of data, ending between characters.
func head(data []byte, n int) []byte {
	if len(data) <= n {
		return data
	}
	for back := 0; back < utf8.UTFMax && back <= n; back++ {
		if utf8.RuneStart(data[n-back]) {
			return data[:n-back]
		}
	}
	return data[:n]
}

// from returns data from byte i on, or from the next character after it.
func from(data []byte, i int) []byte {
	for ahead := range utf8.UTFMax {
		if i+ahead >= len(data) || utf8.RuneStart(data[i+ahead]) {
			return data[min(i+ahead, len(data)):]
		}
	}
	return data[i:]
}

// ends keeps the start and the end of a stream.
type ends struct {
	first, last []byte
	total       int64
}

func (e *ends) Write(data []byte) (int, error) {
	const half = maxOutput / 2
	e.total += int64(len(data))
	n := min(len(data), half+1-len(e.first)) // one more, to see where a character ends
	e.first, e.last = append(e.first, data[:n]...), append(e.last, data[max(n, len(data)-half):]...)
	if extra := len(e.last) - half; extra > 0 {
		e.last = e.last[:copy(e.last, e.last[extra:])]
	}
	return len(data), nil
}

func (e *ends) String() string {
	if e.total == int64(len(e.first)+len(e.last)) {
		return decode(bytes.Join([][]byte{e.first, e.last}, nil))
	}
	first, last := head(e.first, len(e.first)-1), from(e.last, 0)
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", decode(first), e.total-int64(len(first)+len(last)), decode(last))
}

// A listing is lines of output, up to a count and to maxOutput.
type listing struct {
	text  strings.Builder
	lines int
	most  int
	cut   bool
}

// add reports whether there was room.
func (l *listing) add(line string) bool {
	l.cut = l.cut || l.lines == l.most || l.text.Len()+len(line) >= maxOutput
	if l.cut {
		return false
	}
	l.lines++
	l.text.WriteString(line + "\n")
	return true
}

// result ends the listing with a remedy if it was cut.
func (l *listing) result(ifEmpty, remedy string) string {
	switch {
	case l.cut:
		return fmt.Sprintf("%s[Cut after %d lines; there are more. %s]\n", l.text.String(), l.lines, remedy)
	case l.lines == 0:
		return ifEmpty + "\n"
	}
	return l.text.String()
}
