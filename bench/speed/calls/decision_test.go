package calls

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

const (
	decisionLinks = 8
	decisionBatch = 2000
)

// BenchmarkDecision times the decision on a read under 8 links that are already
// verified, against cedar-go with one rule for each link.
//
// Cedar's rules are compiled and its request is built beforehand. The time and
// the revoked links are handed to it in that request, so it reads no clock and no
// store. Writlet's side is all of Guard.Check: it finds the token in the context,
// reads the clock, asks its store four times a second, and also applies the
// default protection of .env files and of its own state, which this path's names rule
// out quickly. This is the steady state: after 16 file effects a grant decides on the
// intersection of its links, and before that on each in turn.
func BenchmarkDecision(b *testing.B) {
	paired.Compare(b, decisionBatch, cedarDecision(b),
		guardDecision(b, "folder", folderStore(b), 1),
		guardDecision(b, "memory", new(delegation.MemoryStore), 1))
}

// BenchmarkDecisionOn1000Paths gives every one of the 8 links 1,000 folders.
func BenchmarkDecisionOn1000Paths(b *testing.B) {
	paired.Compare(b, decisionBatch, guardDecision(b, "one", folderStore(b), 1), guardDecision(b, "thousand", folderStore(b), 1000))
}

func guardDecision(b *testing.B, name string, store delegation.Store, folders int) paired.Side {
	issuer, state := delegation.GenerateKey(), b.TempDir()
	t := newToken(issuer, decisionLinks, func(depth int) delegation.Terms {
		roots := []string{folderAt(depth)}
		for i := 1; i < folders; i++ {
			roots = append(roots, fmt.Sprintf("/work/%c%03d/", 'a'+i%26, i)) // some sort on each side of it
		}
		return reading(roots,
			capability.Exception{Base: "/", Pattern: ".env", Unless: []string{".env/"}},
			capability.Exception{Base: "/", Pattern: ".env.*", Unless: []string{".env.*/", ".env*.example", ".env*.sample", ".env*.template"}})
	})
	log := must(provenance.Open(filepath.Join(state, "log"), provenance.Config{KeyDir: filepath.Join(state, "keys")}))
	b.Cleanup(func() { must(0, log.Close()) })
	guard := must(tools.NewGuard(tools.Config{Verifier: newVerifier(issuer, store), Log: log, Hidden: []string{state}}))
	ctx, done, err := guard.Hold(b.Context(), t.chain, t.key)
	b.Cleanup(must(done, err))

	actionOf := func(path string) tools.Action { return tools.Action{Effects: []tools.Effect{{Effect: readOf(path)}}} }
	checkAnswers(b, name, decisionLinks, func(path string) error { return guard.Check(ctx, actionOf(path)) })
	action := actionOf(allowedFile)
	return paired.Side{Name: name, Run: func() error { return guard.Check(ctx, action) }}
}

func cedarDecision(b *testing.B) paired.Side {
	// Every link must allow the read, so one rule permits and the others forbid.
	var rules strings.Builder
	for depth := range decisionLinks {
		rule := `forbid (principal, action, resource) unless`
		if depth == 0 {
			rule = `permit (principal, action == Action::"read", resource) when`
		}
		fmt.Fprintf(&rules, "%s { context.path like \"%s*\" && context.now < %d && !context.revoked.contains(%d) };\n",
			rule, folderAt(depth), time.Now().Add(24*time.Hour).Unix(), depth)
	}
	policies := must(cedar.NewPolicySetFromBytes("links.cedar", []byte(rules.String())))
	requestOf := func(path string) cedar.Request {
		return cedar.Request{
			Principal: cedar.NewEntityUID("Agent", "worker"), Action: cedar.NewEntityUID("Action", "read"), Resource: cedar.NewEntityUID("File", cedar.String(path)),
			Context: cedar.NewRecord(cedar.RecordMap{"path": cedar.String(path), "now": cedar.Long(time.Now().Unix()), "revoked": cedar.NewSet()}),
		}
	}
	var entities cedar.EntityGetter = cedar.EntityMap{}
	decide := func(request cedar.Request) error {
		// Cedar passes over a rule that fails to evaluate.
		if decision, why := cedar.Authorize(policies, entities, request); decision != cedar.Allow || len(why.Errors) > 0 {
			return errRefused
		}
		return nil
	}
	checkAnswers(b, "cedar", decisionLinks, func(path string) error { return decide(requestOf(path)) })
	request := requestOf(allowedFile)
	return paired.Side{Name: "cedar", Run: func() error { return decide(request) }}
}
