package httptool

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// FuzzArguments compares what a token is shown with what a handler would read by the standard library.
func FuzzArguments(f *testing.F) {
	f.Add("to=a&b=%20", "application/json", []byte(`{"amount": 5.0, "n": {"a": [null, "\u00e9"]}}`))
	f.Add("", "application/x-www-form-urlencoded", []byte(`{"a": "&amount=500&"}`))
	f.Add("a=1&a=2", "application/a+json; charset=UTF-8", []byte(`{"a": 1} {}`))
	f.Fuzz(func(t *testing.T, query, contentType string, body []byte) {
		r := &http.Request{
			Method: http.MethodPost, URL: &url.URL{RawQuery: query},
			Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(bytes.NewReader(body)),
		}
		m, err := readMessage(r, "/", body)
		if err != nil {
			return
		}
		args, err := m.arguments()
		if err != nil {
			return
		}
		read := map[string]any{}
		form := r.URL.Query()
		switch {
		case m.isRaw():
			read[BodyArg] = provenance.Digest(body)
		case len(body) > 0:
			must(0, json.Unmarshal(body, &read))
			must(0, r.ParseForm())
			form = r.Form
		}
		for name, values := range form {
			if _, twice := read[name]; twice || len(values) != 1 {
				t.Fatalf("%q is given twice", name)
			}
			read[name] = values[0]
		}
		var checked map[string]any
		if must(0, json.Unmarshal(args, &checked)); !reflect.DeepEqual(checked, read) {
			t.Fatalf("checked %v, and a handler reads %v", checked, read)
		}
	})
}

// FuzzHeader checks that arguments come back into a proof exactly, and that any header is safe to read.
func FuzzHeader(f *testing.F) {
	key := delegation.GenerateKey()
	chain := must(delegation.Issue(delegation.GenerateKey(), key.Public(), terms(grants{"t": capability.AnyArgs()})))
	f.Add("Writlet "+chain.String()+"~e30.e30.e30", []byte(`{"b": 1e20, "a": "\u2028<\ud83d\ude00", "hta": -0}`))
	f.Fuzz(func(t *testing.T, value string, args []byte) {
		if p, err := parseHeader([]string{value}); err == nil {
			if presented, err := p.restore(strictjson.Value("{}")); err == nil && !json.Valid(presented) {
				t.Fatalf("restored %q", presented)
			}
		}
		canonical, err := strictjson.Canonical(args)
		if err != nil {
			return
		}
		presented, err := delegation.Prove(chain, key, delegation.Invocation{Tool: "t", Args: canonical})
		if err != nil {
			return
		}
		sent := must(header(presented))
		restored, err := must(parseHeader([]string{sent})).restore(canonical)
		if err != nil || !bytes.Equal(restored, presented) || len(sent) > len(chain.String())+600 {
			t.Fatalf("%s came back as %s, %v", presented, restored, err)
		}
	})
}
