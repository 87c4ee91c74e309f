package writlet_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestAReissuedTokenSaysWhenItStops(t *testing.T) {
	config := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t)}
	synctest.Test(t, func(t *testing.T) {
		host, err := config.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = host.Close() }()
		ctx := host.Context(t.Context())
		stops := tools.GrantFrom(ctx).Links()[0].Expires
		time.Sleep(10 * time.Second)
		if err := host.Reissue(ctx); err != nil {
			t.Fatal(err)
		}
		if says := tools.GrantFrom(ctx).Links()[0].Expires; !says.Equal(stops) {
			t.Errorf("it says %v, and stops at %v", says, stops)
		}
	})
}

func TestACustomersTokenIsNotReissuedAsTheHosts(t *testing.T) {
	host, err := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t)}.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	ctx, done, err := host.Issue(t.Context(), writlet.Identity{Subject: "customer"})
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	err = host.Reissue(ctx)
	if subject := tools.GrantFrom(ctx).Identity().Subject; err == nil || subject != "customer" {
		t.Errorf("it is for %q, after %v", subject, err)
	}
}

func TestAHostWithNoTokenReissuesNone(t *testing.T) {
	needsClaim := capability.Tool("refund", capability.Args{"tenant": capability.Claim("tenant")})
	config := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t), Also: []capability.Request{needsClaim}}
	host, err := config.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	if err := host.Reissue(host.Context(t.Context())); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("got %v", err)
	}
}

func TestATaskShedsNoLabelUnderAReissuedToken(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"mail": "", "notes": ""})
	agree := func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	host, err := writlet.Config{Home: testenv.Dir(t), Workspace: dir, OnAccessRequest: agree}.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	root := host.Context(t.Context())
	label := capability.Label{Name: "untrusted", Deny: true}
	label.From.Files = []string{"mail"}
	parent, done, err := host.Delegate(root, "parent", capability.Write("."))
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	var tasks []context.Context
	for _, above := range []context.Context{root, parent} {
		ctx, done, err := host.Delegate(above, "task", capability.Write("."), capability.Flow(label))
		if err != nil {
			t.Fatal(err)
		}
		defer done()
		_, err = host.Files().ReadFile(ctx, "mail")
		if err = errors.Join(err, host.Guard().RequestAccess(ctx, capability.Read("notes"), "")); err != nil {
			t.Fatal(err)
		}
		tasks = append(tasks, ctx)
	}
	err = errors.Join(host.Reissue(root), host.Guard().RequestAccess(parent, capability.Read("notes"), ""))
	if err != nil {
		t.Fatal(err)
	}
	for i, ctx := range tasks {
		_ = host.Guard().RequestAccess(ctx, capability.Read("notes"), "")
		err := host.Files().WriteFile(ctx, "out", nil, 0o600)
		if d, ok := errors.AsType[*capability.Denial](err); !ok || d.Code != capability.CodeLabelled {
			t.Errorf("task %d: got %v", i, err)
		}
	}
}

func TestATaskGetsNothingThatItsParentHasLost(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"work/a": "", "more/a": ""})
	more, file := capability.Write(filepath.Join(dir, "more")), filepath.Join(dir, "more", "a")
	for lost, also := range map[string][]capability.Request{
		"the grant": nil,
		"a part":    {more, {Deny: []string{file}}},
		"freedom":   {more, capability.Ask(capability.EffectWrite)},
		"nothing":   {more},
	} {
		for _, when := range []string{"before", "before, with a budget", "meanwhile", "meanwhile, with a budget"} {
			t.Run(lost+" "+when, func(t *testing.T) {
				meanwhile := func() error { return nil }
				host, err := writlet.Config{
					Home: testenv.Dir(t), Workspace: filepath.Join(dir, "work"), Also: []capability.Request{more},
					OnAccessRequest: func(context.Context, tools.AccessRequest) (bool, error) {
						return true, meanwhile()
					},
				}.Open()
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = host.Close() }()
				root := host.Context(t.Context())
				requests := []capability.Request{capability.Read(".")}
				if strings.HasSuffix(when, "budget") {
					requests = append(requests, capability.Budget(capability.Calls, 9))
				}
				ctx, done, err := host.Delegate(root, "task", requests...)
				if err != nil {
					t.Fatal(err)
				}
				defer done()
				if strings.HasPrefix(when, "meanwhile") {
					meanwhile = func() error { return host.Reissue(root, also...) }
				} else if err := host.Reissue(root, also...); err != nil {
					t.Fatal(err)
				}
				asked := host.Guard().RequestAccess(ctx, more, "")
				parents := host.Files().WriteFile(root, file, nil, 0o600)
				own := host.Files().WriteFile(ctx, file, nil, 0o600)
				if isHeld := lost == "nothing"; (parents == nil) != isHeld || (own == nil) != isHeld {
					t.Errorf("the request gave %v, the parent's write %v, and the task's %v", asked, parents, own)
				}
				if _, err := host.Files().ReadFile(ctx, "a"); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestATaskAsksUnderItsParentsNewLimits(t *testing.T) {
	timeout := func(d time.Duration) capability.Limits { return capability.Limits{Timeout: d} }
	quota := func(most float64) capability.Limits {
		return capability.Limits{Quotas: []capability.Quota{{Tool: "refund", Max: most, By: capability.Subject}}}
	}
	budget := capability.Limits{Budgets: map[capability.Meter]int64{capability.Calls: 9}}
	for name, c := range map[string]struct {
		first, later, own capability.Limits
		timeout, ttl      time.Duration
		calls             int
	}{
		"longer timeout":       {timeout(time.Minute), timeout(time.Hour), budget, time.Minute, 0, 2},
		"shorter timeout":      {timeout(time.Hour), timeout(time.Second), timeout(time.Minute), time.Second, 0, 2},
		"shorter life":         {ttl: time.Minute, calls: 2},
		"same quota":           {first: quota(1), later: quota(1), own: budget, calls: 1},
		"looser quota":         {first: quota(1), later: quota(5), own: budget, calls: 1},
		"tighter quota":        {first: quota(5), later: quota(1), own: budget},
		"new quota":            {later: quota(1), calls: 1},
		"new quota and budget": {later: quota(1), own: budget},
	} {
		t.Run(name, func(t *testing.T) {
			refund := capability.Tool("refund", nil)
			host, err := writlet.Config{
				Home: testenv.Dir(t), Workspace: testenv.Dir(t), Subject: "ann",
				Also:            []capability.Request{refund, {Limits: c.first}},
				OnAccessRequest: func(context.Context, tools.AccessRequest) (bool, error) { return true, nil },
			}.Open()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = host.Close() }()
			root := host.Context(t.Context())
			ctx, done, err := host.Delegate(root, "task", capability.Read("."), capability.Request{Limits: c.own})
			if err != nil {
				t.Fatal(err)
			}
			defer done()
			if err := host.Reissue(root, refund, capability.Request{Limits: c.later, TTL: c.ttl}); err != nil {
				t.Fatal(err)
			}
			asked := host.Guard().RequestAccess(ctx, refund, "")
			calls := 0
			for range 2 {
				if op, err := host.Guard().Begin(ctx, tools.Action{Tool: "refund", Args: []byte("{}")}); err == nil {
					calls++
					_ = op.End(tools.Result{})
				}
			}
			got := tools.GrantFrom(ctx).Limits().Timeout
			if calls != c.calls || c.timeout != 0 && got != c.timeout {
				t.Errorf("%d calls and a timeout of %v, after %v", calls, got, asked)
			}
		})
	}
}
