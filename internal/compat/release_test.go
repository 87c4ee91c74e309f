package compat

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

const firstRelease = "151da29"

// verifier prints a line for each token: what the release's library makes of it.
const verifier = `package main

import (
	"fmt"
	"os"

	"github.com/writlet/writlet/delegation"
)

func main() {
	for _, text := range os.Args[1:] {
		chain, err := delegation.ParseChain([]byte(text))
		if err == nil {
			_, err = chain.UntrustedLinks()
		}
		fmt.Println(err)
	}
}
`

// A verifier that passed over a rule would allow more than the issuer meant.
func TestTheFirstReleaseRefusesEachLaterRule(t *testing.T) {
	dir := t.TempDir()
	unpack := exec.Command("sh", "-c", `git archive -o "$0/tree" "$1" && tar -C "$0" -xf "$0/tree"`, dir, firstRelease)
	unpack.Dir = testenv.Root()
	if out, err := unpack.CombinedOutput(); err != nil { // as with public data, no script could mend that
		t.Skipf("this copy lacks the project's history: %s", out)
	}
	testenv.Write(t, dir, map[string]string{"verifier/main.go": verifier})
	on := func(c capability.Constraint) capability.Request { return capability.Tool("t", capability.Args{"x": c}) }
	limited := func(r capability.Request) capability.Request {
		return must(capability.Merge(capability.Tool("t", nil), r))
	}
	requests := []capability.Request{
		limited(capability.Budget(capability.Calls, 1)), // which it knows
		on(capability.Claim("tenant")), on(capability.Regex("a")), on(capability.Length(0, 1)),
		on(capability.Email("example.com")), on(capability.Each(capability.Anything())),
		on(capability.Fields(capability.Args{})), capability.Write("."),
		limited(capability.Limit(capability.Quota{Tool: "t", Max: 1, Per: time.Minute})),
		limited(capability.Limit(capability.Quota{Tool: "t", Sum: "x", Max: 1})),
		limited(capability.AskUnless("t", capability.Args{"x": capability.Exact(1)})),
		on(capability.Vouched("kind")), on(capability.Links(capability.Anything())),
		limited(capability.Flow(capability.Label{Name: "a", From: capability.Source{AnyTool: true}})),
		limited(capability.Vouch(capability.Voucher{Kind: "kind", Tool: "t", Path: "$"})),
	}
	run := exec.Command(testenv.Program(t, "go"), "run", "./verifier")
	run.Dir = dir
	for i, r := range append(requests, requests[0], requests[0]) {
		terms := delegation.Terms{Scope: must(policy.Resolve(r, dir)), Limits: r.Limits}
		if i == 1 || i == len(requests) {
			terms.Identity.Claims = map[string]string{"tenant": "acme"}
		} else if i > len(requests) {
			terms.Identity.Conversation = "ticket-7"
		}
		chain := must(delegation.Issue(delegation.GenerateKey(), delegation.GenerateKey().Public(), terms))
		run.Args = append(run.Args, chain.String())
	}
	var complaints strings.Builder
	run.Stderr = &complaints
	out, err := run.Output()
	answers := strings.Split(strings.TrimSpace(string(out)), "\n")
	if err != nil || len(answers) != len(requests)+2 {
		t.Fatalf("%v: %s%s", err, out, &complaints)
	}
	for i, answer := range answers {
		if (answer == "<nil>") != (i == 0) || i > 0 && !strings.Contains(answer, "(step 3n)") {
			t.Errorf("token %d: %s", i, answer)
		}
	}
}
