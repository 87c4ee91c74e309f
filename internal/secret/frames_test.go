package secret

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func wsFrame(first byte, payload string) string {
	return string([]byte{first, byte(len(payload))}) + payload
}

func TestScreenMessages(t *testing.T) {
	const text, more, last, ping = 0x81, 0x01, 0x80, 0x89
	whole := wsFrame(text, "hello") + wsFrame(more, "a") + wsFrame(ping, "") + wsFrame(last, "b")
	for name, c := range map[string]struct {
		rest string
		err  error
	}{
		"nothing more":     {"", nil},
		"a secret":         {wsFrame(text, "<"+value+">"), ErrFound},
		"in a ping":        {wsFrame(ping, value), ErrFound},
		"in two fragments": {wsFrame(more, value[:9]) + wsFrame(ping, "x") + wsFrame(last, value[9:]), ErrFound},
		"compressed":       {wsFrame(text|0x40, "x"), ErrCompressed},
		"masked":           {"\x81\x81abcdx", ErrCompressed},
		"too long":         {"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff", ErrTooLong},
		"cut short":        {wsFrame(more, value[:9]), io.ErrUnexpectedEOF},
	} {
		from := iotest.OneByteReader(strings.NewReader(whole + c.rest))
		if got, err := io.ReadAll(maskOf(value).ScreenMessages(from, WebSocket)); string(got) != whole || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	const plain, compressed = "\x00\x00\x00\x00\x01a", "\x01\x00\x00\x00\x01a"
	got, err := io.ReadAll(maskOf(value).ScreenMessages(strings.NewReader(plain+compressed), GRPC))
	if string(got) != plain || !errors.Is(err, ErrCompressed) {
		t.Errorf("gRPC: got %q, %v", got, err)
	}
}

func TestFreeTextIsHeldBackAcrossWords(t *testing.T) {
	const phrase = "correct horse {battery}"
	got, err := io.ReadAll(maskOf(phrase).Reader(iotest.OneByteReader(strings.NewReader(phrase))))
	if err != nil || string(got) != strings.Repeat("*", len(phrase)) {
		t.Errorf("got %q, %v", got, err)
	}
}
