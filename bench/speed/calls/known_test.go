package calls

import (
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
)

const (
	knownLinks = 4
	knownBatch = 20
)

// BenchmarkNewChild times a verifier that knows 3 links, from a Chain with a fourth
// that it has never seen to the decision on a read.
func BenchmarkNewChild(b *testing.B) {
	compareKnown(b, func(name string, store delegation.Store, termsAt func(int) delegation.Terms) paired.Side {
		issuer, key, terms := delegation.GenerateKey(), delegation.GenerateKey(), termsAt(knownLinks-1)
		verifier, t := newVerifier(issuer, store), newToken(issuer, knownLinks-1, termsAt)
		parent := must(verifier.Hold(b.Context(), t.chain, t.key))
		newChild := func() delegation.Chain { return must(parent.Attenuate(b.Context(), key.Public(), terms)) }
		read := func(child delegation.Chain, path string) error {
			grant, err := verifier.Hold(b.Context(), child, key)
			if err != nil {
				return err
			}
			return grant.CheckEffect(readOf(path))
		}
		checkAnswers(b, name, knownLinks, func(path string) error { return read(newChild(), path) })
		return onFresh(name, newChild, func(child delegation.Chain) error { return read(child, allowedFile) })
	})
}

// BenchmarkFreshProof times a verifier that knows all 4 links, from the bytes of a
// presentation to the decision on its read. The proof is recorded as used, which
// costs the folder store a sync.
func BenchmarkFreshProof(b *testing.B) {
	compareKnown(b, func(name string, store delegation.Store, termsAt func(int) delegation.Terms) paired.Side {
		issuer := delegation.GenerateKey()
		verifier, t := newVerifier(issuer, store), newToken(issuer, knownLinks, termsAt)
		holder := must(verifier.Hold(b.Context(), t.chain, t.key))
		verify := func(presented []byte, call delegation.Invocation) error {
			_, err := verifier.Verify(b.Context(), presented, call)
			return err
		}
		checkAnswers(b, name, knownLinks, func(path string) error {
			return verify(must(holder.Prove(b.Context(), invocationOf(path))), invocationOf(path))
		})
		call := invocationOf(allowedFile)
		return onFresh(name, func() []byte { return must(holder.Prove(b.Context(), call)) }, func(presented []byte) error { return verify(presented, call) })
	})
}

// compareKnown times, against one signature of 64 bytes, links of one folder with
// each store, and then a policy's links, with the store in memory.
func compareKnown(b *testing.B, side func(name string, store delegation.Store, termsAt func(int) delegation.Terms) paired.Side) {
	baseline := oneSignature()
	// One at a time, or each would pay for the others' garbage and syncs.
	b.Run("memory", func(b *testing.B) {
		paired.Compare(b, knownBatch, baseline, side("writlet", new(delegation.MemoryStore), oneFolder))
	})
	b.Run("folder", func(b *testing.B) {
		paired.Compare(b, knownBatch, baseline, side("writlet", folderStore(b), oneFolder))
	})
	b.Run("protected", func(b *testing.B) {
		paired.Compare(b, knownBatch, baseline, side("writlet", new(delegation.MemoryStore), protectedFolder(b)))
	})
}

// protectedFolder gives the links of a policy that writes a folder and runs any program, as the
// default one does. They have the default protections, this machine's toolchains and the built-in tools.
func protectedFolder(b *testing.B) func(depth int) delegation.Terms {
	workspace := b.TempDir()
	return func(depth int) delegation.Terms {
		request := must(capability.Merge(capability.Write(folderAt(depth)), capability.Exec()))
		return delegation.Terms{Scope: must(policy.Resolve(request, workspace))}
	}
}

// onFresh gives each run an input of its own, made off the clock.
func onFresh[T any](name string, newInput func() T, run func(T) error) paired.Side {
	var inputs []T
	return paired.Side{
		Name: name,
		Prepare: func() error {
			for len(inputs) < knownBatch {
				inputs = append(inputs, newInput())
			}
			return nil
		},
		Run: func() error {
			input := inputs[0]
			inputs = inputs[1:]
			return run(input)
		},
	}
}
