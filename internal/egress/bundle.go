package egress

import (
	"encoding/pem"
	"os"
	"slices"
)

// bundleVariables name a file of trusted certificates to OpenSSL and Go, curl,
// git, Python's requests, pip, Node and npm, and cargo.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO",
}

// SystemBundles returns the files in which Debian, Fedora, openSUSE and Alpine keep their roots.
func SystemBundles() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	}
}

// makeBundle adds the proxy's authority to all that the host trusts. Most of
// the variables replace a client's roots, and TLS that is not terminated still
// needs those.
func (p *Proxy) makeBundle() ([]byte, error) {
	authority, err := p.authority()
	if err != nil {
		return nil, err
	}
	var files []string
	for _, name := range bundleVariables {
		files = append(files, p.gate.Getenv(name))
	}
	if files[0] == "" { // else the user has replaced the system's roots
		files = append(files, SystemBundles()...)
	}
	bundle := authority.PEM()
	seen := map[string]bool{}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		for _, der := range certificatesIn(file) {
			if !seen[string(der)] {
				seen[string(der)] = true
				bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
			}
		}
	}
	return slices.Clip(bundle), nil
}

// certificatesIn leaves out all else, such as a key kept in the same file. A
// file that cannot be read has none, as it had none for the host's own clients.
func certificatesIn(file string) (ders [][]byte) {
	const maxFile = 8 << 20 // a system's is about 200 kB
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil
	}
	rest, _ := os.ReadFile(file)
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			ders = append(ders, block.Bytes)
		}
	}
	return ders
}
