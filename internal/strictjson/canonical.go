package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// ErrInexact reports a number whose RFC 8785 form has another value, so that
// signing or comparing that form would vouch for a different number.
var ErrInexact = errors.New("a number cannot be held exactly in RFC 8785 form; send it as a string")

// maxDepth bounds the copying that sorting members causes: each object is moved
// once for every object around it.
const maxDepth = 128

// Canonical returns the RFC 8785 form of data.
func Canonical(data []byte) (Value, error) {
	dec := newDecoder(data)
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, reword(err)
		}
		if dec.StackDepth() > maxDepth {
			return nil, fmt.Errorf("JSON nests deeper than the limit of %d", maxDepth)
		}
		if token.Kind() == '0' {
			if _, ok := Number(Value(token.String())); !ok {
				return nil, ErrInexact
			}
		}
	}
	v := Value(bytes.Clone(data))
	if err := v.Canonicalize(); err != nil {
		return nil, reword(err)
	}
	return v, nil
}

// Number returns v if it is a number whose RFC 8785 form has the same value:
// 0.1 and 1e20 are, 9007199254740993 is not.
func Number(v Value) (float64, bool) {
	if v.Kind() != '0' {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(v), 64)
	if err != nil {
		return 0, false
	}
	return f, decimalOf(string(v)) == decimalOf(strconv.FormatFloat(f, 'e', -1, 64))
}

// A decimal is the magnitude digits × 10^exponent, with no zero at either end
// of digits. It compares numbers without arithmetic on an exponent that the
// input chose.
type decimal struct {
	digits   string
	exponent int64
}

func decimalOf(number string) decimal {
	mantissa, power, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(number, "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return decimal{}
	}
	// An absent power parses as 0, and an absurd one saturates.
	exponent, _ := strconv.ParseInt(power, 10, 48)
	return decimal{digits, exponent - int64(len(fraction)) + int64(len(padded)-len(digits))}
}
