package tools

import (
	"bytes"
	"fmt"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/strictjson"
)

// CheckRounded is for a framework that decodes a model's numbers as float64 before
// a tool sees them. It returns an error, meant for the model, if args hold what may
// be a 64-bit id that was rounded to another.
func CheckRounded(args []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(args))
	for token, err := dec.ReadToken(); err == nil; token, err = dec.ReadToken() {
		if token.Kind() != '0' {
			continue
		}
		// A number that is not how a float64 prints has not been through one.
		n, isFloat := strictjson.Number(strictjson.Value(token.String()))
		if isFloat && math.Abs(n) > strictjson.MaxInteger && math.Abs(n) <= math.MaxUint64 {
			return fmt.Errorf("the integer at %.128q is too large to have arrived exactly, so nothing was done; "+
				"send it as a string, if the tool takes one", dec.StackPointer())
		}
	}
	return nil // malformed JSON is for the call to refuse
}
