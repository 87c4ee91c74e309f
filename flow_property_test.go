package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

var actions = []string{"t0", "t1", "t2"}

func randomTools(r *rand.Rand) capability.Request {
	request := capability.Request{Tools: map[string]capability.Args{}}
	for _, name := range actions {
		if choice := r.IntN(5); choice > 0 {
			request.Tools[name] = []capability.Args{
				nil, {"n": capability.Range(0, 1)}, {"n": capability.Vouched("id")},
				{"n": capability.AnyOf(capability.Exact(2), capability.Vouched("other"))},
			}[choice-1]
		}
	}
	return request
}

// randomLabels are brought by the tools s0 to s3, which every one of them allows.
func randomLabels(r *rand.Rand) (labels []capability.Label) {
	for range r.IntN(3) {
		l := capability.Label{Name: fmt.Sprint("l", r.IntN(3)), Then: randomTools(r), Deny: r.IntN(2) == 0}
		l.From.Tools = []string{fmt.Sprint("s", r.IntN(4))}
		maps.Copy(l.Then.Tools, sources().Tools)
		labels = append(labels, l)
	}
	return labels
}

func sources() capability.Request {
	return capability.Request{Tools: map[string]capability.Args{"s0": nil, "s1": nil, "s2": nil, "s3": nil}}
}

// Freedom is 2 for a call that passes, 1 for one that is asked about, and 0 for one that is denied.
func TestALabelNeverAllowsMoreAndAChildNeverMoreThanItsParent(t *testing.T) {
	c := scratch(t, nil)
	c.Store, c.NoUndo = new(delegation.MemoryStore), true
	c.Approve = func(context.Context, tools.Question) (bool, error) { return false, nil }
	if dir, err := os.MkdirTemp("/dev/shm", "labels"); err == nil { // where a sync costs nothing
		c.Home = dir
		t.Cleanup(func() { ok(t, os.RemoveAll(dir)) })
	}
	w := openWith(t, c)
	call := func(ctx context.Context, tool string, n int) int {
		nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
		_, err := tools.WrapJSON(w.Guard(), tool, nothing).Call(ctx, fmt.Appendf(nil, `{"n":%d}`, n))
		return map[bool]int{true: 2}[err == nil] + map[bool]int{true: 1}[errors.Is(err, tools.ErrDeclined)]
	}
	narrowed := 0
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 16))
		root := randomTools(r)
		ok(t, w.Reload(root, sources(), capability.Flow(randomLabels(r)...)))
		parent, done, err := w.Issue(t.Context(), writlet.Identity{})
		ok(t, err)
		for name := range root.Tools {
			root.Tools[name] = nil
		}
		child, _, err := w.Delegate(parent, "part", root, sources(), capability.Flow(randomLabels(r)...))
		ok(t, errors.Join(err, w.Vouch(parent, "id", "1"), w.Vouch(parent, "other", "0")))
		before := map[string]int{}
		for range 4 {
			for n := range 3 * len(actions) {
				tool := actions[n/3]
				above, below := call(parent, tool, n%3), call(child, tool, n%3)
				for who, now := range map[string]int{"parent": above, "child": below} {
					key := fmt.Sprint(who, n)
					if was, isKnown := before[key]; isKnown && now > was || below > above {
						t.Fatalf("seed %d: %s of %d: the %s had %d; now the parent has %d, and the child %d",
							seed, tool, n%3, who, was, above, below)
					} else if now < was {
						narrowed++
					}
					before[key] = now
				}
			}
			if call([]context.Context{parent, child}[r.IntN(2)], fmt.Sprint("s", r.IntN(4)), 0) != 2 {
				t.Fatalf("seed %d: a read was refused", seed)
			}
		}
		done()
	}
	if narrowed < 50 {
		t.Errorf("labels narrowed only %d calls", narrowed)
	}
}
