package writlet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
)

func TestRevokingALaterLinkBarsWhatWasStaged(t *testing.T) {
	agree := func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	for _, revoked := range []string{"task", "holder", "root", "sibling"} {
		t.Run(revoked, func(t *testing.T) {
			ok := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			dir := testenv.Dir(t)
			config := writlet.Config{Home: testenv.Dir(t), Workspace: dir, Staged: true, OnAccessRequest: agree}
			host, err := config.Open()
			ok(err)
			root := host.Context(t.Context())
			task, _, err := host.Delegate(root, "task", capability.Write("out"))
			ok(err)
			sibling, _, err := host.Delegate(root, "sibling", capability.Write("other"))
			ok(err)
			ok(host.Files().WriteFile(task, "out", nil, 0o600))
			ok(host.Guard().RequestAccess(task, capability.Read("."), ""))
			ok(host.Guard().RequestAccess(sibling, capability.Read("."), ""))
			ok(host.Reissue(root))
			ok(host.Revoke(t.Context(), map[string]string{
				"task": tools.GrantFrom(task).ID(), "holder": tools.GrantFrom(task).Links()[1].Holder.ID(),
				"root": tools.GrantFrom(root).ID(), "sibling": tools.GrantFrom(sibling).ID(),
			}[revoked]))
			ok(host.Close())

			host, err = config.Open()
			ok(err)
			defer func() { _ = host.Close() }()
			stage, err := host.Stages().Get("")
			ok(err)
			err = stage.Apply(t.Context(), nil)
			_, absent := os.Stat(dir + "/out")
			if isBarred := revoked != "sibling"; errors.Is(err, delegation.ErrRevoked) != isBarred ||
				(absent != nil) != isBarred {
				t.Errorf("applying: %v; the file: %v", err, absent)
			}
		})
	}
}

func TestACommandHasTheGrantsOfTheLinkThatStopsIt(t *testing.T) {
	outside := testenv.Dir(t)
	testenv.Write(t, outside, map[string]string{"notes": "private"})
	config := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t)}
	var asItStarts func()
	config.Exec.Until = func(string) context.Context {
		asItStarts()
		return t.Context()
	}
	host, err := config.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	ctx := host.Context(t.Context())
	asItStarts = func() {
		if err := host.Reissue(ctx, capability.Read(outside)); err != nil {
			t.Error(err)
		}
	}
	for _, want := range []string{"", "private"} {
		out, err := host.Command(ctx, "cat", outside+"/notes").Output()
		if errors.Is(err, exectool.ErrUnavailable) {
			testenv.Unavailable(t, err.Error())
		}
		if string(out) != want {
			t.Errorf("got %q and %v, want %q", out, err, want)
		}
	}
}

func TestRevokingATiedLinkBarsWhatAnotherContextStaged(t *testing.T) {
	for _, how := range []string{"Replace", "Reissue"} {
		for _, c := range []struct{ stages, revoked int }{{0, 1}, {1, 0}, {1, 2}, {2, 1}} {
			t.Run(fmt.Sprint(how, c), func(t *testing.T) {
				ok := func(err error) {
					t.Helper()
					if err != nil {
						t.Fatal(err)
					}
				}
				dir := testenv.Dir(t)
				host, err := writlet.Config{Home: testenv.Dir(t), Workspace: dir, Staged: true}.Open()
				ok(err)
				defer func() { _ = host.Close() }()
				ctx := host.Context(t.Context())
				root := tools.GrantFrom(ctx)
				terms := delegation.Terms{Scope: root.Scope()}
				var held []*delegation.Grant
				for i := range 3 {
					grant := root
					switch {
					case how == "Replace" && i == 0:
						grant, err = root.Delegate(ctx, terms)
					case how == "Replace":
						grant, err = root.Replace(ctx, held[i-1], terms)
					case i > 0:
						err = host.Reissue(ctx)
						grant = tools.GrantFrom(ctx)
					}
					ok(err)
					held = append(held, grant)
					if i == c.stages {
						child, _, err := host.Delegate(tools.WithGrant(ctx, grant), "child", capability.Write("out"))
						ok(err)
						ok(host.Files().WriteFile(child, "out", nil, 0o600))
					}
				}
				ok(host.Revoke(t.Context(), held[c.revoked].ID()))
				err = host.Stage().Apply(t.Context(), nil)
				if _, absent := os.Stat(dir + "/out"); !errors.Is(err, delegation.ErrRevoked) || absent == nil {
					t.Errorf("applying: %v; the file: %v", err, absent)
				}
			})
		}
	}
}

func TestACommandEndsUnderTheLinkThatItBeganWith(t *testing.T) {
	dir := testenv.Dir(t)
	config := writlet.Config{Home: testenv.Dir(t), Workspace: dir, Staged: true}
	var asItStarts func()
	config.Exec.Until = func(string) context.Context {
		asItStarts()
		return t.Context()
	}
	host, err := config.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	link := func(requests ...capability.Request) *delegation.Grant {
		ctx, _, err := host.Issue(t.Context(), writlet.Identity{Subject: "user"}, requests...)
		if err != nil {
			t.Fatal(err)
		}
		return tools.GrantFrom(ctx)
	}
	ctx := tools.WithGrant(t.Context(), link(capability.Write("."), capability.Exec()))
	brief := capability.Request{Limits: capability.Limits{Timeout: time.Millisecond}}
	asItStarts = func() {
		if err := host.Guard().Replace(ctx, link(capability.Read("."), capability.Exec(), brief)); err != nil {
			t.Error(err)
		}
	}
	err = host.Command(ctx, "sh", "-c", "sleep 0.05; echo kept > out").Run()
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(t, err.Error())
	}
	err = errors.Join(err, host.Stage().Apply(t.Context(), nil))
	if text, _ := os.ReadFile(dir + "/out"); err != nil || string(text) != "kept\n" {
		t.Errorf("got %q and %v", text, err)
	}
}

func TestATaskThatMovesUnderAnotherRootStopsWithItsEarlierToken(t *testing.T) {
	for revoked, name := range []string{"before its own", "its own", "after its own"} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Dir(t)
			host, err := writlet.Config{Home: testenv.Dir(t), Workspace: dir, Staged: true}.Open()
			ok(t, err)
			defer func() { _ = host.Close() }()
			root := host.Context(t.Context())
			roots := []*delegation.Grant{tools.GrantFrom(root)}
			for range 2 {
				ok(t, host.Reissue(root))
				roots = append(roots, tools.GrantFrom(root))
			}
			first, err := roots[1].Delegate(root, delegation.Terms{Scope: roots[1].Scope()})
			ok(t, err)
			issued, _, err := host.Issue(t.Context(), writlet.Identity{}, capability.Write("."))
			ok(t, err)
			task := tools.WithGrant(t.Context(), first)
			ok(t, host.Guard().Replace(task, tools.GrantFrom(issued)))
			ok(t, host.Files().WriteFile(task, "out", nil, 0o600))

			ok(t, host.Revoke(t.Context(), roots[revoked].ID()))
			if err := host.Files().WriteFile(task, "more", nil, 0o600); !errors.Is(err, delegation.ErrRevoked) {
				t.Errorf("writing: %v; its first token: %v", err, first.Err(task))
			}
			err = host.Stage().Apply(t.Context(), nil)
			if _, absent := os.Stat(dir + "/out"); !errors.Is(err, delegation.ErrRevoked) || absent == nil {
				t.Errorf("applying: %v; the file: %v", err, absent)
			}
		})
	}
}
