package secret

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"
)

func TestTheLongestMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows it")
	}
	const head, longest = 5, 32 << 20
	for size, want := range map[int]error{longest: nil, longest + 1: ErrTooLong} {
		message := make([]byte, size)
		binary.BigEndian.PutUint32(message[1:], uint32(size-head))
		n, err := io.Copy(io.Discard, maskOf(value).ScreenMessages(bytes.NewReader(message), GRPC))
		if !errors.Is(err, want) || want == nil && n != longest || want != nil && n != 0 {
			t.Errorf("of %d bytes, %d passed: %v", size, n, err)
		}
	}
}
