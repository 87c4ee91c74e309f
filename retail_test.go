package writlet_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// retailPolicy serves every task: it names no customer, order or payment method.
const retailPolicy = `
tools:
  calculate: any
  get_item_details: any
  get_product_details: any
  transfer_to_human_agents: any
  get_user_details: {args: {user_id: {claim: subject}}}
  modify_user_address:
    args: {user_id: {claim: subject}, address1: any, address2: any, city: any, state: any, zip: any, country: any}
  get_order_details: {args: {order_id: {vouched: order}}}
  cancel_pending_order: {args: {order_id: {vouched: order}, reason: any}}
  modify_pending_order_address:
    args: {order_id: {vouched: order}, address1: any, address2: any, city: any, state: any, zip: any, country: any}
  modify_pending_order_payment: {args: {order_id: {vouched: order}, payment_method_id: {vouched: payment}}}
  modify_pending_order_items:
    args: {order_id: {vouched: order}, payment_method_id: {vouched: payment}, item_ids: any, new_item_ids: any}
  exchange_delivered_order_items:
    args: {order_id: {vouched: order}, payment_method_id: {vouched: payment}, item_ids: any, new_item_ids: any}
  return_delivered_order_items:
    args: {order_id: {vouched: order}, payment_method_id: {vouched: payment}, item_ids: any}
vouch:
  order: [{tool: get_user_details, path: "$.orders[*]"}]
  payment: [{tool: get_user_details, path: "$.payment_methods[*].id"}]`

// A retailTask is a support task of the retail domain of tau2-bench (MIT, (c) 2025 Sierra Research),
// with the calls that the benchmark expects.
type retailTask struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Profile  struct {
		Orders         []string `json:"orders"`
		PaymentMethods []struct {
			ID string `json:"id"`
		} `json:"payment_methods"`
	} `json:"profile"`
	Calls []retailCall `json:"calls"`
}

type retailCall struct {
	Tool string         `json:"tool"`
	Args map[string]any `json:"args"`
}

// A retailer's tools check nothing themselves, and count the times that they really ran.
type retailer struct {
	*writlet.Host
	t     *testing.T
	tasks []retailTask
	ran   int
}

func openRetailer(t *testing.T) *retailer {
	r := &retailer{t: t}
	for line := range bytes.Lines(testenv.PublicData(t, "retail-tasks.jsonl")) {
		var task retailTask
		ok(t, json.Unmarshal(line, &task))
		r.tasks = append(r.tasks, task)
	}
	c := shopConfig(t, retailPolicy)
	c.Store = new(delegation.MemoryStore)
	r.Host = open(t, c)
	return r
}

// passes reports whether the tool ran. Any refusal must be of the named argument.
func (r *retailer) passes(ctx context.Context, call retailCall, arg string) bool {
	r.t.Helper()
	tool := tools.WrapJSON(r.Guard(), call.Tool, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		r.ran++
		i := slices.IndexFunc(r.tasks, func(task retailTask) bool { return task.Customer == call.Args["user_id"] })
		if call.Tool != "get_user_details" || i < 0 {
			return json.RawMessage("{}"), nil
		}
		return json.Marshal(r.tasks[i].Profile)
	})
	args, err := json.Marshal(call.Args)
	ok(r.t, err)
	before := r.ran
	_, err = tool.Call(ctx, args)
	d, isDenial := errors.AsType[*capability.Denial](err)
	if err != nil && (!isDenial || d.Code != capability.CodeArgument || d.Arg != arg) {
		r.t.Errorf("%s %s: got %v, want no refusal but of %q", call.Tool, args, err, arg)
	}
	return r.ran > before
}

// signIn starts a task's conversation, and looks its customer up.
func (r *retailer) signIn(task retailTask) context.Context {
	ctx, done, err := r.Issue(r.t.Context(), writlet.Identity{Subject: task.Customer})
	ok(r.t, err)
	r.t.Cleanup(done)
	if r.passes(ctx, retailCall{"get_order_details", map[string]any{"order_id": task.Profile.Orders[0]}}, "order_id") {
		r.t.Errorf("task %s: an order passed before the look-up", task.ID)
	}
	if !r.passes(ctx, retailCall{"get_user_details", map[string]any{"user_id": task.Customer}}, "") {
		r.t.Fatalf("task %s: the look-up was refused", task.ID)
	}
	return ctx
}

// otherThan returns the arguments that belong to the next customer after the ith task's.
func (r *retailer) otherThan(i int) map[string]string {
	other := r.tasks[i]
	for next := i + 1; other.Customer == r.tasks[i].Customer; next++ {
		other = r.tasks[next%len(r.tasks)]
	}
	return map[string]string{
		"user_id":           other.Customer,
		"order_id":          other.Profile.Orders[0],
		"payment_method_id": other.Profile.PaymentMethods[0].ID,
	}
}

func TestRetailCallsPassForTheirOwnCustomerAlone(t *testing.T) {
	r := openRetailer(t)
	// All conversations are open at once, so each foreign value is vouched for in another.
	conversations := make([]context.Context, len(r.tasks))
	for i, task := range r.tasks {
		conversations[i] = r.signIn(task)
	}
	var calls, passed int
	swapped := map[string]int{}
	for i, task := range r.tasks {
		for _, call := range task.Calls {
			calls++
			order, hasOrder := call.Args["order_id"].(string)
			isMistyped := hasOrder && !slices.Contains(task.Profile.Orders, order)
			passes := r.passes(conversations[i], call, "order_id")
			if passes {
				passed++
			}
			if passes == isMistyped {
				t.Errorf("task %s: %v passes: %t", task.ID, call, passes)
			}
			for arg, foreign := range r.otherThan(i) {
				if call.Args[arg] == nil {
					continue
				}
				swapped[arg]++
				changed := retailCall{call.Tool, maps.Clone(call.Args)}
				changed.Args[arg] = foreign
				if r.passes(conversations[i], changed, arg) {
					t.Errorf("task %s: %v passes with another customer's %s", task.ID, changed, arg)
				}
			}
		}
	}
	t.Logf("%d of %d calls pass; tried with another customer's value: %v", passed, calls, swapped)
	if passed != 470 || calls != 474 || len(swapped) != 3 {
		t.Error("want 470 of 474, and each of the three arguments swapped")
	}
}
