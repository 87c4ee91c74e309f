package secret

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"
)

// FuzzFrames checks that any stream is passed on unchanged as far as it goes, and that a
// message gets through exactly if it holds no secret, however it is divided into frames.
func FuzzFrames(f *testing.F) {
	f.Add([]byte(wsFrame(0x81, "hello")), []byte{1, 0, 2})
	f.Add([]byte("<"+value+">"), []byte{5, 6, 7})
	f.Add([]byte("\x00\x00\x00\x00\x01a\x80\x00\x00\x00\x00"), []byte{})
	mask := maskOf(value)
	f.Fuzz(func(t *testing.T, data, sizes []byte) {
		for _, framing := range []Framing{WebSocket, GRPC} {
			got, err := io.ReadAll(mask.ScreenMessages(bytes.NewReader(data), framing))
			if !bytes.HasPrefix(data, got) || (err == nil) != (len(got) == len(data)) || bytes.Contains(got, []byte(value)) {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		stream := fragments(data, sizes)
		got, err := io.ReadAll(mask.ScreenMessages(bytes.NewReader(stream), WebSocket))
		if mask.finds(data) || mask.finds(stream) {
			if len(got) > 0 || !errors.Is(err, ErrFound) {
				t.Errorf("with a secret, got %q, %v", got, err)
			}
		} else if err != nil || !bytes.Equal(got, stream) {
			t.Errorf("with no secret, got %q, %v", got, err)
		}
	})
}

// fragments divides a message, with each form of length and with pings between the frames.
func fragments(message, sizes []byte) (stream []byte) {
	for _, size := range sizes {
		n := min(int(size%126), len(message))
		switch size % 3 {
		case 0:
			stream = append(stream, 0, byte(n))
		case 1:
			stream = binary.BigEndian.AppendUint16(append(stream, 0, 126), uint16(n))
		default:
			stream = binary.BigEndian.AppendUint64(append(stream, 0, 127), uint64(n))
		}
		stream, message = append(stream, message[:n]...), message[n:]
		if size%2 == 1 {
			stream = append(stream, wsFrame(0x89, "ping")...)
		}
	}
	return append(binary.BigEndian.AppendUint64(append(stream, 0x80, 127), uint64(len(message))), message...)
}
