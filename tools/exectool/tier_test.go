package exectool

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// basic moves f to the basic tier with Landlock 4, as on Ubuntu 24.04.
func (f *fixture) basic() *fixture { return f.inTier("basic") }

func (f *fixture) inTier(tier string) *fixture {
	f.t.Setenv(tierVariable, tier)
	f.t.Setenv(abiVariable, "4")
	if m := Diagnose(); m.Landlock != 4 {
		testenv.Unavailable(f.t, fmt.Sprint("this kernel has Landlock ", m.Landlock))
	}
	return f
}

// kernelOnly takes the supervisor too, and accepts these gaps besides those of every token.
func (f *fixture) kernelOnly(accept ...string) *fixture {
	f.runner.config.Accept = append([]string{"metadata", "processes", "orphans", "signals"}, accept...)
	return f.inTier("basic,kernel")
}

func TestGapsFollowTheToken(t *testing.T) {
	f := newFixture(t, map[string]string{"src/a": ""}).kernelOnly()
	for want, requests := range map[string][]capability.Request{
		"":                {},
		"hidden":          {capability.Read(".")},
		"hidden,readonly": {capability.Write(".")},
		"hosts":           {capability.Net("example.com")},
		"hosts,loopback":  {capability.Net("127.0.0.1:5432")},
	} {
		var got []string
		err := f.shell(f.Context(append(requests, withTools())...), "touch ran; true").Run()
		if refusal, ok := errors.AsType[*GapError](err); ok && errors.Is(err, ErrUnavailable) {
			for _, gap := range refusal.Gaps {
				got = append(got, gap.Name)
			}
		} else {
			must(t, err)
		}
		if strings.Join(got, ",") != want || f.exists("ran") {
			t.Errorf("got the gaps %q, want %q", got, want)
		}
	}
}

func TestAcceptedGapsAreReportedAndLogged(t *testing.T) {
	f := newFixture(t, nil).kernelOnly("hidden", "readonly", "hosts")
	cmd := f.shell(f.writer(), `touch made "$TMPDIR/a" ~/b "$XDG_CACHE_HOME/c"`)
	must(t, cmd.Run())
	want := []string{"metadata", "processes", "orphans", "signals", "hidden", "readonly"}
	if diff := cmp.Diff(want, cmd.Result.Gaps); diff != "" || slices.ContainsFunc(cmd.Result.Limits, func(l Limit) bool { return l.Name == "tmp" }) {
		t.Errorf("%+v\n%s", cmd.Result, diff)
	}
	if !slices.ContainsFunc(f.Records(provenance.Filter{}), func(r provenance.Record) bool {
		return strings.Contains(string(r.Args), `"gaps":["`+strings.Join(want, `","`)+`"]`)
	}) {
		t.Error("the log does not name them")
	}
}

func TestAcceptingOpensNothingInTheFullTier(t *testing.T) {
	f := newFixture(t, map[string]string{".env": secret})
	f.runner.config.Accept = []string{"hidden"}
	cmd := f.shell(f.writer(), "grep marker .env")
	if err := cmd.Run(); err == nil || cmd.Result.Gaps != nil {
		t.Errorf("%v, %+v", err, cmd.Result)
	}
}

func TestGapsHaveTheirOwnCache(t *testing.T) {
	f := newFixture(t, nil).kernelOnly("hidden", "readonly")
	f.passes(f.writer(), `touch "$XDG_CACHE_HOME/a"`)
	f.passes(f.writer(), `test -e "$XDG_CACHE_HOME/a"`)
	t.Setenv(tierVariable, "")
	f.passes(f.writer(), `test ! -e "$XDG_CACHE_HOME/a"`)
}

func TestBadSettingsRunNothing(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, *fixture){
		`"all" is not a gap`:          func(_ *testing.T, f *fixture) { f.runner.config.Accept = []string{"all"} },
		`WRITLET_TIER is "none"`:      func(t *testing.T, _ *fixture) { t.Setenv(tierVariable, "none") },
		`WRITLET_LANDLOCK_ABI is "0"`: func(t *testing.T, _ *fixture) { t.Setenv(abiVariable, "0") },
	} {
		t.Run("", func(t *testing.T) {
			f := newFixture(t, nil)
			spoil(t, f)
			if err := f.shell(f.writer(), "touch ran").Run(); err == nil || !strings.Contains(err.Error(), want) || f.exists("ran") {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestNoGapExposesWritletsOwnFiles(t *testing.T) {
	f := newFixture(t, map[string]string{"key": secret, "src/a": ""}, func(c *tools.Config) {
		c.Hidden = append(c.Hidden, c.Workspace+"/key")
	}).kernelOnly("hidden", "readonly")
	for _, deny := range []string{"other", "/key", "key"} {
		if err := f.shell(f.Context(capability.Write("."), capability.Deny(deny), withTools()), "true").Run(); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "own "+f.work+"/key") {
			t.Errorf("inside a write grant, and with %s denied: %v", deny, err)
		}
	}
	ctx := f.Context(capability.Read("."), capability.Write("src"), withTools())
	f.passes(ctx, "cat readme && touch src/b")
	f.fails(ctx, "cat key")
}

func TestBasicTierExplainsFailures(t *testing.T) {
	f := newFixture(t, nil).basic()
	for script, want := range map[string]string{"cat $OUTSIDE/file": "fs.read " + f.outside + "/file", "rm readme": "fs.delete " + f.work + "/readme"} {
		cmd := f.shell(f.Context(capability.Read("."), withTools()), script)
		if _ = cmd.Run(); len(cmd.Result.Denials) != 1 || cmd.Result.Denials[0].Name+" "+cmd.Result.Denials[0].Target != want {
			t.Errorf("%s: %v", script, cmd.Result.Denials)
		}
	}
}

func TestKernelTierHintsAtClosedGaps(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3")
	const script = `/usr/bin/python3 -c 'import socket; socket.socket().bind(("127.0.0.1", 0))'`
	f := newFixture(t, nil).kernelOnly("hidden", "shm")
	cmd := f.shell(f.Context(capability.Read("."), withTools()), script)
	err := cmd.Run()
	if notes := strings.Join(cmd.Result.Notes(), "\n"); err == nil || !strings.Contains(notes, "network for ") || strings.Contains(notes, "shm") {
		t.Errorf("%v: %s", err, notes)
	}
	f.kernelOnly("hidden", "network").passes(f.Context(capability.Read("."), withTools()), script)
}

func TestKernelTierReachesOnlyWhatIsGranted(t *testing.T) {
	testenv.Program(t, "curl")
	f := newFixture(t, nil)
	world := f.online()
	f.kernelOnly("hidden", "hosts", "loopback")
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })
	granted, other := world.Serve("https://granted.test", answer), world.Serve("https://other.test", answer)
	local, neighbour := httptest.NewServer(answer), httptest.NewServer(answer)
	defer local.Close()
	defer neighbour.Close()

	ctx := f.Context(capability.Read("."), withTools(), capability.Net("granted.test", local.Listener.Addr().String()), bound("granted.test"))
	f.passes(ctx, `curl -fsS -H "Authorization: Bearer $API_TOKEN" https://granted.test/ && curl -fsS `+local.URL)
	f.bare("curl -fsS " + neighbour.URL)
	f.failsWith(ctx, "403", "curl -fsS https://other.test/")
	f.fails(ctx, "curl -fsS "+neighbour.URL)
	f.fails(f.Context(capability.Read("."), withTools()), "curl -fsS "+local.URL)
	if !sawSecret(granted) || len(other.Requests()) > 0 {
		t.Errorf("the granted server saw %v, and the other %v", granted.Requests(), other.Requests())
	}
}

func TestBasicRootIsToldOfAnotherUsersWorkspace(t *testing.T) {
	f := newFixture(t, nil).basic()
	if os.Getuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	must(t, os.Chown(f.work, 65534, 65534))
	if err := f.shell(f.writer(), "true").Run(); err == nil || !strings.Contains(err.Error(), "run as their owner") {
		t.Errorf("got %v", err)
	}
}

func TestRemediesFitTheCause(t *testing.T) {
	t.Setenv(tierVariable, "")
	setting := func(name, value string) fstest.MapFS { return fstest.MapFS{name: {Data: []byte(value + "\n")}} }
	for want, root := range map[string]fstest.MapFS{
		"systempaths=unconfined":              setting(".dockerenv", ""),
		`profile writlet "/opt/a b" flags`:    setting("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"),
		"-w user.max_user_namespaces=":        setting("proc/sys/user/max_user_namespaces", "0"),
		"-w kernel.unprivileged_userns_clone": setting("proc/sys/kernel/unprivileged_userns_clone", "0"),
	} {
		if got := remedies(root, "/opt/a b"); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := remedies(fstest.MapFS{}, "/writlet"); len(got) != 2 {
		t.Errorf("with no known cause: %q", got)
	}
}
