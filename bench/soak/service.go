//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation/pgstore"
	"github.com/writlet/writlet/tools"
)

// The token's life and the sum's window are short, so that the run outlasts them as a year would.
const policy = `
ttl: 3m
files: {write: .}
exec: {programs: any, toolchains: []}
tools:
  inbox: any
  lookup: {args: {tenant: {claim: tenant}}}
  mail: any
  refund: {args: {amount: any}, sum: {amount: {max: 1000000, per: 3m, by: tenant}}}
flow:
  untrusted: {from: {tools: inbox}, then: {files: {write: .}, tools: {lookup: any, refund: any}}, else: deny}
`

// progress is what the service has done. Heap and Descriptors are set only now and then.
type progress struct {
	Token                            string // of one conversation
	Calls, Tokens, Commands, Refused int
	Heap, Descriptors                int64
}

func (p *progress) add(more progress) {
	p.Calls += more.Calls
	p.Tokens += more.Tokens
	p.Commands += more.Commands
	p.Refused += more.Refused
}

// serve holds conversations until its input ends, and prints a line for each.
func serve(url string) (err error) {
	store, err := pgstore.Open(context.Background(), url)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll("work", 0o755), os.WriteFile("policy.yaml", []byte(policy), 0o644)); err != nil {
		return err
	}
	w, err := writlet.Config{Policy: "policy.yaml", Workspace: "work", Store: store}.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close(), store.Close()) }()
	var isOver atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		isOver.Store(true)
	}()
	// Each round ends with nothing under way, so that samples are alike.
	const workers, round = 8, 250
	for first := 0; !isOver.Load(); first += round {
		var next atomic.Int64
		var wg sync.WaitGroup
		failures := make([]error, workers)
		for i := range workers {
			wg.Go(func() {
				for n := int(next.Add(1)); n <= round && failures[i] == nil; n = int(next.Add(1)) {
					var p progress
					failures[i] = errors.Join(converse(w, first+n, &p), report(p))
				}
			})
		}
		wg.Wait()
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		open, err := os.ReadDir("/proc/self/fd")
		sample := progress{Heap: int64(memory.HeapAlloc), Descriptors: int64(len(open))}
		if err := errors.Join(append(failures, err, report(sample))...); err != nil {
			return err
		}
	}
	return nil
}

func report(p progress) error { return json.NewEncoder(os.Stdout).Encode(p) }

// converse makes 20 calls that pass under a token of their own, and one that a label must bar.
func converse(w *writlet.Host, n int, p *progress) (err error) {
	defer func() {
		if d, ok := errors.AsType[*capability.Denial](err); ok && d.Code == capability.CodeUnavailable {
			p.Refused, err = 1, nil
		}
	}()
	tenant := fmt.Sprint("tenant-", n%50)
	id := writlet.Identity{Subject: fmt.Sprint("user-", n), Claims: map[string]string{"tenant": tenant}}
	ctx, done, err := w.Issue(context.Background(), id)
	if err != nil {
		return err
	}
	defer done()
	p.Tokens++
	p.Token = tools.GrantFrom(ctx).ID()
	call := func(tool, args string) func() error {
		return func() error {
			nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
			_, err := tools.WrapJSON(w.Guard(), tool, nothing).Call(ctx, []byte(args))
			return err
		}
	}
	file := fmt.Sprint("file-", n%100)
	steps := []func() error{
		call("mail", "{}"), call("inbox", "{}"), call("refund", `{"amount":19.99}`),
		func() error { return w.Files().WriteFile(ctx, file, []byte(id.Subject), 0o644) },
	}
	if n%5 == 0 {
		steps[0] = func() error {
			p.Commands++
			return w.Command(ctx, "sh", "-c", "echo $$ >"+file).Run()
		}
	}
	for len(steps) < 20 {
		steps = append(steps, call("lookup", `{"tenant":"`+tenant+`"}`))
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
		p.Calls++
	}
	err = call("mail", "{}")()
	if d, ok := errors.AsType[*capability.Denial](err); ok && d.Code == capability.CodeLabelled {
		return nil
	}
	return errors.Join(errors.New("no label barred the mail"), err)
}
