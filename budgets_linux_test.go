package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// A limitCase is a budget or an ask, and what it has to stop.
type limitCase struct {
	meter capability.Meter // if empty, it is an ask
	ask   string
	yaml  string // with %d for the amount; empty if a file cannot say it
	needs string // the grant without which it names nothing
	stops string // a call; empty if the limit can never hold
	kind  bool   // it names a kind of effect, so its spelling is never in doubt
}

// countedByOwn is a call of the program's own, which declares usage of every meter.
const countedByOwn = "own action"

func limitCases() []limitCase {
	cases := []limitCase{
		{meter: capability.Calls, yaml: "limits: {calls: %d}", needs: "read", stops: "read_file"},
		{meter: capability.FilesDeleted, yaml: "limits: {files_deleted: %d}", needs: "write", stops: "delete_file"},
		{meter: capability.BytesWritten, yaml: "limits: {bytes_written: %d}", needs: "write", stops: "write_file"},
		{meter: capability.BytesSent, yaml: "limits: {bytes_sent: %d}", needs: "net", stops: "fetch"},
		{meter: capability.CallsTo("send"), yaml: "tools: {send: {max_calls: %d}}", needs: "send", stops: "send"},
		{ask: "send", yaml: "tools: {send: {ask: true}}", needs: "send", stops: "send"},
		{ask: "secret:KEY", needs: "secret", stops: "fetch with a secret"},
		{ask: "writlet:secret:KEY", yaml: `ask: ["secret:KEY"]`, needs: "secret", stops: "fetch with a secret"},
		{ask: "writlet:secret:KYE", yaml: `ask: ["secret:KYE"]`},
	}
	for _, name := range []string{"wrte_file", "writlet:wrte_file", "Send", "writlet:send", "fs.remove", ""} {
		cases = append(cases, limitCase{meter: capability.CallsTo(name)}, limitCase{ask: name})
	}
	for _, e := range []struct{ name, needs, stops string }{
		{"fs.read", "read", "read_file"}, {"fs.write", "write", "write_file"}, {"fs.delete", "write", "delete_file"},
		{"net", "net", "fetch"}, {"secret", "secret", "fetch with a secret"}, {"exec", "exec", "bash"},
		{"env", "env", "bash"},
	} {
		cases = append(cases,
			limitCase{ask: "writlet:" + e.name, yaml: "ask: " + e.name, needs: e.needs, stops: e.stops, kind: true},
			limitCase{ask: e.name, needs: e.needs, stops: e.stops, kind: true},
			limitCase{meter: capability.CallsTo(e.name)},
			limitCase{meter: capability.CallsTo("writlet:" + e.name)})
	}
	for _, b := range []struct{ name, needs string }{
		{"read_file", "read"}, {"grep", "read"}, {"permissions", "read"}, {"write_file", "write"},
		{"delete_file", "write"}, {"fetch", "net"}, {"bash", "exec"},
	} {
		full := capability.Reserved + b.name
		counted, asked := "builtins: {"+b.name+": {max_calls: %d}}", "builtins: {"+b.name+": {ask: true}}"
		cases = append(cases,
			limitCase{meter: capability.CallsTo(b.name), needs: b.needs, stops: b.name},
			limitCase{meter: capability.CallsTo(full), yaml: counted, needs: b.needs, stops: b.name},
			limitCase{ask: b.name, needs: b.needs, stops: b.name},
			limitCase{ask: full, yaml: asked, needs: b.needs, stops: b.name})
	}
	return cases
}

func (c limitCase) request(amount int64) capability.Request {
	if c.meter != "" {
		return capability.Budget(c.meter, amount)
	}
	return capability.Request{Limits: capability.Limits{Ask: []string{c.ask}}}
}

// A limitRig is a workspace, a server and an issuer, for tokens to be tried on.
type limitRig struct {
	t      *testing.T
	config writlet.Config
	server string
	// root holds every grant, and so does asking, whose tasks get all that they ask for.
	root, asking *writlet.Host
}

var everyGrant = []string{"read", "write", "net", "secret", "exec", "env", "send"}

func newLimitRig(t *testing.T) *limitRig {
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	t.Setenv("KEY", "a value for the test alone")
	t.Setenv("SEEN", "1")
	r := &limitRig{t: t, config: scratch(t, nil), server: server.URL}
	r.config.Exec.CacheDir = testenv.Dir(t)
	r.config.Approve = func(context.Context, tools.Question) (bool, error) { return false, nil }
	r.root = openWith(t, r.config, r.requests(everyGrant)...)
	agreeable := r.config
	agreeable.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	r.asking = openWith(t, agreeable, r.requests(everyGrant)...)
	return r
}

func (r *limitRig) requests(grants []string) (requests []capability.Request) {
	for _, name := range grants {
		requests = append(requests, map[string]capability.Request{
			"read": capability.Read("."), "write": capability.Write("."), "net": capability.Net(r.server),
			"secret": {Secrets: map[string][]string{"KEY": {r.server}}}, "exec": {Exec: true, Toolchains: []string{}},
			"env": capability.Env("SEEN"), "send": capability.Tool("send", nil),
		}[name])
	}
	return requests
}

// file returns a policy file of the grants, and then the limit.
func (r *limitRig) file(grants []string, limit string) string {
	if strings.HasPrefix(limit, "tools:") { // that line grants the tool
		grants = slices.DeleteFunc(slices.Clone(grants), func(name string) bool { return name == "send" })
	}
	request, err := capability.Merge(r.requests(grants)...)
	r.must(err)
	text, err := policy.Format(request)
	r.must(err)
	dir := testenv.Dir(r.t)
	testenv.Write(r.t, dir, map[string]string{"policy.yaml": string(text) + limit})
	return dir + "/policy.yaml"
}

func (r *limitRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// A holder is a token in use.
type holder struct {
	*writlet.Host
	ctx  context.Context
	done func()
}

var routes = []string{"root from YAML", "child from YAML", "root", "Attenuate", "Delegate", "RequestAccess"}

// sign makes a token for the grants by one route, with a limit in the form that the route takes.
func (r *limitRig) sign(route string, grants []string, limit capability.Request, yaml string) (holder, error) {
	requests, config := append(r.requests(grants), limit), r.config
	switch route {
	case "root from YAML":
		config.Policy = r.file(grants, yaml)
		return r.holdRoot(config.Open())
	case "root":
		return r.holdRoot(config.OpenWith(requests...))
	case "child from YAML":
		p, err := policy.Load(r.file(grants, yaml))
		r.must(err)
		return r.attenuate(p.Request())
	case "Attenuate":
		return r.attenuate(requests...)
	case "Delegate":
		ctx, done, err := r.root.Delegate(r.root.Context(r.t.Context()), "task", requests...)
		return holder{r.root, ctx, done}, err
	}
	// The limit is set before the task has any of the grants.
	ctx, done, err := r.asking.Delegate(r.asking.Context(r.t.Context()), "task", limit)
	if err == nil {
		want, _ := capability.Merge(r.requests(grants)...)
		r.must(r.asking.Guard().RequestAccess(ctx, want, ""))
	}
	return holder{r.asking, ctx, done}, err
}

func (r *limitRig) holdRoot(w *writlet.Host, err error) (holder, error) {
	if err != nil {
		return holder{}, err
	}
	return holder{w, w.Context(r.t.Context()), func() { r.must(w.Close()) }}, nil
}

func (r *limitRig) attenuate(requests ...capability.Request) (holder, error) {
	request, err := capability.Merge(requests...)
	if err != nil {
		return holder{}, err
	}
	parent, key := tools.GrantFrom(r.root.Context(r.t.Context())), delegation.GenerateKey()
	scope, err := policy.Narrow(parent.Scope(), request, r.config.Workspace)
	r.must(err)
	chain, err := parent.Attenuate(r.t.Context(), key.Public(), delegation.Terms{Scope: scope, Limits: request.Limits})
	if err != nil {
		return holder{}, err
	}
	ctx, done, err := r.root.Guard().Hold(r.t.Context(), chain, key)
	return holder{r.root, ctx, done}, err
}

// call makes a real call, which succeeds wherever it is granted.
func (r *limitRig) call(h holder, name string) error {
	testenv.Write(r.t, r.config.Workspace, map[string]string{"file": "text"})
	args := map[string]any{}
	switch name {
	case countedByOwn:
		read := capability.Effect{Kind: capability.EffectRead, Target: r.config.Workspace + "/file"}
		op, err := h.Guard().Begin(h.ctx, tools.Action{
			Effects: []tools.Effect{{Effect: read}},
			Usage:   delegation.Usage{capability.FilesDeleted: 1, capability.BytesWritten: 1, capability.BytesSent: 1},
		})
		if err != nil {
			return err
		}
		return op.End(tools.Result{})
	case "read_file", "delete_file":
		args["path"] = "file"
	case "write_file":
		args["path"], args["content"] = fmt.Sprint("new", rand.Uint64()), "text"
	case "grep":
		args["pattern"], args["path"] = "text", "file"
	case "bash":
		args["command"] = "true"
	case "fetch with a secret":
		standIns, err := h.Transport().StandIns(h.ctx)
		r.must(err)
		name, args["headers"] = "fetch", map[string]string{"Authorization": standIns["KEY"]}
		fallthrough
	case "fetch":
		args["url"] = r.server
	}
	send := tools.WrapJSON(h.Guard(), "send", func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return nil, nil
	})
	offered := append(h.Builtins(), send)
	data, err := json.Marshal(args)
	r.must(err)
	_, err = offered[slices.IndexFunc(offered, func(t *tools.Tool) bool { return t.Name() == name })].Call(h.ctx, data)
	return err
}

// repeat returns the first error of so many calls.
func (r *limitRig) repeat(h holder, name string, times int64) error {
	for range times {
		if err := r.call(h, name); err != nil {
			return err
		}
	}
	return nil
}

// drawGrants returns reading and some others, with those that they are of no use without.
func drawGrants(rng *rand.Rand) []string {
	grants := slices.DeleteFunc(slices.Clone(everyGrant), func(name string) bool {
		return name != "read" && rng.IntN(3) == 0
	})
	for _, pair := range [][2]string{{"secret", "net"}, {"env", "exec"}} {
		if slices.Contains(grants, pair[0]) && !slices.Contains(grants, pair[1]) {
			grants = append(grants, pair[1])
		}
	}
	return grants
}

// Every limit goes by every route, with grants and an amount that the seed picks.
func TestEveryLimitThatATokenAcceptsStopsSomeCall(t *testing.T) {
	r, rng, tally := newLimitRig(t), rand.New(rand.NewPCG(1, 0)), map[string]int{}
	for _, c := range limitCases() {
		for _, route := range routes {
			grants, amount := drawGrants(rng), rng.Int64N(3)
			if strings.HasSuffix(route, "YAML") && c.yaml == "" {
				continue
			}
			// A file grants the tool that it limits, and a task asks for what its limit is about.
			if route == "RequestAccess" || strings.HasSuffix(route, "YAML") && !c.kind && c.stops != "" {
				grants = everyGrant
			}
			outcome, err := r.try(c, route, grants, amount)
			if err != nil {
				t.Errorf("%+v, of %d, by %s, with %v: %v", c, amount, route, grants, err)
			}
			tally[outcome]++
		}
	}
	t.Log(tally)
	if tally["held"] < 150 || tally["refused"] < 100 || tally["left out"] == 0 {
		t.Errorf("too few cases of some kind: %v", tally)
	}
}

// try says what became of a limit, and returns an error if that was wrong.
func (r *limitRig) try(c limitCase, route string, grants []string, amount int64) (outcome string, err error) {
	granted := slices.Contains(grants, c.needs)
	limited, err := r.sign(route, grants, c.request(amount), strings.Replace(c.yaml, "%d", fmt.Sprint(amount), 1))
	if err != nil {
		if granted || c.kind {
			return "refused", err
		}
		return "refused", nil
	}
	defer limited.done()
	if limits := tools.GrantFrom(limited.ctx).Limits(); len(limits.Budgets)+len(limits.Ask) == 0 {
		if granted || !c.kind {
			return "left out", errors.New("it was dropped in silence")
		}
		return "left out", nil
	}
	stops, cause := c.stops, tools.ErrDeclined
	if c.meter != "" {
		cause = delegation.ErrExhausted
	}
	switch {
	case !granted && c.meter != "" && !strings.Contains(string(c.meter), ":"):
		stops = countedByOwn
	case !granted:
		return "ignored", errors.New("it was accepted, and names nothing")
	}
	free, err := r.sign("Delegate", grants, capability.Request{}, "")
	r.must(err)
	defer free.done()
	if err := r.repeat(free, stops, amount+1); err != nil {
		return "untried", fmt.Errorf("%s fails without the limit: %w", stops, err)
	}
	if err := r.repeat(limited, stops, amount+1); !errors.Is(err, cause) {
		return "ignored", errors.Join(fmt.Errorf("it was accepted, and did not stop %s", stops), err)
	}
	return "held", nil
}
