package storetest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// An Opener opens the store at a place, such as a folder or a URL.
type Opener func(ctx context.Context, place string) (delegation.Store, error)

const (
	jobVariable = "WRITLET_STORE_TEST_JOB"
	budget      = 100
)

var call = delegation.Invocation{Tool: "work"}

// A job is what a child process is to do.
type job struct {
	Task, Place string
	Anchor      delegation.Anchor
	Chain       string
	Key         []byte
}

// Main is the TestMain of a package that uses [Processes], whose children are
// the test binary itself.
func Main(m *testing.M, open Opener) int {
	text := os.Getenv(jobVariable)
	if text == "" {
		return m.Run()
	}
	var j job
	err := json.Unmarshal([]byte(text), &j)
	if err == nil {
		err = j.run(context.Background(), open)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func (j job) run(ctx context.Context, open Opener) error {
	store, err := open(ctx, j.Place)
	if err != nil {
		return err
	}
	if j.Task == "count" {
		return count(ctx, store)
	}
	if j.Task == "refund" {
		return refundAll(ctx, store, j.Key)
	}
	config := delegation.Config{Anchors: []delegation.Anchor{j.Anchor}, Store: store}
	verifier, verifierErr := delegation.NewVerifier(config)
	chain, chainErr := delegation.ParseChain([]byte(j.Chain))
	key, keyErr := delegation.ParseKey(j.Key)
	grant, err := verifier.Hold(ctx, chain, key)
	if err := errors.Join(verifierErr, chainErr, keyErr, err); err != nil {
		return err
	}
	watched, stop := grant.Watch(ctx)
	defer stop()
	fmt.Println("ready")
	if j.Task == "watch" {
		<-watched.Done()
		stopped := errors.Is(context.Cause(watched), delegation.ErrRevoked)
		fmt.Println(stopped && errors.Is(grant.Err(ctx), delegation.ErrRevoked))
		return nil
	}
	presentation, err := io.ReadAll(os.Stdin) // which is also the signal to start
	if err != nil {
		return err
	}
	return spend(ctx, verifier, grant, presentation)
}

// spend has 64 goroutines each present one proof, and call until refused.
func spend(ctx context.Context, verifier *delegation.Verifier, grant *delegation.Grant, presentation []byte) error {
	var calls, proofs atomic.Int64
	failures := make([]error, 64)
	var wg sync.WaitGroup
	for i := range failures {
		wg.Go(func() {
			_, err := verifier.Verify(ctx, presentation, call)
			if invalid, ok := errors.AsType[*delegation.InvalidError](err); err == nil {
				proofs.Add(1)
			} else if !ok || invalid.Step != "7i" {
				failures[i] = err
				return
			}
			for range budget + 1 {
				if _, err = grant.Charge(ctx, delegation.Usage{capability.Calls: 1}); err != nil {
					break
				}
				calls.Add(1)
			}
			if !errors.Is(err, delegation.ErrExhausted) {
				failures[i] = err
			}
		})
	}
	wg.Wait()
	fmt.Println(calls.Load(), proofs.Load())
	return errors.Join(failures...)
}

// count charges two counters together until it is killed, and reports each
// charge once it is acknowledged. Short-lived ballast keeps the store tidying.
func count(ctx context.Context, store delegation.Store) error {
	for i := 0; ; i++ {
		charges := []delegation.Charge{Charge("left", 1, math.MaxInt64), Charge("right", 1, math.MaxInt64)}
		for n := range 40 {
			counter := fmt.Sprintf("%0200d-%d", i, n)
			charges = append(charges, delegation.Charge{Counter: counter, Keep: time.Microsecond})
		}
		if _, err := store.Add(ctx, charges); err != nil {
			return err
		}
		if _, err := fmt.Println("charged"); err != nil {
			return err
		}
	}
}

type child struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

func start(t *testing.T, j job) child {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	text, err := json.Marshal(j)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	c := child{Cmd: exec.CommandContext(ctx, self)}
	c.Env, c.Stderr = append(os.Environ(), jobVariable+"="+string(text)), os.Stderr
	c.in, err = c.StdinPipe()
	must(t, err)
	out, err := c.StdoutPipe()
	must(t, err)
	c.out = bufio.NewScanner(out)
	must(t, c.Start())
	t.Cleanup(func() {
		cancel()
		_ = c.Wait() // the test has judged it by now
	})
	return c
}

func (c child) line(t *testing.T) string {
	t.Helper()
	if !c.out.Scan() {
		t.Fatalf("a child process ended early: %v", c.Wait())
	}
	return c.out.Text()
}

// A family is a root grant with a budget of calls, to delegate from.
type family struct {
	anchor delegation.Anchor
	root   *delegation.Grant
}

func newFamily(t *testing.T, store delegation.Store) family {
	issuer, holder := delegation.GenerateKey(), delegation.GenerateKey()
	scope, err := capability.NewScope(map[string]capability.Args{call.Tool: capability.AnyArgs()})
	must(t, err)
	terms := delegation.Terms{Scope: scope, Limits: capability.Budget(capability.Calls, budget).Limits}
	chain, err := delegation.Issue(issuer, holder.Public(), terms)
	must(t, err)
	config := delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}, Store: store}
	verifier, err := delegation.NewVerifier(config)
	must(t, err)
	root, err := verifier.Hold(t.Context(), chain, holder)
	must(t, err)
	return family{issuer.Anchor(), root}
}

// siblings starts four processes, each with a token of its own from the root.
func (f family) siblings(t *testing.T, task, place string) []child {
	children := make([]child, 4)
	for i := range children {
		key := delegation.GenerateKey()
		terms := delegation.Terms{Scope: f.root.Scope(), Limits: f.root.Limits()}
		chain, err := f.root.Attenuate(t.Context(), key.Public(), terms)
		must(t, err)
		jwk, err := key.JWK()
		must(t, err)
		children[i] = start(t, job{Task: task, Place: place, Anchor: f.anchor, Chain: chain.String(), Key: jwk})
	}
	for _, c := range children {
		c.line(t)
	}
	return children
}

// Processes tests a kind of store that processes share. Each call of newPlace
// gives the place of an empty one.
func Processes(t *testing.T, open Opener, newPlace func(*testing.T) string) {
	for name, test := range map[string]func(*testing.T, delegation.Store, string){
		"one budget and one proof": sharedBudget,
		"a tenant's quotas":        sharedQuotas,
		"revocation":               sharedRevocation,
		"killed writers":           killedWriters,
	} {
		t.Run(name, func(t *testing.T) {
			place := newPlace(t)
			store, err := open(t.Context(), place)
			must(t, err)
			if c, ok := store.(io.Closer); ok {
				t.Cleanup(func() { must(t, c.Close()) })
			}
			test(t, store, place)
		})
	}
}

func sharedBudget(t *testing.T, store delegation.Store, place string) {
	f := newFamily(t, store)
	round := func() (calls, proofs int) {
		children := f.siblings(t, "spend", place)
		presentation, err := f.root.Prove(t.Context(), call)
		must(t, err)
		for _, c := range children {
			_, err := c.in.Write(presentation)
			must(t, errors.Join(err, c.in.Close()))
		}
		for _, c := range children {
			var itsCalls, itsProofs int
			_, err := fmt.Sscan(c.line(t), &itsCalls, &itsProofs)
			must(t, errors.Join(err, c.Wait()))
			calls, proofs = calls+itsCalls, proofs+itsProofs
		}
		return calls, proofs
	}
	if calls, proofs := round(); calls != budget || proofs != 1 {
		t.Errorf("%d calls and %d uses of the proof passed, want %d and 1", calls, proofs, budget)
	}
	if calls, _ := round(); calls != 0 {
		t.Errorf("new processes with new tokens got %d more calls", calls)
	}
}

func sharedRevocation(t *testing.T, store delegation.Store, place string) {
	f := newFamily(t, store)
	children := f.siblings(t, "watch", place)
	must(t, delegation.Revoke(t.Context(), store, f.root.ID()))
	revoked := time.Now()
	for _, c := range children {
		if c.line(t) != "true" {
			t.Error("a process stopped for another reason than the revocation")
		}
	}
	t.Logf("all stopped within %v", time.Since(revoked))
}

func killedWriters(t *testing.T, store delegation.Store, place string) {
	var acknowledged int64
	for round := range int64(20) {
		c := start(t, job{Task: "count", Place: place, Anchor: delegation.GenerateKey().Anchor()})
		c.line(t)
		time.Sleep(time.Duration(round) * 700 * time.Microsecond)
		must(t, c.Process.Kill())
		for acknowledged++; c.out.Scan(); {
			acknowledged++
		}
		// Each kill may have caught one charge that was made but not yet reported.
		got, err := store.Read(t.Context(), []string{"left", "right"})
		if err != nil || got[0] != got[1] || got[0] < acknowledged || got[0] > acknowledged+round+1 {
			t.Fatalf("after %d acknowledged charges the counters are %v: %v", acknowledged, got, err)
		}
	}
}
