package urlrule

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// EscapedPath returns the path of u as it was written, with only the bytes escaped
// that a URL cannot hold. Given one such byte, [url.URL.EscapedPath] escapes the
// decoded path afresh, and so turns "%2F" into "/".
func EscapedPath(u *url.URL) string {
	var b strings.Builder
	for _, c := range []byte(u.RawPath) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return (&url.URL{Path: u.Path, RawPath: b.String()}).EscapedPath()
}

// canonicalPath gives an escaped path one spelling, as RFC 3986 section 6.2.2
// does: unreserved characters bare, other escapes in upper case.
func canonicalPath(escaped string) string {
	return replaceEscapes(escaped, func(c byte) string {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0 {
			return string(c)
		}
		return fmt.Sprintf("%%%02X", c)
	})
}

// mayHoldDotDot reports whether any server might read a ".." segment in path.
// Servers differ: some decode twice, split at backslashes, or drop ";x".
func mayHoldDotDot(path string) bool {
	const maxDecodings = 4 // more than any chain of servers applies
	for range maxDecodings {
		decoded := replaceEscapes(path, func(c byte) string { return string([]byte{c}) })
		if decoded == path {
			return hasDotDot(path)
		}
		path = decoded
	}
	return true
}

func hasDotDot(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if strings.Count(segment, ".") >= 2 && strings.Trim(segment, ". \t\r\n") == "" {
			return true
		}
	}
	return false
}

func replaceEscapes(s string, with func(byte) string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if c, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				b.WriteString(with(byte(c)))
				i += 2
				continue
			}
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// pathCovers reports whether inner is outer or lies beneath it. The empty path
// stands for all paths.
func pathCovers(outer, inner string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && (outer == "" || rest == "" || rest[0] == '/' || strings.HasSuffix(outer, "/"))
}
