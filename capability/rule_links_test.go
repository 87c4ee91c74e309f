package capability_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
)

var linking = must(capability.NewScope(map[string]capability.Args{
	"tool": {"x": capability.Links(capability.Vouched("site"))},
}))

func saying(text string) capability.Call {
	return must(capability.ParseCall("tool", must(json.Marshal(map[string]string{"x": text}))))
}

func linksOnlyTo(host, text string) bool {
	return linking.Check(saying(text).Given(func(v capability.Value) bool { return v.Text == host })) == nil
}

func TestLinksAreFound(t *testing.T) {
	for text, want := range map[string]bool{
		"No link, e.g. in notes.txt.": true, "See https://A.test/x, or (www.b.test).": false,
		"See https://A.test/x, [or](//a.test) a.test/y.": true, "b.test/x": false, "b.test?q=1": false,
		"https://a.test@b.test/": false, "https://a.test)@b.test/": false, "http:b.test": false,
		"https://a.test/x\u00a0https://b.test/": false, "https://a.test/x\u3000b.test/y": false,
		"https://a.test/x\fhttps://b.test/": false, "javascript://a.test/%0aopen": false,
	} {
		if got := linksOnlyTo("a.test", text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// FuzzLinks checks that no text hides a plain link that follows it, and that the links found are
// no longer than the text, but for a bounded part each: so the finder goes over a text once.
func FuzzLinks(f *testing.F) {
	for _, seed := range []string{"https://a.test/", "a.bc/(@", "www.a)", "//é", "a.a.a.a:1", "http:'", "a://\u2003"} {
		f.Add(seed, uint8(200))
	}
	f.Fuzz(func(t *testing.T, piece string, times uint8) {
		text := strings.Repeat(piece, 1+int(times))
		if len(text) > 1<<13 || !utf8.ValidString(text) {
			return
		}
		var found []string
		call := saying(text + "\u00a0https://last.test/").Given(func(v capability.Value) bool {
			found = append(found, v.Text)
			return true
		})
		if err := linking.Check(call); err != nil || !slices.Contains(found, "https://last.test/") {
			t.Fatalf("%v: found %q", err, found)
		}
		const mostAdded = 1024 // a scheme, and the 998 bytes after a link that cannot be read
		if size := len(strings.Join(found, "")); len(found) > 1+len(text) || size > len(text)+mostAdded*len(found) {
			t.Fatalf("%d bytes gave %d links, of %d bytes", len(text), len(found), size)
		}
	})
}

func BenchmarkLinks(b *testing.B) {
	for name, piece := range map[string]string{"prose": "Some words. ", "labels": "a.", "links": "a.bc/("} {
		call := saying(strings.Repeat(piece, 1<<16/len(piece))).Given(func(capability.Value) bool { return true })
		b.Run(name, func(b *testing.B) {
			b.SetBytes(1 << 16)
			for b.Loop() {
				must(0, linking.Check(call))
			}
		})
	}
}
