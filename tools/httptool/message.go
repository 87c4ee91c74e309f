package httptool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// BodyArg is the argument that stands for a body which is not a JSON object. Its
// value is the body's [provenance.Digest]. See [Route.RawBody].
const BodyArg = "writlet:body"

// maxBody is the most that a call's arguments can be. A body is held in memory.
const maxBody = 16 << 20

// A message is all of a request that a proof binds. Client and server read it by
// the same code, so that they cannot disagree.
type message struct {
	method      string
	uri         string // the path and query, as sent
	contentType string
	body        []byte
	link        string // passed on to the service, if not empty
	needsStore  bool

	query   url.Values
	members strictjson.Members // of the body; nil unless that is a JSON object
}

// readMessage refuses whatever two readers might take differently. Its errors
// are logged, so they quote no value.
func readMessage(r *http.Request, uri string, body []byte) (*message, error) {
	for _, name := range []string{"Content-Type", linkHeader} {
		if len(r.Header.Values(name)) > 1 {
			return nil, fmt.Errorf("the header %s is repeated", name)
		}
	}
	if len(r.Header.Values("Content-Encoding")) > 0 {
		return nil, errors.New("an encoded body cannot be checked: send it with no Content-Encoding")
	}
	m := &message{
		method:      cmp.Or(r.Method, http.MethodGet),
		uri:         uri,
		contentType: strings.Trim(r.Header.Get("Content-Type"), " \t"), // as the wire would
		body:        body,
		link:        r.Header.Get(linkHeader),
		needsStore:  r.Header.Get(storeHeader) != "",
	}
	var err error
	if m.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, errors.New("the query has a semicolon, a bad escape or too many parameters")
	}
	// The type matters: an object can be written so that it also reads as a form.
	if isJSON(m.contentType) && strictjson.Value(body).Kind() == '{' {
		if m.members, err = strictjson.Object(body); err != nil {
			return nil, errors.New("the body is not one JSON object, in UTF-8 and with no member repeated")
		}
	}
	return m, nil
}

func isJSON(contentType string) bool {
	media, params, err := mime.ParseMediaType(contentType)
	hasSuffix := strings.HasPrefix(media, "application/") && strings.HasSuffix(media, "+json")
	isUTF8 := strings.EqualFold(cmp.Or(params["charset"], "utf-8"), "utf-8")
	return err == nil && isUTF8 && (media == "application/json" || hasSuffix)
}

// isForm reports whether [http.Request.FormValue] might look in such a body.
func isForm(contentType string) bool {
	media := strings.ToLower(contentType)
	return strings.Contains(media, "x-www-form-urlencoded") || strings.Contains(media, "multipart/form-data")
}

func (m *message) isRaw() bool { return len(m.body) > 0 && m.members == nil }

// arguments returns the call as a token sees it, in canonical form.
func (m *message) arguments() (strictjson.Value, error) {
	args := strictjson.Members{}
	maps.Copy(args, m.members)
	for _, name := range slices.Sorted(maps.Keys(m.query)) {
		if len(m.query[name]) > 1 || args[name] != nil {
			return nil, fmt.Errorf("argument %.64q is given twice", name)
		}
		value, ok := strictjson.Quote(m.query.Get(name))
		if !ok || !utf8.ValidString(name) {
			return nil, fmt.Errorf("argument %.64q is not UTF-8", name)
		}
		args[name] = strictjson.Value(value)
	}
	if args[BodyArg] != nil {
		return nil, fmt.Errorf("the name %q is reserved", BodyArg)
	}
	if m.isRaw() {
		args[BodyArg] = strictjson.Value(`"` + provenance.Digest(m.body) + `"`)
	}
	return strictjson.Marshal(args)
}

// nonce digests the message. HTTP allows a line end in none of its parts.
func (m *message) nonce() string {
	parts := []string{"writlet http 1", m.method, m.uri, m.contentType, provenance.Digest(m.body), m.link}
	parts = append(parts, strconv.FormatBool(m.needsStore))
	return provenance.Digest([]byte(strings.Join(parts, "\n")))
}
