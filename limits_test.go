package writlet_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sort"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

const kib, mib = 1 << 10, 1 << 20

// allocated returns how many bytes f allocates in all, which bounds what it holds at once.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// A trial is one input, already made, and what has to come of it.
type trial struct {
	try     func() error
	refusal string // part of the error, or "" for none
	memory  uint64
}

func runTrials(t *testing.T, trials map[string]trial) {
	for name, c := range trials {
		var err error
		used := allocated(func() { err = c.try() })
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %.200v, want %q", name, err, c.refusal)
		}
		if t.Logf("%s: %d KiB", name, used/kib); used > c.memory {
			t.Errorf("%s: allocated more than %d KiB", name, c.memory/kib)
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows it, and changes what is allocated")
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestTokensAtTheirLimits(t *testing.T) {
	skipIfShort(t)
	issuer, holder := delegation.GenerateKey(), delegation.GenerateKey()
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}})
	if err != nil {
		t.Fatal(err)
	}
	// longest returns a chain of so many links, the last with the longest purpose that fits.
	longest := func(links, purpose int) string {
		var chain delegation.Chain
		key := issuer
		for i := range links {
			next, parent := delegation.GenerateKey(), chain
			sign := func(size int) (delegation.Chain, error) {
				if i == 0 {
					return delegation.Issue(key, next.Public(), delegation.Terms{Purpose: strings.Repeat("p", size)})
				}
				return delegation.Attenuate(parent, key, next.Public(),
					delegation.Terms{Purpose: strings.Repeat("p", size)})
			}
			size := purpose
			if i == links-1 && purpose > 0 {
				size = sort.Search(64*kib, func(size int) bool { return errorOf(sign(size+1)) != nil })
			}
			if chain, err = sign(size); err != nil {
				t.Fatal(err)
			}
			key = next
		}
		return chain.String()
	}
	verify := func(text string) func() error {
		data := []byte(text)
		return func() error {
			chain, err := delegation.ParseChain(data)
			if err == nil {
				_, err = verifier.Links(chain)
			}
			return err
		}
	}
	present := func(data []byte) func() error {
		return func() error { return errorOf(verifier.Verify(t.Context(), data, delegation.Invocation{Tool: "t"})) }
	}
	link, chain, deepest := longest(1, 1), longest(5, 40*kib), longest(9, 0)
	if len(link) < 64*kib-2 || len(chain) < 256*kib-2 {
		t.Fatalf("the longest link has %d bytes, and the longest chain %d", len(link), len(chain))
	}
	runTrials(t, map[string]trial{
		"the largest link":    {verify(link), "", 2 * mib},
		"a larger link":       {verify("AAAA" + link), "64 KiB", mib},
		"the largest chain":   {verify(chain), "", 8 * mib},
		"a larger chain":      {verify(chain + "~AAAA.AAAA.AAAA"), "256 KiB", 4 * mib},
		"a huge chain":        {verify(strings.Repeat(link+"~", 100)), "256 KiB", 64 * kib},
		"the deepest chain":   {verify(deepest), "", mib},
		"a deeper chain":      {func() error { return deeper(issuer, holder) }, "limit of 8", 8 * mib},
		"many empty links":    {verify(strings.Repeat("..~", mib/3-1) + ".."), "256 KiB", 64 * mib},
		"a huge presentation": {present(make([]byte, 22*mib)), "21 MiB", 64 * kib},
		"a huge chain in proof": {present([]byte(`{"aat_chain":[` + strings.Repeat(`"",`, mib) + `""]}`)),
			"256 KiB", 16 * mib},
	})
}

// deeper delegates until it cannot.
func deeper(issuer, key *delegation.Key) error {
	chain, err := delegation.Issue(issuer, key.Public(), delegation.Terms{})
	for depth := 0; err == nil && depth <= 8; depth++ {
		next := delegation.GenerateKey()
		chain, err = delegation.Attenuate(chain, key, next.Public(), delegation.Terms{})
		key = next
	}
	return err
}

func TestScopesAndCallsAtTheirLimits(t *testing.T) {
	skipIfShort(t)
	nest := func(depth int) func() error {
		data := []byte(strings.Repeat(`{"constraint_type":"all","constraints":[`, depth-1) +
			`{"constraint_type":"wildcard"}` + strings.Repeat("]}", depth-1))
		return func() error { return errorOf(capability.ParseConstraint(data)) }
	}
	call := func(size int) func() error {
		data := []byte(`{"x":"` + strings.Repeat("a", size-8) + `"}`)
		return func() error { return errorOf(capability.ParseCall("t", data)) }
	}
	runTrials(t, map[string]trial{
		"the deepest constraint": {nest(32), "", mib},
		"a deeper constraint":    {nest(33), "32 deep", mib},
		"a link full of nesting": {nest(1100), "32 deep", 32 * mib},
		"the largest arguments":  {call(16 * mib), "", 64 * mib},
		"larger arguments":       {call(16*mib + 1), "16 MiB", 64 * kib},
	})
}

func TestPoliciesAtTheirLimit(t *testing.T) {
	skipIfShort(t)
	parse := func(text string) func() error {
		data := []byte(text)
		return func() error { return errorOf(policy.Parse("p.yaml", data)) }
	}
	// aliased expands to a little over so many kilobytes.
	aliased := func(copies int) string {
		return "tools: {t: {args: {x: {one_of: [&a " + strings.Repeat("a", kib-1) + strings.Repeat(", *a", copies-1) +
			"]}}}}"
	}
	bomb := "a0: &a0 [x, x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	huge := filepath.Join(t.TempDir(), "p.yaml")
	if err := errors.Join(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, 64*mib)); err != nil {
		t.Fatal(err)
	}
	runTrials(t, map[string]trial{
		"the largest policy":   {parse("version: 1 " + strings.Repeat("#", mib-11)), "", 64 * mib},
		"a larger policy":      {parse("version: 1 " + strings.Repeat("#", mib-10)), "1 MiB", 64 * kib},
		"a huge file":          {func() error { return errorOf(policy.Load(huge)) }, "1 MiB", 8 * mib},
		"the most aliases":     {parse(aliased(1023)), "", 64 * mib},
		"one alias more":       {parse(aliased(1024)), "1 MiB", 2 * mib},
		"aliases of aliases":   {parse(bomb), "1 MiB", 2 * mib},
		"a file full of depth": {parse(strings.Repeat("[", mib)), "depth", 64 * mib},
	})
}

func TestRecordsAtTheirLimit(t *testing.T) {
	skipIfShort(t)
	dir := t.TempDir()
	log, err := provenance.Open(dir, provenance.Config{KeyDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	segment := filepath.Join(dir, "0000000000000000.jsonl")
	args, _ := json.Marshal(map[string]string{"x": strings.Repeat("a", 4*mib)})
	commit := func() error { return errorOf(log.Commit(provenance.Record{Kind: provenance.KindCall, Args: args})) }
	runTrials(t, map[string]trial{"a huge record": {commit, "", 64 * mib}})
	written, _ := os.ReadFile(segment)
	if len(written) > kib || !bytes.Contains(written, []byte(provenance.Digest(args[6:len(args)-2]))) {
		t.Errorf("the log holds %.2000s", written)
	}
	if err := errors.Join(log.Close(), os.Truncate(segment, 32*mib)); err != nil {
		t.Fatal(err)
	}
	runTrials(t, map[string]trial{"a huge line": {func() error {
		report, err := provenance.Verify(t.Context(), dir, provenance.VerifyConfig{Key: log.PublicKey()})
		if err == nil && (report.Size != 1 || report.Unsealed != 1) {
			err = fmt.Errorf("verified %+v", report)
		}
		return err
	}, "", mib}})
}
