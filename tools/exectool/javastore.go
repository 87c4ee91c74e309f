package exectool

import (
	"crypto/x509"
	"encoding/binary"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/writlet/writlet/internal/toolchain"
)

// trustedIn returns the certificates of a store in JKS or PKCS #12, or nil if it cannot be read.
func trustedIn(store toolchain.JavaStore) []*x509.Certificate {
	if entries, ok := strings.CutPrefix(store.Content, jksStart); ok {
		return trustedInJKS([]byte(entries))
	}
	for _, password := range append(slices.Clip(store.Passwords), "", "changeit") { // the last is the JDK's default
		if roots, err := pkcs12.DecodeTrustStore([]byte(store.Content), password); err == nil {
			return roots
		}
	}
	return nil
}

// jksStart is the format's mark and its version, 2.
const jksStart = "\xfe\xed\xfe\xed\x00\x00\x00\x02"

// trustedInJKS needs no password, which in this format hides only keys.
func trustedInJKS(data []byte) (roots []*x509.Certificate) {
	const keyEntry, certificateEntry = 1, 2
	isCut := false
	take := func(n uint64) (taken []byte) {
		if isCut = isCut || n > uint64(len(data)); !isCut {
			taken, data = data[:n], data[n:]
		}
		return taken
	}
	number := func(size uint64) uint64 {
		var padded [8]byte
		copy(padded[8-size:], take(size))
		return binary.BigEndian.Uint64(padded[:])
	}
	for entries := number(4); entries > 0; entries-- {
		kind, certificates := number(4), uint64(1)
		take(number(2) + 8) // its alias and date
		if kind == keyEntry {
			take(number(4))
			certificates = number(4)
		}
		for i := uint64(0); i < certificates && !isCut; i++ {
			take(number(2)) // "X.509"
			// Of a key's chain, Java trusts the first.
			if cert, err := x509.ParseCertificate(take(number(4))); err == nil && i == 0 {
				roots = append(roots, cert)
			}
		}
		if isCut || kind != keyEntry && kind != certificateEntry {
			return nil
		}
	}
	return roots
}
