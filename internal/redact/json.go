package redact

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON returns a valid JSON value, the member of that name, with the credentials
// in its strings replaced. Every other byte stays as it is.
func JSON(name string, value []byte) []byte {
	w := walker{in: value, decoder: jsontext.NewDecoder(bytes.NewBuffer(value))}
	w.value(name)
	switch {
	case w.failed:
		return []byte(`"` + marker + `"`)
	case w.out == nil:
		return value
	}
	return append(w.out, value[w.copied:]...)
}

// A walker copies JSON from in to out, as far as its last change.
type walker struct {
	in, out []byte
	copied  int
	decoder *jsontext.Decoder
	failed  bool
}

// next reads a token, and returns its text and where it is.
func (w *walker) next() (string, span) {
	if w.decoder.PeekKind() != '"' {
		_, err := w.decoder.ReadToken()
		w.failed = w.failed || err != nil
		return "", span{}
	}
	raw, err := w.decoder.ReadValue()
	text, _ := jsontext.AppendUnquote(nil, raw) // the decoder has checked it
	w.failed = w.failed || err != nil
	end := int(w.decoder.InputOffset())
	return string(text), span{end - len(raw), end}
}

func (w *walker) before(end jsontext.Kind) bool { return !w.failed && w.decoder.PeekKind() != end }

func (w *walker) value(name string) {
	kind := w.decoder.PeekKind()
	text, at := w.next()
	switch kind {
	case '"':
		w.change(at, text, member(name, text))
	case '{':
		for w.before('}') {
			inner, _ := w.next()
			w.value(inner)
		}
		w.next()
	case '[':
		for w.before(']') {
			if w.decoder.PeekKind() == '"' {
				w.strings(name)
			} else {
				w.value("")
			}
		}
		w.next()
	}
}

// strings reads a row of them in an array.
func (w *walker) strings(name string) {
	var texts []string
	var places []span
	for !w.failed && w.decoder.PeekKind() == '"' {
		text, at := w.next()
		texts = append(texts, text)
		places = append(places, at)
	}
	areHeaderValues := namesHeader(name) && namesCredential(name)
	for i, clean := range words(texts) {
		if areHeaderValues {
			clean = marker
		}
		w.change(places[i], texts[i], clean)
	}
}

func member(name, text string) string {
	lower := strings.ToLower(text[:min(len(text), len("https://"))])
	switch {
	case text != "" && namesCredential(name):
		return marker
	case lower == "https://", strings.HasPrefix(lower, "http://"): // no shell will divide it
		return words([]string{text})[0]
	}
	return Text(text)
}

func (w *walker) change(at span, text, clean string) {
	if clean == text || w.failed {
		return
	}
	w.out = append(w.out, w.in[w.copied:at.start]...)
	w.out, _ = jsontext.AppendQuote(w.out, clean) // it replaces a character that was cut in two
	w.copied = at.end
}
