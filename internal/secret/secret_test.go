package secret

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const value = "real/value+0123456789"

func maskOf(values ...string) *Mask {
	m := new(Mask)
	for _, v := range values {
		m.Add(v)
	}
	return m
}

func basic(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestInsert(t *testing.T) {
	a, b := StandIn("A"), StandIn("B")
	if a != StandIn("A") || a == b {
		t.Fatalf("stand-ins %q and %q", a, b)
	}
	for before, after := range map[string]string{
		"Bearer " + a:              "Bearer " + value,
		a + "," + b + "," + a:      value + "," + b + "," + value,
		"Basic " + basic("me:"+a):  "Basic " + basic("me:"+value),
		"basic  " + basic(a+":"):   "Basic " + basic(value+":"),
		"Basic " + a:               "Basic " + value, // the secret is already encoded
		"Basic " + basic("me:"+b):  "Basic " + basic("me:"+b),
		"Bearer " + basic("me:"+a): "Bearer " + basic("me:"+a),
	} {
		h := http.Header{"X": {before}}
		if got := Mentioned(h, "A"); got != (before != after) {
			t.Errorf("%q is mentioned: %v", before, got)
		}
		if Insert(h, "A", value); h.Get("X") != after {
			t.Errorf("%q became %q, want %q", before, h.Get("X"), after)
		}
	}
}

func TestMaskedForms(t *testing.T) {
	m := maskOf(value)
	for _, form := range []string{
		value, `real\/value+0123456789`, "real%2Fvalue%2B0123456789",
		"real%2fvalue+0123456789", "real/value%2B0123456789", `real/value\u002B0123456789`, "real/value&#43;0123456789", "real&#x2F;value+0123456789",
	} {
		if got := m.Text("<" + form + ">"); got != "<"+strings.Repeat("*", len(form))+">" {
			t.Errorf("%q became %q", form, got)
		}
	}
	for _, form := range []string{"a+%22b%22%25%C3%A9%26", `a \"b\"%\u00e9\u0026`, "a &quot;b&#034;%é&amp;"} {
		if got := maskOf(`a "b"%é&`).Text(form + "."); got != strings.Repeat("*", len(form))+"." {
			t.Errorf("%q became %q", form, got)
		}
	}
	for _, user := range []string{"", "a", "ab", "abc"} {
		if got := m.Text(basic(user + ":" + value)); strings.Count(got, "*") < len(value)*4/3-1 {
			t.Errorf("with the user %q: %q", user, got)
		}
	}
	if got := maskOf("abcd", "cdef", "xyxy").Text("abcdef xyxyxy"); got != "****** ******" {
		t.Errorf("overlapping secrets became %q", got)
	}
	if got := maskOf("top-secret").Header(http.Header{"X-Top-Secret": {"1"}, "Y": {"top-secret"}}); len(got) != 1 || got.Get("Y") != "**********" {
		t.Errorf("headers became %v", got)
	}
}

func TestABrokenStreamKeepsItsEnd(t *testing.T) {
	broken := errors.New("broken")
	for _, end := range []string{value[:20], strings.Repeat("z", 20)} {
		got, err := io.ReadAll(maskOf(value).Reader(io.MultiReader(strings.NewReader("line\n"+end), iotest.ErrReader(broken))))
		if string(got) != "line\n" || !errors.Is(err, broken) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestReaderObeysItsInterface(t *testing.T) {
	m, text := maskOf(value), strings.Repeat("some text "+value+"\n"+value, 50)
	if err := iotest.TestReader(m.Reader(strings.NewReader(text)), []byte(m.Text(text))); err != nil {
		t.Error(err)
	}
}

func FuzzMask(f *testing.F) {
	for size := range len(value) + 2 {
		f.Add(value, []byte("a"+value+value+"\n"+value[:9]), uint8(size))
	}
	f.Add("%/%", []byte("%25%2F%25%/%&#47;%"), uint8(1))
	f.Add("aa", []byte("aaaaa\naa"), uint8(0))
	f.Fuzz(func(t *testing.T, secret string, data []byte, size uint8) {
		if secret == "" || strings.ContainsAny(secret, "\n*") {
			return
		}
		var pieces []io.Reader
		for piece := range slices.Chunk(data, int(size)+1) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		m := maskOf(secret)
		got, err := io.ReadAll(m.Reader(io.MultiReader(pieces...)))
		if err != nil || string(got) != m.Text(string(data)) || len(got) != len(data) || bytes.Contains(got, []byte(secret)) {
			t.Fatalf("got %q, %v; whole, it is %q", got, err, m.Text(string(data)))
		}
	})
}
