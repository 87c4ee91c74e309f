package toolset

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/nettool"
)

const secret = "marker-5be2"

type args map[string]any

// A desk is a workspace with the tools, and a token to call them under.
type desk struct {
	*guardtest.Host
	t    testing.TB
	work string
	all  []*tools.Tool
	ctx  context.Context
}

// newDesk's token may write the workspace.
func newDesk(t testing.TB, files map[string]string, adjust ...func(*tools.Config)) *desk {
	dir := testenv.Dir(t)
	d := &desk{t: t, work: filepath.Join(dir, "work")}
	must(t, os.Mkdir(d.work, 0o755))
	testenv.Write(t, d.work, files)
	d.Host = guardtest.New(t, d.work, adjust...)
	runner := exectool.New(d.Guard, exectool.Config{CacheDir: dir + "/cache"})
	transport := nettool.New(d.Guard, nettool.Config{Getenv: func(name string) string { return map[string]string{"API_TOKEN": secret}[name] }})
	t.Cleanup(func() {
		must(t, runner.Close())
		transport.CloseIdleConnections()
	})
	d.all = New(d.Guard, nil, runner, transport)
	return d.with(capability.Write("."))
}

// with returns the same desk under a new token.
func (d *desk) with(requests ...capability.Request) *desk {
	other := *d
	other.ctx = d.Context(requests...)
	return &other
}

var probe = sync.OnceValue(sandbox.Probe)

// withShell's token may also run any program, with no toolchain.
func (d *desk) withShell() *desk {
	if runtime.GOOS != "linux" {
		d.t.Skip("commands need Linux")
	}
	if err := probe(); err != nil {
		testenv.Unavailable(d.t, err.Error())
	}
	return d.with(capability.Write("."), capability.Request{Exec: true, Toolchains: []string{}})
}

func (d *desk) tool(name string) *tools.Tool {
	for _, t := range d.all {
		if t.Name() == name {
			return t
		}
	}
	panic("no tool " + name)
}

func (a args) json() []byte {
	if a == nil {
		return nil
	}
	data, err := json.Marshal(a)
	if err != nil {
		panic(err)
	}
	return data
}

func (d *desk) call(name string, a args) (string, error) {
	out, err := d.tool(name).Call(d.ctx, a.json())
	return tools.Text(out, err), err
}

// says insists that a call succeeds, with text that holds each of want.
func (d *desk) says(name string, a args, want ...string) string {
	d.t.Helper()
	text, err := d.call(name, a)
	if err != nil {
		d.t.Fatalf("%s %.200v: %s", name, a, text)
	}
	holds(d.t, text, want...)
	return text
}

func (d *desk) gives(name string, a args, want string) {
	d.t.Helper()
	if got := d.says(name, a); got != want {
		d.t.Errorf("%s %v gave\n%.2000q, want\n%.2000q", name, a, got, want)
	}
}

// fails insists on an error that is not a denial.
func (d *desk) fails(name string, a args, want ...string) string {
	d.t.Helper()
	text, err := d.call(name, a)
	if err == nil || errors.Is(err, capability.ErrDenied) {
		d.t.Fatalf("%s %.200v: %.2000s", name, a, text)
	}
	holds(d.t, text, want...)
	return text
}

// denies insists that both the check and the call are refused.
func (d *desk) denies(name string, a args, want ...string) string {
	d.t.Helper()
	if err := d.tool(name).Check(d.ctx, a.json()); !errors.Is(err, capability.ErrDenied) {
		d.t.Errorf("checking %s %v: %v", name, a, err)
	}
	text, err := d.call(name, a)
	if !errors.Is(err, capability.ErrDenied) {
		d.t.Fatalf("%s %v: %s", name, a, text)
	}
	holds(d.t, text, want...)
	lacks(d.t, text, secret)
	return text
}

// file returns a file's content, or "(absent)".
func (d *desk) file(name string) string {
	data, err := os.ReadFile(filepath.Join(d.work, name))
	if err != nil {
		return "(absent)"
	}
	return string(data)
}

func (d *desk) has(name, want string) {
	d.t.Helper()
	if got := d.file(name); got != want {
		d.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (d *desk) log() string {
	names, err := filepath.Glob(filepath.Join(d.LogDir(), "*.jsonl"))
	must(d.t, err)
	data, err := os.ReadFile(names[0])
	must(d.t, err)
	return string(data)
}

func holds(t testing.TB, text string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(text, w) {
			t.Errorf("want %.200q in:\n%.2000s", w, text)
		}
	}
}

func lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, u := range unwanted {
		if i := strings.Index(text, u); i >= 0 {
			t.Errorf("found %q in: %.600s", u, text[max(0, i-300):])
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
