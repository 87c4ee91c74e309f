package exectool

import (
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
)

// javaTrustFile, in the private home, holds the certificates that Java trusts.
const javaTrustFile = ".writlet-ca.p12"

func (a *access) hasJava() bool { return slices.Contains(a.effects.Toolchains, "java") }

// trustInJava gives Java a store with the bundle and all that it trusts on the host, unless its own will do.
func (s *confinement) trustInJava(plan *sandbox.Plan, bundle []byte, workspace string) (err error) {
	if !s.hasJava() {
		return nil
	}
	var roots []*x509.Certificate
	read := func(stores []toolchain.JavaStore) {
		for _, store := range stores {
			trusted := trustedIn(store)
			if trusted == nil {
				s.omitted["java"] = append(s.omitted["java"], "the trust store at "+store.File)
			}
			roots = append(roots, trusted...)
		}
	}
	read(s.javaStores)
	switch {
	case roots == nil && bundle == nil:
		return nil
	case roots == nil:
		read(toolchain.NewHost(workspace).JDKStores())
	}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil { // Go's own clients leave out the others too
			roots = append(roots, cert)
		}
	}
	var all []pkcs12.TrustStoreEntry
	seen := map[string]bool{}
	for _, cert := range roots {
		if !seen[string(cert.Raw)] {
			seen[string(cert.Raw)] = true
			// Of two with one name, Java keeps the last.
			all = append(all, pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: strconv.Itoa(len(all))})
		}
	}
	s.hasJavaStore = true
	plan.HomeFiles[javaTrustFile], err = pkcs12.Passwordless.EncodeTrustStoreEntries(all, "")
	return err
}

// javaOptions tell a JVM what other programs learn from HOME, TMPDIR and the proxy's
// variables, none of which it reads.
func (s *confinement) javaOptions(proxied map[string]string) string {
	home := s.home.path
	if s.granted.Contains(home, true) && !s.write.Contains(home, true) {
		home = s.basic.Home()
	}
	options := []string{"-Duser.home=" + home, "-Djava.io.tmpdir=" + s.basic.Tmp()}
	if s.basic != nil {
		options = append(options, "-XX:+PerfDisableSharedMem") // its file is always in /tmp
	}
	if proxy, err := url.Parse(proxied["HTTPS_PROXY"]); err == nil && proxy.Host != "" {
		for _, scheme := range []string{"http", "https"} {
			options = append(options,
				"-D"+scheme+".proxyHost="+proxy.Hostname(), "-D"+scheme+".proxyPort="+proxy.Port())
		}
		options = append(options, "-Daether.connector.http.useSystemProperties=true") // for Maven 3.9
	}
	if s.hasJavaStore {
		options = append(options, "-Djavax.net.ssl.trustStore="+path.Join(s.basic.Home(), javaTrustFile))
	}
	for i, option := range options {
		if strings.ContainsAny(option, " \t\n'\"") {
			options[i] = "'" + strings.ReplaceAll(option, "'", `'"'"'`) + "'"
		}
	}
	return strings.Join(options, " ")
}
