package wire

import (
	"errors"
	"testing"
)

func pair(t *testing.T) (host, helper *Conn) {
	host, fd, err := ConnPair()
	if err == nil {
		helper, err = NewConn(fd)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(host.Close)
	t.Cleanup(helper.Close)
	return host, helper
}

// FuzzReceive checks that any names arrive as they were sent, and that whatever bytes follow
// them end in the one error.
func FuzzReceive(f *testing.F) {
	f.Add("ls", "/\xff\x00", []byte{})
	f.Add("", "", []byte("\xff\xff\xff\xff"))
	f.Add("a", "b", []byte("\x04\x00\x00\x00\x03\xff\x80\x00\x09\x00"))
	f.Fuzz(func(t *testing.T, name, dir string, rest []byte) {
		host, helper := pair(t)
		sent := LookupRequest{Name: name, Dir: dir}
		go func() {
			// A failure shows at the other end.
			_ = Send(helper, sent)
			_, _ = helper.file.Write(rest)
			helper.Close()
		}()
		if got, fds, err := Receive[LookupRequest](host); err != nil || got != sent || fds != nil {
			t.Fatalf("%q arrived as %q, %v", sent, got, err)
		}
		for range len(rest)/4 + 1 {
			if _, _, err := Receive[LookupRequest](host); errors.Is(err, ErrHelperGone) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
		}
		t.Error("more messages arrived than there were heads")
	})
}
