package egress

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/writlet/writlet/internal/netguard"
)

// A monologue is a connection that is never answered.
type monologue struct {
	net.Conn
	said bytes.Buffer
}

func (m *monologue) Write(p []byte) (int, error) { return m.said.Write(p) }
func (*monologue) Read([]byte) (int, error)      { return 0, io.EOF }

// clientHello returns one record.
func clientHello(t testing.TB, name string) []byte {
	t.Helper()
	var m monologue
	_ = tls.Client(&m, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
	return m.said.Bytes()[:recordHeader+binary.BigEndian.Uint16(m.said.Bytes()[3:])]
}

// inRecords divides one record into many.
func inRecords(record []byte, size int) (records []byte) {
	for piece := range slices.Chunk(record[recordHeader:], size) {
		records = append(binary.BigEndian.AppendUint16(append(records, record[:3]...), uint16(len(piece))), piece...)
	}
	return records
}

func TestAHelloIsReadHoweverItIsDivided(t *testing.T) {
	hello := clientHello(t, "a.test")
	for size := 1; size < len(hello); size++ {
		records := inRecords(hello, size)
		o, err := readOpening(iotest.OneByteReader(bytes.NewReader(append(records, "after"...))))
		if err != nil || o.name != "a.test" || !bytes.Equal(o.bytes, records) {
			t.Fatalf("in records of %d: %q, %v", size, o.name, err)
		}
		if o, err := readOpening(bytes.NewReader(hello[:size])); err == nil {
			t.Fatalf("cut at %d: %q", size, o.name)
		}
	}
}

func FuzzOpening(f *testing.F) {
	hello := clientHello(f, "a.test")
	for _, seed := range [][]byte{hello, inRecords(hello, 3), append(slices.Clone(accessDenied), hello...), []byte("\x16\x03\x01\x00\x00"), []byte("GET /")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		o, err := readOpening(r)
		if !bytes.Equal(o.bytes, data[:len(data)-r.Len()]) || len(o.bytes) > maxHello+recordHeader {
			t.Fatalf("kept %d bytes, and read %d", len(o.bytes), len(data)-r.Len())
		}
		// A server that is sent all of it must not come to another name.
		if name, serverErr := serverName(data); err == nil && o.isTLS && (serverErr != nil || name != o.name) {
			t.Fatalf("read the name %q, where a server reads %q, %v", o.name, name, serverErr)
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x06A.test\x01\xbb"))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x06a\xff.net\x01\xbb"))
	f.Add([]byte("\x05\x02\x02\x00\x05\x01\x00\x01\xcb\x00\x71\x05\x00\x50"))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x04\x20\x01\x0d\xb8" + string(make([]byte, 12)) + "\x00\x50"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		authority, err := readSOCKS(recording{r: r})
		if err != nil {
			return
		}
		to, err := netguard.ParseEndpoint(netguard.TCP, authority)
		if err != nil {
			return
		}
		if port := binary.BigEndian.Uint16(data[len(data)-r.Len()-2:]); to.Port != port {
			t.Fatalf("asked for port %d, and got %v", port, to)
		}
		// What the guard is shown must be what is dialled.
		if again, err := netguard.ParseEndpoint(netguard.TCP, to.URL().Host); err != nil || again != to {
			t.Fatalf("%v reads back as %v, %v", to, again, err)
		}
	})
}
