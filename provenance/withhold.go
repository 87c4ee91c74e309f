package provenance

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/redact"
)

// maxNesting keeps every line within what common JSON tools will parse.
const maxNesting = 100

// An argument is one member of an object of arguments.
type argument struct {
	name  string
	value jsontext.Value
}

// compact returns a copy of raw without white space, if it is strict JSON.
func compact(raw []byte) ([]byte, bool) {
	out, err := jsontext.AppendFormat(make([]byte, 0, len(raw)), raw, jsontext.PreserveRawStrings(true))
	return out, err == nil && !tooDeep(out)
}

func tooDeep(valid []byte) bool {
	dec := jsontext.NewDecoder(bytes.NewBuffer(valid))
	for dec.StackDepth() <= maxNesting {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// arguments splits compact JSON into its members, if it is an object.
func arguments(valid []byte) (args []argument, ok bool) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(valid))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, false
	}
	for dec.PeekKind() == '"' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, false
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, false
		}
		end := int(dec.InputOffset())
		args = append(args, argument{name, valid[end-len(value) : end]})
	}
	return args, true
}

// content returns the bytes by which a value is measured.
func (a argument) content() []byte {
	if text, err := jsontext.AppendUnquote(nil, a.value); err == nil {
		return text
	}
	return a.value
}

func digested(data []byte) *Withheld {
	return &Withheld{Digest: Digest(data), Size: int64(len(data))}
}

func keyed(key, data []byte) *Withheld {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return &Withheld{Digest: "hmac-sha256:" + hex.EncodeToString(mac.Sum(nil))}
}

// withhold makes Args safe to write. It takes out what the caller named, and any credential in the rest.
func (r *Record) withhold(key []byte) {
	bulky, sensitive := r.Bulky, r.Sensitive
	r.Bulky, r.Sensitive = nil, nil
	if len(r.Args) == 0 {
		r.Args = nil
		return
	}
	valid, isJSON := compact(r.Args)
	var args []argument
	var isObject bool
	if isJSON {
		args, isObject = arguments(valid)
	}
	named := len(bulky)+len(sensitive) > 0
	switch {
	case isObject:
		r.Args = valid
	case len(sensitive) > 0, isJSON && !bytes.Equal(redact.JSON("", valid), valid):
		r.withholdArgs(keyed(key, r.Args))
	case isJSON && !named:
		r.Args = valid
	default:
		r.withholdArgs(digested(r.Args))
	}
	var kept []argument
	for _, a := range args {
		// Go's JSON decoder gives "Password" to a field named "password".
		isIt := func(name string) bool { return strings.EqualFold(name, a.name) }
		switch {
		case slices.ContainsFunc(sensitive, isIt):
			r.addWithheld(a.name, keyed(key, a.content()))
		case slices.ContainsFunc(bulky, isIt), len(a.value) > maxRecordSize:
			r.addWithheld(a.name, digested(a.content()))
		default:
			shown := redact.JSON(a.name, a.value)
			if !bytes.Equal(shown, a.value) {
				r.addWithheld(a.name, keyed(key, a.content()))
			}
			kept = append(kept, argument{a.name, shown})
		}
	}
	if len(r.Withheld) > 0 {
		r.setArgs(kept)
	}
}

// withholdCredentials takes them out of the texts that may quote an argument.
func (r *Record) withholdCredentials() {
	r.Reason = redact.Text(r.Reason)
	if r.Outcome != nil && r.Outcome.Error != "" {
		outcome := *r.Outcome
		outcome.Error = redact.Text(outcome.Error)
		r.Outcome = &outcome
	}
}

// addWithheld keeps the first digest of an argument, which is of its value as it was given.
func (r *Record) addWithheld(name string, w *Withheld) {
	if r.Withheld == nil {
		r.Withheld = map[string]Withheld{}
	}
	if _, ok := r.Withheld[name]; !ok {
		r.Withheld[name] = *w
	}
	r.withholdProof()
}

func (r *Record) setArgs(args []argument) {
	var kept [][]byte
	for _, a := range args {
		kept = append(kept, slices.Concat(encode(&a.name), []byte(":"), a.value))
	}
	r.Args = slices.Concat([]byte("{"), bytes.Join(kept, []byte(",")), []byte("}"))
}

func (r *Record) withholdArgs(w *Withheld) {
	r.Args = nil
	r.Withheld = nil
	r.WithheldArgs = w
	r.withholdProof()
}

// withholdProof goes with every withheld argument: a proof signs, and so
// repeats, the arguments.
func (r *Record) withholdProof() {
	if r.Proof != "" {
		r.WithheldProof = digested([]byte(r.Proof))
		r.Proof = ""
	}
}

// shrink drops the claims, which the token's root has too, and withholds the proof,
// then the largest arguments, then all of them. It stops as soon as the record fits on a line.
func (r *Record) shrink() {
	if r.excess() <= 0 {
		return
	}
	r.Claims = nil
	if r.excess() <= 0 {
		return
	}
	r.withholdProof()
	excess := r.excess()
	if excess <= 0 {
		return
	}
	whole := r.Args
	if args, ok := arguments(whole); ok {
		drop := largest(args, excess)
		for _, a := range args {
			if drop[a.name] {
				r.addWithheld(a.name, digested(a.content()))
			}
		}
		r.setArgs(slices.DeleteFunc(args, func(a argument) bool { return drop[a.name] }))
	}
	if r.excess() > 0 {
		r.withholdArgs(digested(whole))
	}
}

// largest names the fewest arguments whose stand-ins save excess bytes.
func largest(args []argument, excess int) map[string]bool {
	const standInSize = 128 // at most, in a line
	args = slices.SortedStableFunc(slices.Values(args), func(a, b argument) int {
		return cmp.Compare(len(b.value), len(a.value))
	})
	names := map[string]bool{}
	for _, a := range args {
		saved := len(escapeControls(a.value)) - standInSize
		if excess <= 0 || saved <= 0 {
			break
		}
		names[a.name] = true
		excess -= saved
	}
	return names
}
