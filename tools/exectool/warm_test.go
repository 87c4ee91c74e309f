package exectool

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// goUser has a project that depends on a module, and that imports little, so that it builds quickly.
func goUser(t *testing.T, tier string) user {
	testenv.Program(t, "go")
	var module bytes.Buffer
	archive := zip.NewWriter(&module)
	f, err := archive.Create("example.com/dep@v1.0.0/dep.go")
	must(t, err)
	_, err = f.Write([]byte("package dep\n\nimport \"unicode/utf8\"\n\nvar N = utf8.RuneLen('a')\n"))
	must(t, errors.Join(err, archive.Close()))
	u := newUser(t, tier, "work", map[string]string{
		"work/go.mod": "module example.com/m\n\ngo 1.22\n\nrequire example.com/dep v1.0.0\n",
		"work/m.go":   "package m\n\nimport \"example.com/dep\"\n\nvar N = dep.N\n",

		"proxy/example.com/dep/@v/v1.0.0.mod": "module example.com/dep\n",
	})
	testenv.Write(t, u.home, map[string]string{"proxy/example.com/dep/@v/v1.0.0.zip": module.String()})
	for name, value := range map[string]string{
		"GOCACHE": "", "GOPATH": "", "GOMODCACHE": "", "GOPRIVATE": "", "GONOPROXY": "", "GOSUMDB": "off",
		"GOFLAGS": "-modcacherw", "GOPROXY": "file://" + u.home + "/proxy",
	} {
		t.Setenv(name, value)
	}
	u.does("go telemetry off && go mod tidy && go build ./...")
	return u
}

// compiles prints the packages that a build has to compile.
const compiles = `go build -v ./... 2>&1`

func TestAFirstGoBuildIsWarm(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := goUser(t, tier)
		const state = `cd ~/.cache/go-build && find . -type f -printf '%p %s %T@\n' | sort`
		before := u.does(state)
		ctx := u.writer("go")
		if out := u.passes(ctx, compiles); out != "" {
			t.Errorf("it compiled:\n%s", out)
		}
		if out := u.passes(ctx, "echo 'var M = 2' >>m.go; "+compiles); out != "example.com/m\n" {
			t.Errorf("after a change, it compiled:\n%s", out)
		}
		host := u.home + "/.cache/go-build"
		u.fails(ctx, "ls "+host, "cat "+host+"/README", "touch "+host+"/00/new")
		if after := u.does(state); after != before {
			t.Errorf("the host's cache changed from:\n%s\nto:\n%s", before, after)
		}

		// A token that can download has a module cache of its own. Only a new root can give that the host's path.
		online := u.Context(capability.Write("."), withTools("go"), capability.Net("granted.test"))
		out := u.passes(online, compiles+` && touch "$(go env GOMODCACHE)/mine"`)
		if strings.Contains(out, "unicode") || strings.Contains(out, "example.com/dep\n") != (tier == "basic") {
			t.Errorf("with a network, it compiled:\n%s", out)
		}
		u.does("test ! -e ~/go/pkg/mod/mine")

		t.Setenv("GOCACHE", "off")
		cold := u.Context(capability.Read("."), withTools("go"))
		if out := u.passes(cold, compiles); !strings.Contains(out, "unicode/utf8") {
			t.Errorf("with no cache on the host, it compiled only:\n%s", out)
		}
	})
}

// An index has what its sources import, and Go names it by their sizes and times alone.
func TestAnIndexIsSuppliedOnlyIfItsSourcesCanBeRead(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := goUser(t, tier)
		u.does(`echo 'package m; import _ "hidden/name"' >hidden.go; touch -d '1 hour ago' *; go list -e -deps .`)
		// A supplied entry is a copy, and one made afresh has another time in it.
		const entries = `cd "$(go env GOCACHE)"; for a in */*-a; do o=$(cut -d' ' -f3 $a)
			if grep -aqs '^go index' ??/$o-d && grep -aq %s ??/$o-d; then cat $a; fi; done`
		isSupplied := func(ctx context.Context, file string) bool {
			script := fmt.Sprintf(entries, file)
			hosts := u.does(script)
			if hosts == "" {
				t.Fatalf("the host has no index of %s", file)
			}
			own := u.passes(ctx, "go list -e -deps . >/dev/null 2>&1; "+script)
			return own != "" && strings.Contains(hosts, own)
		}
		ctx := u.Context(capability.Read("."), capability.Deny("hidden.go"), withTools("go"))
		for file, want := range map[string]bool{"utf8.go": true, "dep.go": true, "hidden.go": false} {
			if got := isSupplied(ctx, file); got != want {
				t.Errorf("the index of %s: supplied is %v", file, got)
			}
		}
		utf8 := strings.TrimSpace(u.does(`realpath "$(go env GOROOT)/src/unicode/utf8/utf8_test.go"`))
		denied := capability.Deny(utf8, u.home+"/go/pkg/mod/example.com/dep@v1.0.0/dep.go")
		ctx = u.Context(capability.Read("."), denied, withTools("go"))
		if isSupplied(ctx, "utf8.go") || isSupplied(ctx, "dep.go") {
			t.Error("the index of a denied file was supplied")
		}
	})
}

func TestTheHostsTestResultsAreNotSupplied(t *testing.T) {
	testenv.Program(t, "go")
	if testing.Short() {
		t.Skip("it may have to build the standard library")
	}
	inBothTiers(t, func(t *testing.T, tier string) {
		f := newFixture(t, map[string]string{
			"go.mod": "module example.com/m\n\ngo 1.22\n", ".env": secret,
			"m_test.go": "package m\n\nimport (\"os\"; \"testing\")\n\n" +
				"func Test(t *testing.T) { data, _ := os.ReadFile(\".env\"); t.Log(string(data)) }\n",
		})
		if tier == "basic" {
			f.basic()
		}
		u := user{f}
		u.does("touch -d '1 hour ago' * .env && go test -v .") // Go keeps no result that rests on a new file
		if out := u.does("go test -v ."); !strings.Contains(out, "(cached)") || !strings.Contains(out, secret) {
			t.Fatalf("the host has no such result:\n%s", out)
		}
		if out := f.passes(f.writer("go", "c"), "go test -v ."); strings.Contains(out, "(cached)") || strings.Contains(out, secret) {
			t.Errorf("the command got the host's result:\n%s", out)
		}
	})
}
