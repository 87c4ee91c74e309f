package delegation_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// An issuer gives an agent a token, the agent narrows it for a worker, and a
// server that knows only the issuer's public key checks the worker's calls.
func Example() {
	refundsUpTo := func(most float64) delegation.Terms {
		scope, err := capability.NewScope(map[string]capability.Args{"refund": {"amount": capability.Range(0, most)}})
		if err != nil {
			log.Fatal(err)
		}
		return delegation.Terms{Scope: scope, TTL: time.Hour}
	}
	issuer, agent, worker := delegation.GenerateKey(), delegation.GenerateKey(), delegation.GenerateKey()

	root, err := delegation.Issue(issuer, agent.Public(), refundsUpTo(500))
	if err != nil {
		log.Fatal(err)
	}
	chain, err := delegation.Attenuate(root, agent, worker.Public(), refundsUpTo(50))
	if err != nil {
		log.Fatal(err)
	}
	server, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}, Audience: "billing"})
	if err != nil {
		log.Fatal(err)
	}

	for _, args := range []string{`{"amount":20}`, `{"amount":200}`} {
		call := delegation.Invocation{Tool: "refund", Args: []byte(args), Audience: "billing"}
		presentation, err := delegation.Prove(chain, worker, call)
		if err != nil {
			log.Fatal(err)
		}
		_, err = server.Verify(context.Background(), presentation, call)
		if denial, ok := errors.AsType[*capability.Denial](err); ok {
			fmt.Println(args, denial.Rule)
		} else {
			fmt.Println(args, err)
		}
	}
	// Output:
	// {"amount":20} <nil>
	// {"amount":200} argument "amount" must be {range: {min: 0, max: 50}}
}
