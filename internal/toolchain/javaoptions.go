package toolchain

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// javaVariables hold options for a JVM, or for Maven.
var javaVariables = []string{
	"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS",
}

// The properties that a sandbox sets for itself, as patterns for [path.Match].
var (
	javaProxy = strings.Fields(`http.proxy* https.proxy* ftp.proxy* *.nonProxyHosts proxyHost proxyPort proxySet
		socksProxy* socksNonProxyHosts java.net.socks.* java.net.useSystemProxies`)
	javaTrust = []string{"javax.net.ssl.trustStore*"}
)

// javaText are the properties whose values are known to be no secret. Any other may be: a
// password can have any name, and be a number.
var javaText = strings.Fields(`*.encoding user.language user.country user.region user.variant user.timezone user.home
	java.io.tmpdir java.library.path java.locale.providers java.security.egd java.security.manager
	java.util.logging.config.file https.protocols jdk.tls.client.protocols javax.net.debug
	*[tT]imeout *.ttl *.ttlSeconds *.retryHandler.count *.threads *.parallelism
	maven.repo.local maven.repo.local.tail maven.compiler.source maven.compiler.target maven.compiler.release
	maven.resolver.transport style.color org.slf4j.simpleLogger.* org.gradle.console org.gradle.workers.max
	org.gradle.logging.level org.gradle.java.home`)

var javaPatterns = sync.OnceValue(func() (p struct{ word, harmless, name *regexp.Regexp }) {
	// An option and its value count as one word, where they may be written apart.
	const takesValue = `--add-(?:opens|exports|reads|modules)|--enable-native-access|-T|--threads|-P|-s|--settings`
	p.word = regexp.MustCompile(`(?:(?:` + takesValue + `|-D|--define)\s+)?(?:[^\s"']+|"[^"]*"?|'[^']*'?)+`)
	p.harmless = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`-X(?:m[nsx]|ss)\d+[a-zA-Z]?|-X(?:int|comp|batch|rs)|-X(?:share|verify):[a-z]+`,
		`-XX:[+-]\w+|-XX:\w+=[\d.]+[a-zA-Z]?|-XX:(?:HeapDumpPath|ErrorFile|SharedArchiveFile)=\S+`,
		`-(?:ea|da|verbose)(?::[\w.]+)?|-esa|-dsa|-server|-client|--enable-preview|-javaagent:[^=]+`,
		`--(?:illegal-access|sun-misc-unsafe-memory-access|color)=[a-z]+`,
		`(?:` + takesValue + `)(?:=|\s+)[\w.,/=!-]+|-T[\d.]+C?|-P[\w.,!-]+`,
		`-[BCeoqUVX]|-ntp|-nsu|-fae|-ff|--(?:batch-mode|errors|offline|quiet|update-snapshots|show-version)`,
		`--(?:no-transfer-progress|no-snapshot-updates|fail-at-end|fail-fast|strict-checksums)`,
	}, "|") + `)$`)
	p.name = regexp.MustCompile(`^(?:-XX:\w+|--?[a-zA-Z][\w.-]*)[=:]`)
	return p
})

// A javaOption is one option as it was written, with any quotes.
type javaOption string

func javaOptions(text string) (options []javaOption) {
	for _, word := range javaPatterns().word.FindAllString(text, -1) {
		options = append(options, javaOption(word))
	}
	return options
}

func (o javaOption) plain() string { return strings.NewReplacer(`"`, "", "'", "").Replace(string(o)) }

// property returns the name and value that o sets. The name is "" if it sets none.
func (o javaOption) property() (name, value string) {
	for _, flag := range []string{"-D", "--define"} {
		if setting, ok := strings.CutPrefix(o.plain(), flag); ok {
			name, value, _ = strings.Cut(strings.TrimLeft(setting, "= \t\n"), "=")
		}
	}
	return name, value
}

func (o javaOption) isHarmless() bool {
	name, value := o.property()
	if name == "" {
		return javaPatterns().harmless.MatchString(o.plain())
	}
	isBoolean := value == "" || strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	return isBoolean || matchesAny(javaText, name) && !holdsCredential(o.plain())
}

// label names o without its value. A word that is no option may itself be one.
func (o javaOption) label() string {
	if name, _ := o.property(); name != "" {
		return "-D" + name
	}
	if name := javaPatterns().name.FindString(o.plain()); name != "" {
		return name[:len(name)-1]
	}
	return "an option"
}

// passJavaOptions copies, of each variable, the options that are known to be harmless.
func (b *builder) passJavaOptions() {
	for _, variable := range javaVariables {
		var kept []string
		for _, o := range javaOptions(os.Getenv(variable)) {
			switch name, _ := o.property(); {
			case matchesAny(javaProxy, name), matchesAny(javaTrust, name):
			case o.isHarmless() && b.seesPathsIn(strings.TrimPrefix(o.plain(), "-javaagent:")):
				kept = append(kept, string(o))
			case !slices.Contains(b.effects.Env, variable):
				b.omit("java", o.label()+" in "+variable)
			}
		}
		if kept != nil && b.effects.Secrets[variable] == nil {
			b.env[variable] = strings.Join(kept, " ")
		}
	}
}

// DropJavaOverrides takes out of a command's variables the options that would undo the
// sandbox's own for its proxy, or for its trust store. A granted variable may have them.
func DropJavaOverrides(env map[string]string, ofProxy, ofTrust bool) {
	for _, variable := range javaVariables {
		if text, ok := env[variable]; ok {
			env[variable] = strings.TrimSpace(javaPatterns().word.ReplaceAllStringFunc(text, func(word string) string {
				name, _ := javaOption(word).property()
				if ofProxy && matchesAny(javaProxy, name) || ofTrust && matchesAny(javaTrust, name) {
					return ""
				}
				return word
			}))
		}
	}
}
