package secret

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// maxMessage bounds what is held while it is searched. It is eight times what gRPC's clients accept by default.
const maxMessage = 32 << 20

// ErrTooLong ends a stream with a message that is too long to be held and searched.
var ErrTooLong = errors.New("a message is longer than 32 MiB")

// ErrCompressed ends a stream with a message that is compressed, or otherwise not plain.
var ErrCompressed = errors.New("a message is compressed")

// A Framing is a protocol that divides a stream into messages. It reads the head of one frame.
type Framing func(io.Reader) (Frame, error)

// A Frame is a part of a stream, as its head describes it.
type Frame struct {
	size uint64 // of what follows the head
	// more says that the message goes on in a later frame, and aside that this frame is no part of one.
	more, aside bool
}

// WebSocket is the framing of what a server sends, with no extension in use (RFC 6455).
func WebSocket(r io.Reader) (Frame, error) {
	const final, reserved, control, masked = 0x80, 0x70, 0x08, 0x80
	var head [2]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	if head[0]&reserved != 0 || head[1]&masked != 0 {
		return Frame{}, ErrCompressed
	}
	f := Frame{size: uint64(head[1]), more: head[0]&final == 0, aside: head[0]&control != 0}
	var size [8]byte
	var err error
	switch f.size {
	case 126:
		_, err = io.ReadFull(r, size[6:])
	case 127:
		_, err = io.ReadFull(r, size[:])
	default:
		return f, nil
	}
	f.size = binary.BigEndian.Uint64(size[:])
	return f, err
}

// GRPC is the framing of gRPC, gRPC-Web and Connect, with no compression.
func GRPC(r io.Reader) (Frame, error) {
	const trailers, endOfStream = 0x80, 0x02
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	if head[0]&^(trailers|endOfStream) != 0 {
		return Frame{}, ErrCompressed
	}
	return Frame{size: uint64(binary.BigEndian.Uint32(head[1:]))}, nil
}

// ScreenMessages is [Mask.Screen] for a stream of messages. It returns each as soon as it is whole.
func (m *Mask) ScreenMessages(r io.Reader, framing Framing) io.Reader {
	return &messageReader{mask: m, from: r, framing: framing}
}

type messageReader struct {
	mask    *Mask
	from    io.Reader
	framing Framing
	ready   []byte
	err     error
}

func (r *messageReader) Read(p []byte) (int, error) {
	if len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		r.ready, r.err = r.next()
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, r.err
}

// next returns the frames of one message, or else an error.
func (r *messageReader) next() ([]byte, error) {
	var raw bytes.Buffer
	var joined []byte // the message without its frames' heads, if it has several
	for isOpen := false; ; {
		f, err := r.framing(io.TeeReader(r.from, &raw))
		if err == nil && (f.size > maxMessage || raw.Len()+int(f.size) > maxMessage) {
			err = ErrTooLong
		}
		start := raw.Len()
		if err == nil {
			_, err = io.CopyN(&raw, r.from, int64(f.size))
		}
		if errors.Is(err, io.EOF) && raw.Len() > 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
		if !f.aside && (isOpen || f.more) {
			joined, isOpen = append(joined, raw.Bytes()[start:]...), f.more
		}
		if !isOpen {
			break
		}
	}
	if r.mask.finds(raw.Bytes()) || r.mask.finds(joined) {
		return nil, ErrFound
	}
	return raw.Bytes(), nil
}

func (m *Mask) finds(data []byte) bool {
	masked := slices.Clone(data)
	m.cover(masked, data)
	return !bytes.Equal(masked, data)
}
