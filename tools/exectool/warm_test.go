package exectool

import (
	"archive/zip"
	"bytes"
	"errors"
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
