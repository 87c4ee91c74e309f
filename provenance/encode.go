package provenance

import (
	"fmt"
	"time"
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
	data, err := json.Marshal((*fields)(&r), recordText)
	if err != nil {
		return nil, fmt.Errorf("record %s: %w", r.ID, err)
	}
	return escapeControls(data), nil
}

// fields is a Record without its methods for JSON.
type fields Record

// UnmarshalJSON reads what [Record.MarshalJSON] writes.
func (r *Record) UnmarshalJSON(data []byte) error {
	*r = Record{}
	return json.Unmarshal(data, (*fields)(r), recordText)
}

func (r *Record) link() Link {
	if r.Link == nil {
		return Link{}
	}
	return *r.Link
}

// A binaryText stands for a string that is not UTF-8, such as some file names.
type binaryText struct {
	Base64 []byte `json:"base64"`
}

func decodeText(dec *jsontext.Decoder, s *string) error {
	if dec.PeekKind() != '{' {
		token, err := dec.ReadToken()
		if err == nil && token.Kind() != '"' {
			return fmt.Errorf("found %v in place of text", token.Kind())
		}
		*s = token.String()
		return err
	}
	var text binaryText
	err := json.UnmarshalDecode(dec, &text)
	*s = string(text.Base64)
	return err
}

var recordText = json.JoinOptions(
	jsonv1.FormatDurationAsNano(true),
	json.Deterministic(true),
	jsontext.PreserveRawStrings(true), // an approval covers the arguments as they were spelt
	json.WithMarshalers(json.JoinMarshalers(json.MarshalToFunc(encodeText), json.MarshalToFunc(encodeTime))),
	json.WithUnmarshalers(json.UnmarshalFromFunc(decodeText)),
)

// encodeText writes an object for what no JSON string can hold.
func encodeText(enc *jsontext.Encoder, s *string) error {
	if utf8.ValidString(*s) {
		return enc.WriteToken(jsontext.String(*s))
	}
	return json.MarshalEncode(enc, binaryText{[]byte(*s)})
}

func encodeTime(enc *jsontext.Encoder, t *time.Time) error {
	return enc.WriteToken(jsontext.String(t.Format(timeLayout)))
}

// encode returns v as the log writes it, with nothing that a terminal would act on.
func encode[T any](v *T) []byte {
	data, err := json.Marshal(v, recordText)
	if err != nil {
		panic(err) // only raw JSON could fail, and that has been checked
	}
	return escapeControls(data)
}

// escapeControls escapes the characters that JSON allows but a terminal or editor would
// act on. It leaves all others, so that arguments stay as an approval saw them.
func escapeControls(valid []byte) []byte {
	out := make([]byte, 0, len(valid))
	for _, r := range string(valid) {
		if r < unicode.MaxASCII || !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// head begins a record's line. It is apart from body because only the index needs
// the log's lock.
func head(version int, index int64) []byte {
	return fmt.Appendf(nil, `{"v":%d,"index":%d,`, version, index)
}

// body is the rest of the line.
func (r *Record) body() []byte { return encode((*fields)(r))[len(head(r.Version, r.Index)):] }
