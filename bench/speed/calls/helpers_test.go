package calls

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Every comparison of decisions has the same rules. Each link allows reading one
// folder until it expires, and the next link narrows that to a folder inside.
const deepest = "/work/app/internal/server/api/v1/users/store/"

func folderAt(depth int) string {
	return strings.Join(strings.SplitAfter(deepest, "/")[:depth+2], "")
}

// allowedFile is one that every link allows.
const allowedFile = deepest + "query.go"

// deniedFile is one that only the last of so many links refuses.
func deniedFile(links int) string { return folderAt(links-2) + "other/query.go" }

// checkAnswers stops the benchmark of a side that does not decide by the rules.
func checkAnswers(b *testing.B, side string, links int, read func(path string) error) {
	b.Helper()
	if err := read(allowedFile); err != nil {
		b.Fatalf("%s refuses %s: %v", side, allowedFile, err)
	}
	if read(deniedFile(links)) == nil {
		b.Fatalf("%s allows %s", side, deniedFile(links))
	}
}

var errRefused = errors.New("refused")

// oneSignature is ed25519.Verify of 64 bytes.
func oneSignature() paired.Side {
	public, private, err := ed25519.GenerateKey(nil)
	message := make([]byte, 64)
	signature := ed25519.Sign(must(private, err), message)
	return paired.Side{Name: "ed25519", Run: func() error {
		if !ed25519.Verify(public, message, signature) {
			return errRefused
		}
		return nil
	}}
}

// reading returns the terms of a link that allows reading.
func reading(roots []string, exceptions ...capability.Exception) delegation.Terms {
	return delegation.Terms{Scope: must(capability.Effects{Read: must(capability.NewPathSet(roots, exceptions...))}.Scope(nil))}
}

func oneFolder(depth int) delegation.Terms { return reading([]string{folderAt(depth)}) }

func readOf(path string) capability.Effect {
	return capability.Effect{Kind: capability.EffectRead, Target: path}
}

// invocationOf is the same read as a call that a proof can cover.
func invocationOf(path string) delegation.Invocation {
	return delegation.Invocation{Tool: string(capability.EffectRead), Args: fmt.Appendf(nil, `{"path":%q}`, path)}
}

// A token is a chain and its holder's key.
type token struct {
	chain delegation.Chain
	key   *delegation.Key
}

func newToken(issuer *delegation.Key, links int, termsAt func(depth int) delegation.Terms) token {
	t := token{key: delegation.GenerateKey()}
	t.chain = must(delegation.Issue(issuer, t.key.Public(), termsAt(0)))
	for depth := 1; depth < links; depth++ {
		key := delegation.GenerateKey()
		t = token{must(delegation.Attenuate(t.chain, t.key, key.Public(), termsAt(depth))), key}
	}
	return t
}

func newVerifier(issuer *delegation.Key, store delegation.Store) *delegation.Verifier {
	return must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}, Store: store}))
}

func folderStore(b *testing.B) delegation.Store { return must(delegation.OpenFolderStore(b.TempDir())) }
