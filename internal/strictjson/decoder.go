package strictjson

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A decoder reads from memory, and is used again: making one costs more than
// reading a small object.
type decoder struct {
	jsontext.Decoder
	input bytes.Buffer
	size  int
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func newDecoder(data []byte, options ...jsontext.Options) *decoder {
	d := decoders.Get().(*decoder)
	d.input, d.size = *bytes.NewBuffer(data), len(data)
	d.Reset(&d.input, options...)
	return d
}

func (d *decoder) release() {
	const large = 64 << 10 // it may have grown to hold every name
	if d.size <= large {
		d.input = bytes.Buffer{}
		d.Reset(&d.input)
		decoders.Put(d)
	}
}
