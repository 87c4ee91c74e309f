package calls

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/biscuit-auth/biscuit-go/v2"
	"github.com/biscuit-auth/biscuit-go/v2/datalog"
	"github.com/biscuit-auth/biscuit-go/v2/parser"

	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/delegation"
)

const (
	coldLinks = 4
	coldBatch = 20
)

// BenchmarkBytesToDecision times a verifier that has seen nothing, from the bytes
// of a 4-link token to the decision on a read, against biscuit-go with 4 blocks.
//
// A biscuit carries its last private key, so its like is a chain with the key of
// its holder. Each side decodes, checks 4 signatures, derives the last public key
// from the private one, and checks every link's folder and expiry. Biscuit starts
// from binary, with its policy parsed beforehand, and looks up no revocation.
// Writlet starts from text, and also checks that each link narrows its parent,
// that no key is weak, and that a store in memory holds no revocation.
func BenchmarkBytesToDecision(b *testing.B) {
	issuer := delegation.GenerateKey()
	t := newToken(issuer, coldLinks, oneFolder)
	text, jwk := []byte(t.chain.String()), must(t.key.JWK())
	read := func(path string) error {
		grant, err := newVerifier(issuer, nil).Hold(b.Context(), must(delegation.ParseChain(text)), must(delegation.ParseKey(jwk)))
		if err != nil {
			return err
		}
		return grant.CheckEffect(readOf(path))
	}
	checkAnswers(b, "writlet", coldLinks, read)
	paired.Compare(b, coldBatch, biscuitDecision(b, "biscuit", false), paired.Side{Name: "writlet", Run: func() error { return read(allowedFile) }})
}

// BenchmarkPresentationToDecision is the same for a holder that keeps its key, and
// sends a fifth signature instead. The like of that is a sealed biscuit, though
// its last signature covers no call and can be used again. Writlet's is checked
// against the call, and recorded as used.
func BenchmarkPresentationToDecision(b *testing.B) {
	issuer := delegation.GenerateKey()
	t := newToken(issuer, coldLinks, oneFolder)
	verify := func(presented []byte, call delegation.Invocation) error {
		_, err := newVerifier(issuer, nil).Verify(b.Context(), presented, call)
		return err
	}
	checkAnswers(b, "writlet", coldLinks, func(path string) error {
		return verify(must(delegation.Prove(t.chain, t.key, invocationOf(path))), invocationOf(path))
	})
	call := invocationOf(allowedFile)
	var presented []byte
	paired.Compare(b, coldBatch, biscuitDecision(b, "sealed-biscuit", true), paired.Side{
		Name:    "writlet",
		Prepare: func() (err error) { presented, err = delegation.Prove(t.chain, t.key, call); return err },
		Run:     func() error { return verify(presented, call) },
	})
}

func biscuitDecision(b *testing.B, name string, sealed bool) paired.Side {
	public, private, err := ed25519.GenerateKey(nil)
	must(0, err)
	blockAt := func(depth int) biscuit.ParsedBlock {
		return must(parser.FromStringBlock(fmt.Sprintf(
			`check if operation("read"), resource($path), time($now), $path.starts_with(%q), $now < %s;`,
			folderAt(depth), time.Now().Add(24*time.Hour).UTC().Format(time.RFC3339))))
	}
	authority := biscuit.NewBuilder(private)
	must(0, authority.AddBlock(blockAt(0)))
	t := must(authority.Build())
	for depth := 1; depth < coldLinks; depth++ {
		block := t.CreateBlock()
		must(0, block.AddBlock(blockAt(depth)))
		t = must(t.Append(rand.Reader, block.Build()))
	}
	if sealed {
		t = must(t.Seal(rand.Reader))
	}
	data := must(t.Serialize())

	patient := biscuit.WithWorldOptions(datalog.WithMaxDuration(time.Minute)) // a busy machine can overrun the default
	fact := func(name string, term biscuit.Term) biscuit.Fact {
		return biscuit.Fact{Predicate: biscuit.Predicate{Name: name, IDs: []biscuit.Term{term}}}
	}
	read := func(path string) error {
		authorizer, err := must(biscuit.Unmarshal(data)).Authorizer(public, patient)
		if err != nil {
			return err
		}
		authorizer.AddFact(fact("operation", biscuit.String("read")))
		authorizer.AddFact(fact("resource", biscuit.String(path)))
		authorizer.AddFact(fact("time", biscuit.Date(time.Now())))
		authorizer.AddPolicy(biscuit.DefaultAllowPolicy)
		return authorizer.Authorize()
	}
	checkAnswers(b, name, coldLinks, read)
	return paired.Side{Name: name, Run: func() error { return read(allowedFile) }}
}
