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
)

// javaTrustFile, in the private home, is bundleFile in the form that Java reads.
const javaTrustFile = ".writlet-ca.p12"

func (a *access) hasJava() bool { return slices.Contains(a.effects.Toolchains, "java") }

// javaTrustStore leaves out a certificate that cannot be parsed, as Go's own clients do.
func javaTrustStore(bundle []byte) ([]byte, error) {
	var all []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			// Of two with one name, Java keeps the last.
			all = append(all, pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: strconv.Itoa(len(all))})
		}
	}
	return pkcs12.Passwordless.EncodeTrustStoreEntries(all, "")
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
	if proxied["SSL_CERT_FILE"] != "" {
		options = append(options, "-Djavax.net.ssl.trustStore="+path.Join(s.basic.Home(), javaTrustFile))
	}
	for i, option := range options {
		if strings.ContainsAny(option, " \t\n'\"") {
			options[i] = "'" + strings.ReplaceAll(option, "'", `'"'"'`) + "'"
		}
	}
	return strings.Join(options, " ")
}
