package toolchain

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/writlet/writlet/internal/disk"
)

// A JavaStore is a file of certificates that Java trusts. Commands are to get only those
// certificates, and so need neither the file nor its password.
type JavaStore struct {
	File, Content string
	Passwords     []string // one of which may open it
}

// findJavaStores reads those that the user's options name.
func (b *builder) findJavaStores() {
	var files, passwords []string
	for _, variable := range javaVariables {
		for _, o := range javaOptions(os.Getenv(variable)) {
			switch name, value := o.property(); name {
			case "javax.net.ssl.trustStore":
				files = append(files, value)
			case "javax.net.ssl.trustStorePassword":
				passwords = append(passwords, value)
			}
		}
	}
	for _, file := range files {
		content := b.readSettings("java", disk.From(b.workspace, file))
		b.out.JavaStores = append(b.out.JavaStores, JavaStore{file, content, passwords})
	}
}

// JDKStores returns those that the JDKs on PATH and in JAVA_HOME use by default.
func (h *Host) JDKStores() (stores []JavaStore) {
	var homes []string
	if home := os.Getenv("JAVA_HOME"); filepath.IsAbs(home) {
		homes = append(homes, home)
	}
	for _, command := range h.Program("java") {
		homes = append(homes, prefixOf(command))
	}
	for _, home := range homes {
		for _, dir := range under(home, "lib/security", "jre/lib/security") {
			if content := cmp.Or(h.read(dir+"/jssecacerts"), h.read(dir+"/cacerts")); content != "" {
				stores = append(stores, JavaStore{File: dir, Content: content})
			}
		}
	}
	return stores
}
