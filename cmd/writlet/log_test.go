package main

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/nettool"
)

func TestLogScripts(t *testing.T) {
	scripts(t, "log", map[string]func(*testscript.TestScript, bool, []string){"agent": logAgent,
		"substitute": logSubstitute, "copylog": logCopy})
}

// logAgent is "agent [forge]". A task reads README.md, writes src/a.go and is
// refused twice. Its id goes in $TASK and the start of that in $SHORT, and the id
// of its read in $RECORD. With "forge", the host logs a call that nothing allows.
func logAgent(ts *testscript.TestScript, _ bool, args []string) {
	host, err := writlet.Config{
		Home: ts.Getenv("WRITLET_HOME"), Workspace: ts.MkAbs("."),
	}.OpenWith(capability.Write("."))
	ts.Check(err)
	defer func() { ts.Check(host.Close()) }()
	defer host.Log().Observe(func(r provenance.Record) {
		if r.Tool == "fs.read" && r.Decision == provenance.Allowed {
			ts.Setenv("RECORD", r.ID)
		}
	})()
	ctx, done, err := host.Delegate(host.Context(context.Background()),
		"fix \x1b[2Jit", capability.Read("."), capability.Write("src/"))
	ts.Check(err)
	defer done()
	id, files := tools.GrantFrom(ctx).ID(), fstool.New(host.Guard())
	ts.Setenv("TASK", id)
	ts.Setenv("SHORT", id[:10])

	_, err = files.ReadFile(ctx, "README.md")
	ts.Check(err)
	ts.Check(files.WriteFile(ctx, "src/a.go", []byte("package a"), 0o644))
	_, readErr := files.ReadFile(ctx, ".env")
	_, dialErr := nettool.New(host.Guard(), nettool.Config{Dial: refuseToDial}).DialContext(ctx, "tcp", "127.0.0.1:9")
	if readErr == nil || dialErr == nil {
		ts.Fatalf("a call was not refused")
	}
	if len(args) > 0 {
		_, err = host.Log().Append(provenance.Record{
			Kind: provenance.KindIntent, Token: id, Tool: "writlet:bash", Decision: provenance.Allowed,
		})
		ts.Check(err)
	}
}

func refuseToDial(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }

// logSubstitute is "substitute FILE PATTERN TEXT", for the first match.
func logSubstitute(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	at := regexp.MustCompile(args[1]).FindStringIndex(text)
	if at == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text[:at[0]]+args[2]+text[at[1]:]), 0o600))
}

// logCopy is "copylog DIR".
func logCopy(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(filepath.Join(ts.Getenv("WRITLET_HOME"), "log"))))
}

func TestParseWhen(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-03-10T09:30:00Z", "2d": "2026-03-08T11:00:00Z", "2026-01-31": "2026-01-30T23:00:00Z",
		"2026-01-31 14:00": "2026-01-31T13:00:00Z", "2026-01-31T14:00:05Z": "2026-01-31T14:00:05Z", "-1h": "", "12": "",
		"d": "",
	} {
		got, err := parseWhen(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%q gave %v and %v, want %q", text, got, err, want)
		}
	}
}

func TestProgressShowsOnlyForLongWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wait, want := range map[time.Duration]string{progressEvery / 2: "",
			progressEvery * 3 / 2: "\r\x1b[Kverifying: 25%, 0s\r\x1b[K"} {
			var terminal strings.Builder
			p := progressOn(&terminal, "verifying")
			p.bytes(1, 4)
			time.Sleep(wait)
			p.stop()
			time.Sleep(time.Minute)
			if terminal.String() != want {
				t.Errorf("after %v, got %q, want %q", wait, &terminal, want)
			}
		}
	})
}
