package exectool

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/binary"
	"slices"
	"testing"
)

// FuzzJKS checks that no root is made up, and that one is found under any alias unless its store is cut short.
func FuzzJKS(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	root, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		f.Fatal(err)
	}
	store := func(alias []byte) []byte {
		return slices.Concat([]byte("\x00\x00\x00\x01\x00\x00\x00\x02"),
			binary.BigEndian.AppendUint16(nil, uint16(len(alias))), alias, make([]byte, 8),
			[]byte("\x00\x05X.509"), binary.BigEndian.AppendUint32(nil, uint32(len(root))), root)
	}
	f.Add(store([]byte("alias")), uint16(9))
	f.Add([]byte("\xff\xff\xff\xff\x00\x00\x00\x01"), uint16(300))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		for _, cert := range trustedInJKS(data) {
			if !bytes.Contains(data, cert.Raw) {
				t.Fatalf("%x is not in the store", cert.Raw)
			}
		}
		whole := store(data[:min(len(data), 1<<16-1)])
		if got := trustedInJKS(whole); len(got) != 1 || !bytes.Equal(got[0].Raw, root) {
			t.Errorf("a store of one root has %d", len(got))
		}
		if trustedInJKS(whole[:int(cut)%len(whole)]) != nil {
			t.Error("a store that is cut short has roots")
		}
	})
}
