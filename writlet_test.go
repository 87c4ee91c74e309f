package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func scratch(t *testing.T, files map[string]string) writlet.Config {
	c := writlet.Config{Workspace: testenv.Dir(t), Home: filepath.Join(testenv.Dir(t), "state")}
	testenv.Write(t, c.Workspace, files)
	return c
}

func open(t *testing.T, c writlet.Config) *writlet.Host {
	t.Helper()
	return opened(t, c.Open)
}

func openWith(t *testing.T, c writlet.Config, requests ...capability.Request) *writlet.Host {
	t.Helper()
	return opened(t, func() (*writlet.Host, error) { return c.OpenWith(requests...) })
}

func opened(t *testing.T, open func() (*writlet.Host, error)) *writlet.Host {
	t.Helper()
	w, err := open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := w.Close(); err != nil {
			t.Error(err)
		}
	})
	return w
}

func TestTheWorkspaceIsNoSourceOfAuthority(t *testing.T) {
	const wide = "files: {read: /}"
	c := scratch(t, map[string]string{"policy.yaml": wide, "writlet.yaml": wide, ".writlet/policy.yaml": wide})
	outside := testenv.Dir(t)
	testenv.Write(t, outside, map[string]string{"file": ""})
	t.Chdir(c.Workspace)
	for _, c.Policy = range []string{"", "policy.yaml"} {
		w := open(t, c)
		if _, err := w.Files().ReadFile(w.Context(t.Context()), outside+"/file"); (err == nil) != (c.Policy != "") {
			t.Errorf("with policy %q: %v", c.Policy, err)
		}
	}
}

func TestStateAndPolicyInsideTheWorkspaceAreOutOfReach(t *testing.T) {
	c := scratch(t, map[string]string{"conf/policy.yaml": "files: {write: .}", "other/policy.yaml": ""})
	c.Home, c.Policy, c.Exec.CacheDir = c.Workspace+"/var/state", c.Workspace+"/conf/policy.yaml", c.Workspace+"/cache"
	w := open(t, c)
	ctx, files := w.Context(t.Context()), w.Files()
	if err := errors.Join(files.WriteFile(ctx, "other/policy.yaml", nil, 0o644),
		files.Rename(ctx, "other", "moved")); err != nil {
		t.Fatal(err)
	}
	_, readErr := files.ReadFile(ctx, "var/state/keys/issuer.jwk")
	for i, err := range []error{
		readErr,
		files.WriteFile(ctx, "conf/policy.yaml", nil, 0o644),
		files.WriteFile(ctx, "cache/planted", nil, 0o644),
		files.Rename(ctx, "conf", "conf2"),
		files.Rename(ctx, "var", "var2"),
		files.RemoveAll(ctx, "var"),
	} {
		if !errors.Is(err, capability.ErrDenied) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestALinkOnTheWayToThePolicyCannotBeMoved(t *testing.T) {
	c := scratch(t, map[string]string{"real/policy.yaml": "files: {write: .}"})
	if err := errors.Join(os.Symlink("real", c.Workspace+"/conf"),
		os.Symlink("real", c.Workspace+"/other")); err != nil {
		t.Fatal(err)
	}
	c.Policy = c.Workspace + "/conf/policy.yaml"
	w := open(t, c)
	for link, want := range map[string]error{"other": nil, "conf": capability.ErrDenied} {
		if err := w.Files().Remove(w.Context(t.Context()), link); !errors.Is(err, want) {
			t.Errorf("removing %s: %v", link, err)
		}
	}
}

func TestBadConfigLeavesNoState(t *testing.T) {
	for want, change := range map[string]func(*writlet.Config){
		"line 1":      func(c *writlet.Config) { c.Policy = c.Workspace + "/bad" },
		"absent":      func(c *writlet.Config) { c.Workspace += "/absent" },
		"go together": func(c *writlet.Config) { c.Token = "t" },
		"not both":    func(c *writlet.Config) { c.Policy, c.Token, c.Key = "p", "t", "k" },
		"not a token": func(c *writlet.Config) { c.Token, c.Key = c.Workspace+"/bad", c.Workspace+"/bad" },
		`"iss"`:       func(c *writlet.Config) { c.Trust = c.Workspace + "/bad" },
	} {
		c := scratch(t, map[string]string{"bad": "flies: {}"})
		change(&c)
		if _, err := c.Open(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if _, err := os.Stat(c.Home); err == nil {
			t.Errorf("%s: the state folder was made", want)
		}
	}
}

func TestNoRequestsGrantNothing(t *testing.T) {
	c := scratch(t, map[string]string{"file": ""})
	if _, err := (writlet.Config{Policy: "p"}).OpenWith(); err == nil || !strings.Contains(err.Error(), "not both") {
		t.Errorf("with a policy too: %v", err)
	}
	w := openWith(t, c)
	if _, err := w.Files().ReadFile(w.Context(t.Context()), "file"); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("got %v", err)
	}
}

func TestHostsThatStartTogetherShareState(t *testing.T) {
	c := scratch(t, map[string]string{"file": ""})
	hosts := make([]*writlet.Host, 8)
	var wg sync.WaitGroup
	for i := range hosts {
		wg.Go(func() { hosts[i] = openWith(t, c, capability.Read(".")) })
	}
	wg.Wait()
	first, last := hosts[0], hosts[len(hosts)-1]
	grant := tools.GrantFrom(last.Context(t.Context()))
	if err := first.Revoke(first.Context(t.Context()), grant.ID()); err != nil {
		t.Fatal(err)
	}
	for _, w := range hosts {
		ctx := w.Context(t.Context())
		if _, err := w.Files().ReadFile(ctx, "file"); errors.Is(err, delegation.ErrRevoked) != (w == last) {
			t.Errorf("read: %v", err)
		}
		if tools.GrantFrom(ctx).Anchor().Issuer != grant.Anchor().Issuer {
			t.Error("the hosts have different issuers")
		}
		if err := w.Close(); err != nil {
			t.Error(err)
		}
		if _, err := w.Files().ReadFile(ctx, "file"); !errors.Is(err, delegation.ErrEnded) {
			t.Errorf("read after Close: %v", err)
		}
	}
	report, err := provenance.Verify(t.Context(), first.LogDir(), provenance.VerifyConfig{Key: last.Log().PublicKey()})
	if err != nil || report.Unsealed != 0 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestCheckRefusesTheArgumentsThatACallDoes(t *testing.T) {
	w, err := writlet.Config{Workspace: t.TempDir(), Home: t.TempDir()}.OpenWith(capability.Tool("send", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	ctx := w.Context(t.Context())
	send := tools.WrapJSON(w.Guard(), "send", func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return nil, nil
	})
	for args, passes := range map[string]bool{`{"to":1,"cc":2}`: true, `{"to":1,"TO":2}`: false, `{"to":`: false} {
		_, called := send.Call(ctx, []byte(args))
		if checked := w.Check(ctx, "send", []byte(args)); (called == nil) != passes || (checked == nil) != passes {
			t.Errorf("%s: the call gave %v, and Check %v", args, called, checked)
		}
	}
}
