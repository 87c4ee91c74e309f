package provenance

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000000Z07:00"

// MarshalJSON returns the record as the log writes it, on one line of any
// length, with its State if it has one.
func (r Record) MarshalJSON() ([]byte, error) {
	for _, raw := range [][]byte{r.Args, r.link().Anchor} {
		if len(raw) > 0 && !jsontext.Value(raw).IsValid() {
			return nil, fmt.Errorf("record %s holds invalid JSON", r.ID)
		}
	}
	return encoder(nil).head(r.Version, r.Index).body(&r), nil
}

// UnmarshalJSON reads what [Record.MarshalJSON] writes.
func (r *Record) UnmarshalJSON(data []byte) error {
	type plain Record // without this method
	*r = Record{}
	if json.Unmarshal(data, (*plain)(r), plainText) == nil {
		return nil
	}
	*r = Record{}
	return json.Unmarshal(data, (*plain)(r), anyText)
}

func (r *Record) link() Link {
	if r.Link == nil {
		return Link{}
	}
	return *r.Link
}

// Nearly every record is read by plainText, which is the faster.
var (
	plainText = jsonv1.FormatDurationAsNano(true)
	anyText   = json.JoinOptions(plainText, json.WithUnmarshalers(json.UnmarshalFromFunc(decodeText)))
)

func decodeText(dec *jsontext.Decoder, s *string) error {
	if dec.PeekKind() != '{' {
		token, err := dec.ReadToken()
		if err == nil && token.Kind() != '"' {
			return fmt.Errorf("found %v in place of text", token.Kind())
		}
		*s = token.String()
		return err
	}
	var text struct {
		Base64 []byte `json:"base64"`
	}
	err := json.UnmarshalDecode(dec, &text)
	*s = string(text.Base64)
	return err
}

// An encoder appends JSON without reflection, since every call pays for it.
// Members with zero values are left out.
type encoder []byte

// head begins a record. It is apart from body because only the index needs
// the log's lock.
func (e encoder) head(version int, index int64) encoder {
	e = strconv.AppendInt(append(e, `{"v":`...), int64(version), 10)
	e = strconv.AppendInt(append(e, `,"index":`...), index, 10)
	return append(e, ',')
}

func (e encoder) body(r *Record) encoder {
	e = append(e, `"id":`...).quote(r.ID)
	e = append(r.Time.AppendFormat(append(e, `,"time":"`...), timeLayout), '"')
	e = e.text("salt", r.Salt).text("writer", r.Writer).text("kind", string(r.Kind))
	e = e.text("cause", r.Cause).text("token", r.Token).text("tool", r.Tool).raw("args", r.Args)
	if len(r.Withheld) > 0 {
		e = append(e.key("withheld"), '{')
		for _, name := range slices.Sorted(maps.Keys(r.Withheld)) {
			e = append(e.comma().quote(name), ':').withheld(r.Withheld[name])
		}
		e = append(e, '}')
	}
	if r.WithheldArgs != nil {
		e = e.key("withheld_args").withheld(*r.WithheldArgs)
	}
	e = e.text("decision", string(r.Decision)).text("reason", r.Reason)
	if len(r.Effects) > 0 {
		e = append(e.key("effects"), '[')
		for i := range r.Effects {
			e = e.comma().effect(&r.Effects[i])
		}
		e = append(e, ']')
	}
	e = e.outcome(r.Outcome).text("proof", r.Proof)
	if r.WithheldProof != nil {
		e = e.key("withheld_proof").withheld(*r.WithheldProof)
	}
	e = e.link(r.Link).recovery(r.Recovery)
	return append(e.number("more", int64(r.More)).text("state", string(r.State)), '}')
}

func (e encoder) effect(f *Effect) encoder {
	e = append(e, '{').text("name", f.Name).text("target", f.Target)
	if f.Dir {
		e = append(e.key("dir"), "true"...)
	}
	e = e.text("method", f.Method).text("host", f.Host).text("address", f.Address).number("size", f.Size)
	return append(e.text("digest", f.Digest).text("before", f.Before).text("after", f.After), '}')
}

func (e encoder) outcome(o *Outcome) encoder {
	if o == nil {
		return e
	}
	e = append(e.key("outcome"), '{').text("error", o.Error)
	if o.Exit != nil {
		e = strconv.AppendInt(e.key("exit"), int64(*o.Exit), 10)
	}
	e = e.number("duration_ns", int64(o.Duration)).number("size", o.Size).text("digest", o.Digest)
	return append(e.list("changed", o.Changed), '}')
}

func (e encoder) link(l *Link) encoder {
	if l == nil {
		return e
	}
	e = append(e.key("link"), '{').text("id", l.ID).text("parent", l.Parent).text("purpose", l.Purpose)
	return append(e.raw("anchor", l.Anchor).text("jws", l.JWS), '}')
}

func (e encoder) recovery(r *Recovery) encoder {
	if r == nil {
		return e
	}
	e = strconv.AppendInt(append(e.key("recovery"), `{"from":`...), r.From, 10)
	return append(e.list("live", r.Live).number("torn", int64(r.Torn)).number("lost", r.Lost), '}')
}

func (e encoder) withheld(w Withheld) encoder {
	return append(append(e, '{').text("digest", w.Digest).number("size", w.Size), '}')
}

func (e encoder) comma() encoder {
	if last := e[len(e)-1]; last == '{' || last == '[' {
		return e
	}
	return append(e, ',')
}

func (e encoder) key(name string) encoder {
	return append(append(append(e.comma(), '"'), name...), '"', ':')
}

func (e encoder) number(name string, n int64) encoder {
	if n == 0 {
		return e
	}
	return strconv.AppendInt(e.key(name), n, 10)
}

func (e encoder) text(name, s string) encoder {
	if s == "" {
		return e
	}
	return e.key(name).quote(s)
}

func (e encoder) list(name string, items []string) encoder {
	if len(items) == 0 {
		return e
	}
	e = append(e.key(name), '[')
	for _, s := range items {
		e = e.comma().quote(s)
	}
	return append(e, ']')
}

// raw appends JSON that is known to be valid.
func (e encoder) raw(name string, value []byte) encoder {
	if len(value) == 0 {
		return e
	}
	e = e.key(name)
	return append(e, value...).defuse(len(e))
}

// quote appends s as a string or, if no JSON string can hold it, as an object.
func (e encoder) quote(s string) encoder {
	if isPlain(s) {
		return append(append(append(e, '"'), s...), '"')
	}
	quoted, err := jsontext.AppendQuote(e, s)
	if err != nil {
		e = base64.StdEncoding.AppendEncode(append(e, `{"base64":"`...), []byte(s))
		return append(e, `"}`...)
	}
	return encoder(quoted).defuse(len(e))
}

// isPlain reports whether s is printable ASCII that needs no escape.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// defuse escapes, in the valid JSON from start on, the characters that JSON
// allows but a terminal or editor would act on.
func (e encoder) defuse(start int) encoder {
	i := slices.IndexFunc(e[start:], func(c byte) bool { return c >= unicode.MaxASCII })
	if i < 0 {
		return e
	}
	rest := string(e[start+i:])
	e = e[:start+i]
	for _, r := range rest {
		if r < unicode.MaxASCII || !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			e = utf8.AppendRune(e, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			e = fmt.Appendf(e, `\u%04x`, unit)
		}
	}
	return e
}
