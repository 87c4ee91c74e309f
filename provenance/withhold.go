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
	if bytes.Count(valid, []byte("["))+bytes.Count(valid, []byte("{")) <= maxNesting {
		return false
	}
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

// withhold makes Args safe to write, and takes out what the caller named.
func (r *Record) withhold(key []byte) {
	bulky, sensitive := r.Bulky, r.Sensitive
	r.Bulky, r.Sensitive = nil, nil
	if len(r.Args) == 0 {
		return
	}
	valid, ok := compact(r.Args)
	if ok && len(bulky)+len(sensitive) == 0 {
		r.Args = valid
		return
	}
	var args []argument
	if ok {
		args, ok = arguments(valid)
	}
	switch {
	case !ok && len(sensitive) > 0:
		r.withholdArgs(keyed(key, r.Args))
	case !ok:
		r.withholdArgs(digested(r.Args))
	default:
		r.setArgs(args, func(a argument) *Withheld {
			// Go's JSON decoder gives "Password" to a field named "password".
			named := func(name string) bool { return strings.EqualFold(name, a.name) }
			switch {
			case slices.ContainsFunc(sensitive, named):
				return keyed(key, a.content())
			case slices.ContainsFunc(bulky, named):
				return digested(a.content())
			}
			return nil
		})
	}
}

// setArgs sets Args to those of args for which standIn returns nil.
func (r *Record) setArgs(args []argument, standIn func(argument) *Withheld) {
	e := encoder("{")
	for _, a := range args {
		w := standIn(a)
		if w == nil {
			e = append(append(e.comma().quote(a.name), ':'), a.value...)
			continue
		}
		if r.Withheld == nil {
			r.Withheld = map[string]Withheld{}
		}
		r.Withheld[a.name] = *w
		r.withholdProof()
	}
	r.Args = append([]byte(e), '}')
}

func (r *Record) withholdArgs(w *Withheld) {
	r.Args, r.Withheld, r.WithheldArgs = nil, nil, w
	r.withholdProof()
}

// withholdProof goes with every withheld argument: a proof signs, and so
// repeats, the arguments.
func (r *Record) withholdProof() {
	if r.Proof != "" {
		r.Proof, r.WithheldProof = "", digested([]byte(r.Proof))
	}
}

// shrink withholds the proof, then the largest arguments, then all of them,
// stopping as soon as the record fits on a line.
func (r *Record) shrink() {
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
		r.setArgs(args, func(a argument) *Withheld {
			if drop[a.name] {
				return digested(a.content())
			}
			return nil
		})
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
		saved := len(append(encoder(nil), a.value...).defuse(0)) - standInSize
		if excess <= 0 || saved <= 0 {
			break
		}
		names[a.name] = true
		excess -= saved
	}
	return names
}
