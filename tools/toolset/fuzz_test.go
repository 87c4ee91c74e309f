package toolset

import (
	"bytes"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// FuzzGrep checks that the quick test finds the lines that the expression alone does.
func FuzzGrep(f *testing.F) {
	f.Add(`(?i)ne+dle|mask\b`, []byte("a NEEDLE\r\nma\u017fk\nnone"))
	f.Add(`^(func|var) \w+\x{FFFD}$`, []byte("\ufefffunc a\xff\n"))
	f.Add(`café$`, []byte("caf\xe9\ncafé\n"))
	buf := make([]byte, scanBuffer)
	f.Fuzz(func(t *testing.T, pattern string, data []byte) {
		m, err := newMatcher(pattern)
		if err != nil || isBinary(data) || (textEncoding{}).orMarked(data).codec != nil || len(data) >= len(buf) {
			return
		}
		var got, want []int
		for i, line := range slices.Collect(bytes.Lines(bytes.TrimPrefix(data, []byte(bom)))) {
			if m.re.Match(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))) {
				want = append(want, i+1)
			}
		}
		s := &scanner{matcher: m, buf: buf, most: len(buf), line: 1}
		must(t, s.scan(bytes.NewReader(data)))
		for _, h := range s.hits {
			got = append(got, h.line)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("found the lines %v, want %v", got, want)
		}
	})
}

// FuzzEdit checks that an edit does to the text what strings.ReplaceAll does,
// whatever the file's line ends.
func FuzzEdit(f *testing.F) {
	f.Add([]byte("a\r\nbé\nc\r\n"), "a\nb", "a\n\nx", false)
	f.Add([]byte("caf\xe9 caf\xe9"), "é", "e", true)
	f.Fuzz(func(t *testing.T, data []byte, before, after string, all bool) {
		if before == "" || !utf8.ValidString(before) || !utf8.ValidString(after) {
			return // a call's arguments are never so
		}
		edited, count, err := replace(data, textEncoding{}, before, after, all)
		enc := textEncoding{}.orMarked(data)
		if err == nil && !enc.isDeclared() && !utf8.Valid(data) && !bytes.Equal(beyondASCII(edited), beyondASCII(data)) {
			t.Fatalf("a file of unknown encoding became %q", edited)
		}
		if err != nil || !utf8.Valid(data) || strings.Contains(before, "\r") {
			return
		}
		bare := strings.NewReplacer("\r", "").Replace
		text := strings.ReplaceAll(string(data[len(enc.bom):]), "\r\n", "\n")
		want := enc.bom + strings.ReplaceAll(text, before, after)
		if bare(string(edited)) != bare(want) || count != strings.Count(text, before) || count > 1 && !all {
			t.Fatalf("%d edits gave %q, want %q", count, edited, want)
		}
	})
}

func beyondASCII(data []byte) []byte {
	return slices.DeleteFunc(bytes.Clone(data), func(c byte) bool { return c < utf8.RuneSelf })
}

// FuzzRewrite checks that writing back a file's text, as it was shown, changes no byte.
func FuzzRewrite(f *testing.F) {
	f.Add([]byte(bom + "a\r\nb\na\nc"))
	f.Add([]byte(utf16BE))
	f.Fuzz(func(t *testing.T, data []byte) {
		enc := textEncoding{}.orMarked(data)
		text, err := enc.decode(data)
		must(t, err)
		content := strings.ReplaceAll(string(text), "\r\n", "\n")
		takenAsGiven := strings.Contains(content, "\r\n") || strings.HasPrefix(content, bom)
		if isBinary(text) || enc.hasStrays(text) || takenAsGiven {
			return
		}
		if got, err := conform(content, textEncoding{}, data); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

// FuzzBraces checks that a pattern's choices match the names that doublestar does.
func FuzzBraces(f *testing.F) {
	f.Add("*.{go,m{d,od}}", "go.mod")
	f.Add("{a,}{b,c}", "c")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		choices := expand(pattern)
		// Outside these, the two give braces and classes different precedence.
		if strings.ContainsAny(pattern+name, `\[/`) || strings.Count(pattern, "*") > 1 || !utf8.ValidString(pattern) || !doublestar.ValidatePattern(pattern) ||
			!fs.ValidPath(name) || len(choices) > maxChoices || len(pattern) > 64 {
			return
		}
		got := slices.ContainsFunc(choices, func(choice string) bool {
			return strings.ContainsAny(choice, "{}") || doublestar.MatchUnvalidated(choice, name)
		})
		if got != doublestar.MatchUnvalidated(pattern, name) {
			t.Fatalf("the choices are %q", choices)
		}
	})
}

// FuzzPage checks that any page becomes valid text, in proportion to its size.
func FuzzPage(f *testing.F) {
	f.Add([]byte(`<h1>é</h1><ul><li><b><a href="/x">a<p>b</ul><table><tr><td colspan=9>c<tr><td><td></table><script>x</script><pre>` + "\xff```"))
	at := &url.URL{Scheme: "https", Host: "example.com", Path: "/a/b"}
	f.Fuzz(func(t *testing.T, page []byte) {
		if text := markdown(page, at); !utf8.ValidString(text) || len(text) > 100*len(page)+4*maxCells {
			t.Fatalf("%d bytes became %d: %.200q", len(page), len(text), text)
		}
	})
}
