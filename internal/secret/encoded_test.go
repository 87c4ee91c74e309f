package secret

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

func pack(t testing.TB, level int, name string, parts ...string) []byte {
	var packed bytes.Buffer
	z, err := gzip.NewWriterLevel(&packed, level)
	if err != nil {
		t.Fatal(err)
	}
	z.Name = name
	for i, part := range parts {
		if i > 0 {
			err = errors.Join(err, z.Flush())
		}
		_, failure := io.WriteString(z, part)
		err = errors.Join(err, failure)
	}
	if err = errors.Join(err, z.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// readAll returns what r gives, unless it could not be opened.
func readAll(r io.Reader, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestNoStartOfASecretCanBeUnpacked(t *testing.T) {
	const window = 32 << 10 // where the decoder stops in the middle of a block
	// The secret's start has come before, so one short match can stand for it.
	before := strings.Repeat(value[:15]+"\n", window/16+8)
	for _, level := range []int{gzip.NoCompression, gzip.HuffmanOnly, gzip.BestCompression} {
		for at := window - 18; at < window+3; at++ {
			start := before[:at-1] + "\n"
			for _, parts := range [][]string{{start + value + before[:999]}, {start + value[:9], value[9:]}} {
				packed := pack(t, level, "", parts...)
				given, err := readAll(maskOf(value).ScreenEncoded(bytes.NewReader(packed), gunzip))
				unpacked, _ := readAll(gunzip(bytes.NewReader(given)))
				if !errors.Is(err, ErrFound) || !bytes.HasPrefix(packed, given) || len(unpacked) > at {
					t.Fatalf("level %d, at %d: %d bytes unpacked, and %v", level, at, len(unpacked), err)
				}
			}
		}
	}
}

func TestACompressedEventIsNotHeld(t *testing.T) {
	packed := pack(t, gzip.DefaultCompression, "", "data: 1\n\n", "data: 2\n\n")
	first := packed[:bytes.Index(packed, flushMarker)+len(flushMarker)]
	broken := errors.New("broken")
	stream := io.MultiReader(bytes.NewReader(first), iotest.ErrReader(broken))
	given, err := readAll(maskOf(value).ScreenEncoded(stream, gunzip))
	if !bytes.Equal(given, first) || !errors.Is(err, broken) {
		t.Errorf("got %d bytes of %d, and %v", len(given), len(first), err)
	}
}

func TestWhatLiesAroundCompressedDataIsScreened(t *testing.T) {
	clean := pack(t, gzip.BestSpeed, "", "text")
	emptyBlocks := bytes.Repeat([]byte{0, 0, 0, 0xff, 0xff}, maxHeld/4)
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"nothing":         {nil, nil},
		"two members":     {bytes.Repeat(clean, 2), nil},
		"a second member": {append(bytes.Clone(clean), pack(t, gzip.BestSpeed, "", value)...), ErrFound},
		"the file's name": {pack(t, gzip.BestSpeed, value, "text"), ErrFound},
		"bytes after":     {append(bytes.Clone(clean), value...), ErrUndecodable},
		"not gzip":        {[]byte(value), ErrUndecodable},
		"no end":          {clean[:len(clean)-1], ErrUndecodable},
		"no output":       {append(clean[:10:10], emptyBlocks...), ErrUndecodable},
	} {
		given, err := readAll(maskOf(value).ScreenEncoded(bytes.NewReader(c.data), gunzip))
		if !errors.Is(err, c.want) || err == nil && !bytes.Equal(given, c.data) || bytes.Contains(given, []byte(value)) {
			t.Errorf("%s: got %.100q, %v", name, given, err)
		}
	}
}

// FuzzScreenEncoded checks that a stream is passed on unchanged or fails, and that what is passed on holds no secret.
func FuzzScreenEncoded(f *testing.F) {
	f.Add(pack(f, gzip.BestSpeed, "name", "a\n", "b"))
	f.Add(pack(f, gzip.NoCompression, "", "a\n", value[:5], value[5:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		given, err := readAll(maskOf(value).ScreenEncoded(iotest.HalfReader(bytes.NewReader(data)), gunzip))
		unpacked, _ := readAll(gunzip(bytes.NewReader(given)))
		if !bytes.HasPrefix(data, given) || err == nil && len(given) < len(data) {
			t.Fatalf("got %q, %v", given, err)
		}
		if bytes.Contains(given, []byte(value)) || bytes.Contains(unpacked, []byte(value)) {
			t.Fatalf("the secret is in %q", given)
		}
	})
}
