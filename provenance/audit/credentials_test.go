//go:build unix

package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

const deploy = "deploy --password hush-1"

func runs(command capability.Constraint) capability.Request {
	return capability.Tool("run", capability.Args{"command": command, "dir": capability.OneOf("a")})
}

func runArgs(command, dir string) string { return fmt.Sprintf(`{"command":%q,"dir":%q}`, command, dir) }

// calls returns all that is logged but the links, which are signed as they are.
func (w *world) calls() string {
	var text strings.Builder
	for _, r := range w.Records(provenance.Filter{}) {
		if r.Kind != provenance.KindLink {
			line, err := r.MarshalJSON()
			w.must(err)
			text.Write(line)
		}
	}
	return text.String()
}

func TestReplayClaimsNothingOfAnArgumentWithACredential(t *testing.T) {
	w := newWorld(t)
	ctx := w.Context(runs(capability.OneOf(deploy, "make")))
	w.must(w.call(ctx, "run", runArgs(deploy, "a")))
	w.must(w.call(ctx, "run", runArgs("make", "a")))
	w.denied(w.call(ctx, "run", runArgs("deploy --password hush-2", "a")))
	// What is left of it passes, which says nothing of what was called.
	lenient := w.Context(runs(capability.OneOf("deploy --password [withheld]")))
	w.must(w.call(lenient, "run", runArgs("deploy --password [withheld]", "a")))
	w.forge(provenance.Record{Token: idOf(lenient), Tool: "run", Args: []byte(runArgs(deploy, "a"))})
	// The other arguments are still checked, and the marker is no excuse.
	w.forge(provenance.Record{Token: idOf(ctx), Tool: "run", Args: []byte(runArgs(deploy, "b"))})
	w.forge(provenance.Record{
		Token: idOf(ctx), Tool: "run", Args: []byte(runArgs("deploy --password [withheld]", "a")),
	})

	result, err := w.verify()
	if !errors.Is(err, ErrOverreach) {
		t.Fatal(err)
	}
	r := result.Replay
	if r.Verified != 2 || r.Gaps[string(gapArguments)] != 2 || r.Failed != 2 {
		t.Errorf("replay: %+v", r)
	}
	if logged := w.calls(); strings.Contains(logged, "hush-") {
		t.Errorf("the log holds a credential: %s", logged)
	}
}

func TestCredentialsStayOutOfProofsErrorsAndPolicies(t *testing.T) {
	t.Setenv("BILLING", "hush-of-the-host")
	w := newWorld(t)
	ctx := w.Context(
		runs(capability.Anything()), capability.Tool("open", nil), capability.Net("example.com"),
		capability.Request{Secrets: map[string][]string{"BILLING": {"example.com"}}},
	)
	args := []byte(runArgs(deploy, "a"))
	presentation, err := tools.GrantFrom(ctx).Prove(ctx, delegation.Invocation{Tool: "run", Args: args})
	w.must(err)
	_, err = w.tool("run").CallWithProof(context.Background(), presentation, "", args)
	w.must(err)
	if intent := w.Records(provenance.Filter{Tool: "run"})[0]; intent.Proof != "" || intent.WithheldProof == nil {
		t.Errorf("the proof, which repeats the arguments, is logged: %+v", intent)
	}

	byURL := tools.URLArg("url", "GET")
	w.must(w.call(ctx, "open", `{"url":"https://me:hush-2@example.com/a?k=hush-3","note":"hush-of-the-host"}`, byURL))
	w.denied(w.call(ctx, "open", `{"url":"https://me:hush-4@example.org/a?k=hush-5"}`, byURL))
	failing := tools.WrapJSON(w.Guard, "open", func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return nil, errors.New("cannot reach postgres://app:hush-6@db/app")
	})
	if _, err := failing.Call(ctx, []byte(`{"headers":{"X-Api-Key":"hush-7"}}`)); err == nil {
		t.Error("the tool did not fail")
	}

	logged := w.calls()
	wantAll(t, logged, "postgres://app:[withheld]@db/app", "https://me:[withheld]@example.com/a?[withheld]")
	if strings.Contains(logged, "hush-") {
		t.Errorf("the log holds a credential: %s", logged)
	}
}

func TestALearntPolicyPinsNoCredential(t *testing.T) {
	l := newLesson(t, "tools: {run: {args: any}}")
	l.must(l.call(l.ctx, "run", runArgs(deploy, "a")))
	text, scope := l.learn()
	if strings.Contains(text, "hush-") || strings.Contains(text, "withheld") {
		t.Errorf("it learnt: %s", text)
	}
	call, err := capability.ParseCall("run", []byte(runArgs(deploy, "a")))
	l.must(err)
	l.must(scope.Check(call))
}
