package secret

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
)

// A Decoder unpacks a format that is built on DEFLATE, such as gzip.
type Decoder func(io.Reader) (io.Reader, error)

// ErrUndecodable ends an encoded stream that cannot be searched for a secret.
var ErrUndecodable = errors.New("it cannot be decoded")

const (
	// decodeSize is more than DEFLATE's window, so that a read leaves no output in the decoder.
	decodeSize = 64 << 10
	// lookahead is the most input that a decoder has read and not yet turned into output:
	// one match of up to 48 bits, and a part of a byte at either end.
	lookahead = 8
	// maxHeld bounds input that gives no output, such as empty blocks without end.
	maxHeld = 4 << 20
)

// flushMarker ends what a server flushes. The decoder has nothing pending there,
// so an event need not wait for the next.
var flushMarker = []byte{0, 0, 0xff, 0xff}

// ScreenEncoded is [Mask.Screen] for a compressed stream. It returns the compressed
// bytes, each only once all that it decodes to is known to be no part of a secret.
func (m *Mask) ScreenEncoded(r io.Reader, decode Decoder) (io.Reader, error) {
	in := &heldInput{from: bufio.NewReader(r)}
	if _, err := in.from.Peek(1); err == io.EOF {
		return bytes.NewReader(nil), nil
	} else if err != nil {
		return nil, err
	}
	decoder, err := decode(in)
	if err != nil {
		return nil, cmp.Or(in.err, ErrUndecodable)
	}
	out := &markedOutput{decoder: decoder, in: in}
	return &encodedReader{mask: m, in: in, out: out, screened: m.Screen(out), scratch: make([]byte, decodeSize)}, nil
}

// A heldInput keeps what a decoder reads. Being an [io.ByteReader], it is not read ahead.
type heldInput struct {
	from     *bufio.Reader
	held     []byte
	released int64 // how many bytes came before those held
	err      error // of the stream itself, and not its end
}

func (in *heldInput) ReadByte() (byte, error) {
	c, err := in.from.ReadByte()
	if err == nil {
		in.held = append(in.held, c)
	}
	return c, in.check(err)
}

func (in *heldInput) Read(p []byte) (int, error) {
	n, err := in.from.Read(p)
	in.held = append(in.held, p[:n]...)
	return n, in.check(err)
}

func (in *heldInput) check(err error) error {
	if len(in.held) > maxHeld {
		return ErrUndecodable
	}
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		in.err = err
	}
	return err
}

// A mark says that so many bytes of input decode to no more than so many of output.
type mark struct{ input, output int64 }

// A markedOutput is what a decoder gives, with a mark for each read.
type markedOutput struct {
	decoder io.Reader
	in      *heldInput
	total   int64
	marks   []mark
}

func (out *markedOutput) Read(p []byte) (int, error) {
	n, err := out.decoder.Read(p)
	out.total += int64(n)
	if err == nil {
		input := out.in.released + int64(len(out.in.held))
		if !bytes.HasSuffix(out.in.held, flushMarker) {
			input -= lookahead
		}
		out.marks = append(out.marks, mark{input, out.total})
		return n, nil
	}
	if err == io.EOF {
		// Bytes after the end would go unsearched.
		if _, err := out.in.ReadByte(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
			return n, io.EOF
		}
	}
	return n, cmp.Or(out.in.err, ErrUndecodable)
}

type encodedReader struct {
	mask     *Mask
	in       *heldInput
	out      *markedOutput
	screened io.Reader // out, as far as it holds no secret
	cleared  int64     // how much has been read from screened
	scratch  []byte
	ready    []byte
	err      error
}

func (r *encodedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		r.fill()
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	if len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

func (r *encodedReader) fill() {
	var n int
	n, r.err = r.screened.Read(r.scratch)
	r.cleared += int64(n)
	safe := 0
	for len(r.out.marks) > 0 && r.out.marks[0].output <= r.cleared {
		safe = max(safe, int(r.out.marks[0].input-r.in.released))
		r.out.marks = r.out.marks[1:]
	}
	if r.err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		safe = len(r.in.held)
	}
	// The format's own header has room for text, such as a file's name.
	if held := string(r.in.held); r.mask.Text(held) != held {
		r.err = ErrFound
		return
	}
	r.ready = r.in.held[:safe]
	r.in.held = r.in.held[safe:]
	r.in.released += int64(safe)
}
