package exectool

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

const javaClient = `import java.net.*; import java.nio.file.*;
class A {
	public static void main(String[] args) throws Exception {
		Files.delete(Files.createTempFile("a", null));
		Files.writeString(Path.of(System.getProperty("user.home"), ".a"), "kept");
		System.out.println(java.security.MessageDigest.getInstance("SHA-256").getDigestLength());
		new ProcessBuilder("echo", "started").inheritIO().start().waitFor();
		for (String url : args) {
			URI.create(url).toURL().openStream().transferTo(System.out);
		}
	}
}
`

func TestJava(t *testing.T) {
	testenv.Program(t, "javac")
	testenv.Program(t, "mvn")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{
			"work/A.java":  javaClient,
			"work/pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent><groupId>g</groupId><artifactId>p</artifactId><version>1</version></parent><artifactId>a</artifactId></project>",
			".m2/settings.xml": "<settings><servers><server><id>m</id><password>" + secret + "</password></server></servers>" +
				"<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://me:" + secret + "@granted.test/v1</url></mirror></mirrors></settings>",
		})
		u.online().Serve("https://granted.test", func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/v1/":
				fmt.Fprintln(w, "served")
			case "/v1/g/p/1/p-1.pom":
				fmt.Fprint(w, "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>p</artifactId><version>1</version><packaging>pom</packaging></project>")
			default:
				http.NotFound(w, r)
			}
		})
		ctx := u.Context(capability.Write("."), withTools("java"), capability.Net("https://granted.test/v1/"))
		// Bare, Java finds the home in the user database, and not the test's.
		u.agrees(ctx, `exec 2>/dev/null; javac A.java && java -Duser.home="$HOME" A && mvn -v | grep -v locale`)
		out, result := u.confined(ctx, "java A.java https://granted.test/v1/ && cat ~/.a && mvn -B -q validate && cat ~/.m2/*.xml")
		if result.ExitCode != 0 || !strings.Contains(out, "served\nkept") || strings.Contains(out, secret) || len(result.Denials) > 0 {
			t.Errorf("status %d, %q:\n%s", result.ExitCode, result.Notes(), out)
		}
		u.lacks(ctx, "java A https://other.test/", "other.test")
	})
}

func TestJavaKeepsTheUsersRootsAndTheSandboxsProxy(t *testing.T) {
	testenv.Program(t, "javac")
	u := newUser(t, "full", "work", map[string]string{"work/A.java": javaClient})
	world := u.online()
	world.Setenv("SSL_CERT_FILE", os.DevNull) // so that only Java's store has the servers' root
	for _, host := range []string{"inspected", "tunnelled"} {
		world.Serve("https://"+host+".test", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, host) })
	}
	u.does("javac A.java && keytool -importcert -noprompt -file " + u.outside + "/roots.pem " +
		"-keystore ~/roots -storepass " + secret)
	t.Setenv("JDK_JAVA_OPTIONS", "-Djavax.net.ssl.trustStore="+u.home+"/roots"+
		" -Djavax.net.ssl.trustStorePassword="+secret+
		" -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=1 -Dhttp.nonProxyHosts=*.test")
	base := []capability.Request{capability.Write("."), withTools("java"), capability.Net("tunnelled.test")}
	inspected := append(slices.Clip(base), capability.Net("https://inspected.test/v1/"))
	const both = "java A https://tunnelled.test/ https://inspected.test/v1/"
	for _, c := range []struct {
		grants       []capability.Request
		script, want string
	}{
		{base, "env; java A https://tunnelled.test/", "\ntunnelled"},
		{inspected, "env; " + both, "\ntunnelledinspected"},
		{append(slices.Clip(inspected), capability.Env("JDK_JAVA_OPTIONS")), both, "\ntunnelledinspected"},
	} {
		out := u.passes(u.Context(c.grants...), c.script)
		if !strings.HasSuffix(out, c.want) || strings.Contains(out, secret) {
			t.Errorf("%s:\n%s", c.script, out)
		}
	}
}

func TestJavaKeepsTheRootsOfItsJDK(t *testing.T) {
	testenv.Program(t, "keytool")
	u := newUser(t, "full", "work", map[string]string{"jdk/lib/modules": "", "jdk/lib/security/a": ""})
	u.online().Setenv("SSL_CERT_FILE", os.DevNull)
	u.does("keytool -importcert -noprompt -file " + u.outside + "/roots.pem " +
		"-storetype JKS -keystore ~/jdk/lib/security/cacerts -storepass " + secret)
	t.Setenv("JAVA_HOME", u.home+"/jdk")
	ctx := u.Context(capability.Write("."), withTools("java"), capability.Net("https://a.test/v1/"))
	root, err := os.ReadFile(u.outside + "/roots.pem")
	must(t, err)
	block, _ := pem.Decode(root)
	if !strings.Contains(u.passes(ctx, "cat $HOME/"+javaTrustFile), string(block.Bytes)) {
		t.Error("the store lacks what was added to the JDK's")
	}
}

func TestAProgramUnderAPrefixOfItsOwnNeedsOneHint(t *testing.T) {
	testenv.Program(t, "gcc")
	const script = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../share/text\"\n"
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{
			"conda/lib/a.c": `char *text(void) { return "linked"; }`, "conda/etc/login": secret,
			"conda/bin/a.c": "int puts(const char *); char *text(void); int main(void) { puts(text()); }",

			".local/bin/aliased":             "-> ../share/apps/one/bin/real",
			".local/share/apps/one/bin/real": script, ".local/share/apps/one/share/text": "aliased\n",

			".local/bin/interpreted": "#!@/conda/bin/linked\n", ".local/bin/neighbour": secret,

			".rbenv/shims/managed": "#!/bin/sh\nexec @/.rbenv/versions/3.3/bin/managed\n", ".rbenv/version": "3.3\n",
			".rbenv/versions/3.3/bin/managed": script, ".rbenv/versions/3.3/share/text": "managed\n",
		})
		u.does(`cd ~/conda; gcc -shared -fPIC -o lib/liba.so lib/a.c && gcc -o bin/linked bin/a.c -Llib -la '-Wl,-rpath,$ORIGIN/../lib'`)
		t.Setenv("PATH", strings.ReplaceAll("@/conda/bin:@/.local/bin:@/.rbenv/shims:/usr/bin:/bin", "@", u.home))
		for _, program := range []string{"linked", "aliased", "interpreted", "managed"} {
			_, result := u.confined(u.writer(), program)
			if result.ExitCode == 0 || missing(result) == nil {
				t.Fatalf("%s: status %d, %q", program, result.ExitCode, result.Notes())
			}
			ctx := u.Context(capability.Write("."), withTools(), capability.Read(missing(result)...))
			u.agrees(ctx, program)
			u.fails(ctx, "cat "+u.home+"/conda/etc/login", "cat "+u.home+"/.local/bin/neighbour")
		}
		u.agrees(u.Context(capability.Write("."), capability.Programs("sh", "linked")), "linked")
	})
}

func TestSystemProgramsFindTheirPublicSettings(t *testing.T) {
	testenv.Program(t, "man")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{"work/man1/a.1": ".TH A 1\n.SH NAME\na \\- a page\n"})
		if out := u.agrees(u.writer(), "man -M . a && manpath -g"); !strings.Contains(out, "a page") {
			t.Errorf("man printed %q", out)
		}
	})
}

func TestPnpmSharesNodeModulesWithTheUser(t *testing.T) {
	pnpm := testenv.Program(t, "pnpm")
	inBothTiers(t, func(t *testing.T, tier string) {
		files := map[string]string{"work/package.json": "{}", ".npmrc": "offline=true\nupdate-notifier=false\n"}
		for _, name := range []string{"a", "b", "c"} {
			files["work/"+name+"/package.json"] = `{"name": "` + name + `", "version": "1.0.0"}`
		}
		u := newUser(t, tier, "work", files)
		t.Setenv("PNPM_HOME", "")
		must(t, os.Unsetenv("PNPM_HOME"))
		u.does("for p in a b c; do tar czf $p.tgz $p; done; " + pnpm + " add ./a.tgz")
		const store = "find ~/.local/share/pnpm/store -type f | sort"
		ctx, before := u.writer("node"), u.does(store)
		if tier == "basic" { // where no path can be stood in for
			_, result := u.confined(ctx, "pnpm add ./b.tgz")
			grant := u.home + "/.local/share/pnpm/store/"
			if !slices.ContainsFunc(result.Notes(), func(note string) bool { return strings.Contains(note, grant) }) {
				t.Fatalf("status %d, %q", result.ExitCode, result.Notes())
			}
			ctx = u.Context(capability.Write(".", grant), withTools("node"))
		}
		u.passes(ctx, "pnpm add ./b.tgz")
		if tier == "full" && u.does(store) != before {
			t.Error("the user's store changed")
		}
		u.does("pnpm add ./c.tgz && ! grep -r .writlet node_modules && cat node_modules/[abc]/package.json")

		u.does("rm -r node_modules")
		u.passes(ctx, "pnpm install")
		u.does("pnpm remove c && pnpm add ./c.tgz && ! grep -r .writlet node_modules")
	})
}
