package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// javaSettings returns the folders in /etc to which a distribution's JDK links.
func javaSettings() []string {
	return slices.Concat(entries("/etc", "java"), entries("/etc", "java*-*jdk*"), entries("/etc/pki", "java"))
}

func javaReads(h *Host, command string) []string {
	prefix := prefixOf(command)
	switch filepath.Base(command) {
	case "mvn":
		return h.mavenReads(prefix)
	case "gradle":
		return h.installation(prefix, entries(filepath.Join(prefix, "lib"), "gradle-*")...)
	}
	paths := slices.Concat(javaSettings(), h.jdk(prefix), h.jdk(os.Getenv("JAVA_HOME")))
	if outer, ok := strings.CutSuffix(prefix, "/lib/jvm"); ok { // conda's, which links against the rest
		paths = append(paths, h.installation(outer, prefix)...)
	}
	return paths
}

// jdk returns the parts of the JDK at home, if there is one.
func (h *Host) jdk(home string) []string {
	if !h.exists(filepath.Join(home, "lib", "modules")) && !h.exists(filepath.Join(home, "jre", "lib", "rt.jar")) {
		return nil
	}
	return under(home, "bin", "conf", "include", "jmods", "jre", "lib", "release")
}

func javaHelpers(h *Host, command string) []string {
	paths := under(prefixOf(command), "lib/jspawnhelper")
	if name := filepath.Base(command); name == "mvn" || name == "gradle" { // scripts, which end in java
		for _, program := range []string{"java", "dirname", "uname", "ls", "expr", "tr", "sed", "xargs"} {
			paths = append(paths, h.Program(program)...)
		}
	}
	return paths
}

// javaSecrets returns the passwords, and whatever else is not public, among the JDK's settings.
func javaSecrets() (files []string) {
	for _, dir := range javaSettings() {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				files = slices.Concat(files, privateFiles(path), entries(path, "*.password"))
			}
			return nil // what cannot be listed cannot be read by commands
		})
	}
	return files
}

func configureJava(b *builder) {
	b.passPaths("JAVA_HOME")
	b.pass("CLASSPATH")
	b.passJavaOptions()
	b.findJavaStores()
	if !b.canWrite(filepath.Join(b.home, ".gradle")) {
		b.env["GRADLE_USER_HOME"] = b.cacheDir("gradle")
	}
	b.configureMaven()
}
