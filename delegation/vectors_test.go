package delegation_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

var update = flag.Bool("update", false, "rewrite testdata/vectors.json")

// racing says that the race detector is on. Tests that use one goroutine gain
// nothing from it and run ten times slower, so the largest then do less.
var racing = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

type vectorFile struct {
	Source string `json:"source"`
	Params struct {
		Now      int64  `json:"now"`
		Audience string `json:"audience"`
	} `json:"params"`
	Anchors json.RawMessage `json:"trust_anchors"`
	Vectors []vector        `json:"vectors"`
}

type vector struct {
	ID           string       `json:"id"`
	Now          int64        `json:"now"`
	Tool         string       `json:"tool"`
	Args         string       `json:"args_json"`
	Presentation presentation `json:"presentation"`
	Expected     struct {
		Verdict string  `json:"verdict"`
		Step    *string `json:"step"`
	} `json:"expected"`

	nonce string
}

func (c stepCase) vector() vector {
	d := newDraft(c.name, c.links)
	c.change(d)
	v := vector{ID: c.name, Now: rawNow, Tool: d.tool, Args: d.args, Presentation: d.sign(), nonce: d.nonce}
	if v.Expected.Verdict = "PERMIT"; c.step != "" {
		v.Expected.Verdict, v.Expected.Step = "DENY", &c.step
	}
	return v
}

func ownFile() vectorFile {
	f := vectorFile{Source: "Writlet's own; go test ./delegation -run TestOwnVectors -update writes it"}
	f.Params.Now, f.Params.Audience = rawNow, rawAudience
	f.Anchors = must(json.Marshal([]object{{"iss": rawIssuer, "jwk": rawJWK(0)}}))
	return f
}

func (f vectorFile) verifier(now int64) *delegation.Verifier {
	return must(delegation.NewVerifier(delegation.Config{
		Anchors: must(delegation.ParseAnchors(f.Anchors)), Audience: f.Params.Audience, Now: func() time.Time { return time.Unix(now, 0) },
	}))
}

// stepOf returns the step that err names: "" for nil, and "?" if it names none.
func stepOf(err error) string {
	if invalid, ok := errors.AsType[*delegation.InvalidError](err); ok && errors.Is(err, capability.ErrDenied) {
		return invalid.Step
	} else if err != nil {
		return "?"
	}
	return ""
}

// check presents v twice. A refusal has to stand when links are cached, and
// what passed has to be refused as a replay.
func (v vector) check(t *testing.T, verifier *delegation.Verifier) {
	t.Helper()
	steps := []string{"", "7i"}
	if v.Expected.Verdict != "PERMIT" {
		steps = []string{*v.Expected.Step, *v.Expected.Step}
	}
	for _, want := range steps {
		call := delegation.Invocation{Tool: v.Tool, Args: []byte(v.Args), Nonce: v.nonce}
		grant, err := verifier.Verify(t.Context(), must(json.Marshal(v.Presentation)), call)
		if stepOf(err) != want || (grant == nil) == (err == nil) {
			t.Errorf("%s: got %v, want step %q", v.ID, err, want)
		}
	}
}

func checkFile(t *testing.T, data []byte) {
	var f vectorFile
	if err := json.Unmarshal(data, &f); err != nil || len(f.Vectors) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for _, v := range f.Vectors {
		v.check(t, f.verifier(v.Now))
	}
}

func TestPublicVectors(t *testing.T) { checkFile(t, testenv.PublicData(t, "aat-vectors.json")) }

// The file has the first case of each step that a command line can present.
func TestOwnVectors(t *testing.T) {
	f, done := ownFile(), map[string]bool{"2a": true, "2b": true, "7h": true}
	for _, c := range slices.Concat(permitted[:3], refused) {
		if !done[c.step] {
			f.Vectors, done[c.step] = append(f.Vectors, c.vector()), c.step != ""
		}
	}
	const path = "testdata/vectors.json"
	want := append(must(json.MarshalIndent(f, "", " ")), '\n')
	if *update {
		check(t, os.WriteFile(path, want, 0o644))
	}
	got := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("\r"), nil)
	if !bytes.Equal(got, want) {
		t.Errorf("%s is out of date; run with -update", path)
	}
	checkFile(t, got)
}

func TestEveryStep(t *testing.T) {
	// One verifier, so that each case meets a cache that the others have filled.
	verifier, covered := ownFile().verifier(rawNow), map[string]bool{"7i": len(permitted) > 0}
	for _, c := range slices.Concat(permitted, refused, slices.Collect(maps.Values(backstops))) {
		c.vector().check(t, verifier)
		covered[c.step] = true
	}
	const steps = "1 2a 2b 2c 3a 3b 3c 3d 3e 3f 3g 3h 3i 3j 3k 3l 3m 3n 4a 4b 4b1 4b2 4b3 4b4 4b5 4c 4d 4e 4f 4g 4h 4i 4j 4k 4l 4m " +
		"4n 4o 4p1 4p2 4p3 4p4 4q 5 6a 6b 6c 7a 7b 7c 7d 7e 7f 7g 7h 7i"
	for step := range strings.FieldsSeq(steps) {
		if _, isBackstop := backstops[step]; covered[step] == isBackstop {
			t.Errorf("step %s has no case, or is no backstop", step)
		}
	}
}

func TestNoChangedBitIsAccepted(t *testing.T) {
	d := newDraft("proof", 2)
	limited(`{"v":1}`)(d)
	p, call := d.sign(), delegation.Invocation{Tool: d.tool, Args: []byte(d.args)}
	key := must(delegation.NewKey(rawKey(2)))
	hold := func(v *delegation.Verifier, text []byte) error {
		chain, err := delegation.ParseChain(text)
		if err == nil {
			_, err = v.Hold(t.Context(), chain, key)
		}
		return err
	}
	prove := func(v *delegation.Verifier, proof []byte) error {
		_, err := v.Verify(t.Context(), must(json.Marshal(presentation{p.Chain, string(proof)})), call)
		return err
	}
	chain, warm := []byte(strings.Join(p.Chain, "~")), ownFile().verifier(rawNow)
	check(t, hold(warm, chain))
	stride := 1
	if racing {
		stride = 17
	}
	for name, c := range map[string]struct {
		text []byte
		try  func([]byte) error
	}{
		"chain":              {chain, func(text []byte) error { return hold(ownFile().verifier(rawNow), text) }},
		"chain, once cached": {chain, func(text []byte) error { return hold(warm, text) }},
		"proof":              {[]byte(p.Proof), func(text []byte) error { return prove(warm, text) }},
	} {
		for bit := 0; bit < 8*len(c.text); bit += stride {
			changed := bytes.Clone(c.text)
			if changed[bit/8] ^= 1 << (bit % 8); c.try(changed) == nil {
				t.Fatalf("%s: accepted with bit %d changed", name, bit)
			}
		}
		check(t, c.try(c.text))
	}
}

func FuzzParseChain(f *testing.F) {
	chain := newDraft("", 2).sign().Chain
	f.Add([]byte(strings.Join(chain, "~")))
	f.Add(must(json.MarshalIndent(chain, "", " ")))
	f.Add([]byte("\xff\xfea\x00.\x00.\x00"))
	verifier, key := ownFile().verifier(rawNow), must(delegation.NewKey(rawKey(2)))
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := delegation.ParseChain(text)
		if err != nil {
			return
		}
		if again := must(delegation.ParseChain([]byte(parsed.String()))); again.String() != parsed.String() || parsed.ID() == "" {
			t.Fatalf("%q came back as %q", parsed, again)
		}
		_, linksErr := parsed.UntrustedLinks()
		if _, err := verifier.Hold(t.Context(), parsed, key); err == nil && (linksErr != nil || parsed.String() != strings.Join(chain, "~")) {
			t.Fatalf("accepted %q", parsed)
		}
	})
}

func FuzzPresentation(f *testing.F) {
	d := newDraft("proof", 2)
	valid := d.sign()
	f.Add(must(json.Marshal(valid)))
	f.Add([]byte(`{"aat_chain":[".."],"aat_pop":null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		grant, err := ownFile().verifier(rawNow).Verify(t.Context(), text, delegation.Invocation{Tool: d.tool, Args: []byte(d.args)})
		if stepOf(err) == "?" || err == nil && (grant.Proof() != valid.Proof || grant.Links()[1].JWS != valid.Chain[1]) {
			t.Fatalf("got %v, %v", grant, err)
		}
	})
}

// FuzzClaims signs what it is given, to reach the code behind the signatures.
func FuzzClaims(f *testing.F) {
	for _, c := range []string{wildcard, upToFive, nestedAll(3)} {
		f.Add(onX(c), onX(upToFive), `,"aud":["a"],"writlet":{"v":1,"budgets":{"calls":1}}`)
	}
	f.Fuzz(func(t *testing.T, parent, child, extra string) {
		if !json.Valid([]byte(parent)) || !json.Valid([]byte(child)) {
			return
		}
		v := stepCase{"", "proof", 2, both(scopes(parent, child), func(d *draft) { d.leaf().extra = extra })}.vector()
		_, err := ownFile().verifier(rawNow).Verify(t.Context(), must(json.Marshal(v.Presentation)), delegation.Invocation{Tool: v.Tool, Args: []byte(v.Args)})
		if stepOf(err) == "?" {
			t.Fatalf("a refusal with no step: %v", err)
		}
	})
}
