package secret

import (
	"net/http"
	"strings"
	"testing"
)

// FuzzInsert checks that a value goes only into a header that is seen to ask for
// it, and that a server which echoes the header gives nothing away.
func FuzzInsert(f *testing.F) {
	f.Add("Bearer ", "$", "", false)
	f.Add(" basic  ", "user:$", "==", true)
	f.Add("Basic ", "$$", ", $", true)
	f.Fuzz(func(t *testing.T, before, middle, after string, encode bool) {
		withStandIn := strings.NewReplacer("$", StandIn("A")).Replace
		if middle = withStandIn(middle); encode {
			middle = basic(middle)
		}
		text := withStandIn(before) + middle + withStandIn(after)
		h, mask := http.Header{"Authorization": {text}}, maskOf(value)
		mentioned := Mentioned(h, "A")
		mask.AddLiteral(Insert(h, "A", value)...)
		if changed := h.Get("Authorization") != text; changed != mentioned {
			t.Fatalf("mentioned is %v, and the header became %q", mentioned, h)
		}
		echo := &http.Request{Header: mask.Header(h)}
		if user, password, _ := echo.BasicAuth(); strings.Contains(echo.Header.Get("Authorization")+" "+user+":"+password, value) {
			t.Fatalf("the echo is %q", echo.Header)
		}
	})
}
