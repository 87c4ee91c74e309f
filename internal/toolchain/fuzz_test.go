//go:build linux

package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// FuzzGoCache checks that an output is supplied only whole, for an entry that names it, and
// never if it is a test's or an index of sources that are not known.
func FuzzGoCache(f *testing.F) {
	action, id := strings.Repeat("a", 64), strings.Repeat("b", 64)
	entryName, outputName := "aa/"+action+"-a", "bb/"+id+"-d"
	for _, output := range []string{
		"object", "# test log\n", "printed\nok  \tm\t0.1s\n",
		"go index v2\n\x18\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x02os",
	} {
		f.Add("", output)
		f.Add(fmt.Sprintf("v1 %s %s %20d %20d\n", action, id, 6, 1), output)
	}
	host, own := testenv.Dir(f), testenv.Dir(f)
	testenv.Write(f, own+"/"+GoCacheDir, map[string]string{"aa/other": "", "bb/other": ""})
	f.Fuzz(func(t *testing.T, entry, output string) {
		if entry == "" {
			entry = fmt.Sprintf("v1 %s %s %20d %20d\n", action, id, len(output), 1)
		}
		testenv.Write(t, host, map[string]string{entryName: entry, outputName: output})
		for _, name := range []string{entryName, outputName} {
			_ = os.Remove(filepath.Join(own, GoCacheDir, name)) // the last input may have left it
		}
		err := supply(host, own, entryName)
		got, readErr := os.ReadFile(filepath.Join(own, GoCacheDir, outputName))
		if (err == nil) != (readErr == nil) {
			t.Fatalf("supplying gave %v, and reading %v", err, readErr)
		} else if err != nil {
			return
		}
		lines := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
		if string(got) != output || !slices.Equal(strings.Fields(entry)[:4], []string{"v1", action, id, strconv.Itoa(len(got))}) ||
			strings.HasPrefix(output, "# test log") || strings.HasPrefix(output, "go index ") ||
			strings.HasPrefix(lines[len(lines)-1], "ok  \t") {
			t.Errorf("%q was supplied", got)
		}
	})
}

// FuzzJavaOptions checks that options which are written out are split in the same way again,
// and that dropping those of the proxy leaves all of the others.
func FuzzJavaOptions(f *testing.F) {
	f.Add(`-Xmx1g -Dhttp.proxyHost=a "-Db=c d" --add-opens a/b=c -D e='f`)
	f.Add("--define\thttps.proxyPort=1 -T 2C")
	f.Fuzz(func(t *testing.T, text string) {
		options := javaOptions(text)
		var words []string
		for _, o := range options {
			words = append(words, string(o))
			if name, _ := o.property(); name == "" && strings.ContainsAny(o.label(), "=") {
				t.Errorf("%q is shown as %q", o, o.label())
			}
		}
		if again := javaOptions(strings.Join(words, " ")); !slices.Equal(again, options) {
			t.Fatalf("%q reads back as %q", options, again)
		}
		env := map[string]string{"JAVA_OPTS": text}
		DropJavaOverrides(env, true, false)
		want := slices.DeleteFunc(options, func(o javaOption) bool {
			name, _ := o.property()
			return matchesAny(javaProxy, name)
		})
		isSame := func(a, b javaOption) bool { return strings.TrimSpace(string(a)) == strings.TrimSpace(string(b)) }
		isBlank := func(o javaOption) bool { return isSame(o, "") }
		got := slices.DeleteFunc(javaOptions(env["JAVA_OPTS"]), isBlank)
		if !slices.EqualFunc(got, slices.DeleteFunc(want, isBlank), isSame) {
			t.Errorf("%q is left, and not %q", got, want)
		}
	})
}

// FuzzKnownHosts checks that a list of plain names holds for those alone, and that an excluded
// name is never matched.
func FuzzKnownHosts(f *testing.F) {
	f.Add("Example.com,[example.com]:2222", uint8(1))
	f.Add("*.com,!other", uint8(0))
	f.Add("|1|c2FsdA==|c3Vt", uint8(0))
	f.Fuzz(func(t *testing.T, field string, which uint8) {
		name := []string{"example.com", "[example.com]:2222", "::1"}[which%3]
		got := namesHost(field, name)
		if !strings.ContainsAny(field, `*?!|\`) && got != slices.Contains(strings.Split(strings.ToLower(field), ","), name) {
			t.Errorf("it holds for %s: %v", name, got)
		}
		if namesHost(field+",!"+name, name) {
			t.Errorf("it holds for %s, which it excludes", name)
		}
	})
}
