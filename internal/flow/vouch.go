package flow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/theory/jsonpath"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/strictjson"
)

// maxVouched bounds what one conversation adds to the store.
const maxVouched = 10_000

var errTooMany = fmt.Errorf("it would take the conversation past the limit of %d vouched values", maxVouched)

// Vouch stores all of the values, or none. Only their digests are kept.
func (c *Conversation) Vouch(ctx context.Context, values []capability.Value) error {
	for _, v := range values {
		if err := v.Err(); err != nil {
			return err
		}
	}
	counters := slices.Compact(slices.Sorted(slices.Values(limit.Vouched(c.vouching, values))))
	if len(counters) > maxVouched {
		return errTooMany
	} else if len(counters) == 0 {
		return nil
	}
	known, err := c.read(ctx, counters)
	if err != nil {
		return err
	}
	count := delegation.Charge{Counter: limit.VouchedPrefix + c.vouching, Limit: maxVouched, Keep: c.untilEnd()}
	var charges []delegation.Charge
	for i, counter := range counters {
		if known[i] == 0 {
			count.Amount++
		}
		if known[i] == 0 || c.isNamed { // where an earlier token vouched, it would lapse too soon
			charges = append(charges, c.unlimited(counter, 1))
		}
	}
	if charges == nil {
		return nil
	}
	over, err := c.add(ctx, append(charges, count)...)
	if over != "" {
		return errTooMany
	}
	return err
}

// Found returns the values that a tool's result vouches for. What is not plain JSON has none.
func (c *Conversation) Found(tool string, result []byte) (values []capability.Value) {
	vouchers := slices.DeleteFunc(slices.Clone(c.Vouchers), func(v capability.Voucher) bool { return v.Tool != tool })
	// A repeated member would be one value to the model, and another here.
	if len(vouchers) == 0 || !strictjson.Value(result).IsValid() {
		return nil
	}
	var data any
	decoder := json.NewDecoder(bytes.NewReader(result))
	decoder.UseNumber()
	if decoder.Decode(&data) != nil {
		return nil
	}
	for _, v := range vouchers {
		for _, node := range jsonpath.MustParse(v.Path).Select(data) { // a scope has no path that fails
			value := capability.Value{Kind: v.Kind}
			switch node := node.(type) {
			case string:
				value.Text = node
			case json.Number:
				form, err := strictjson.Canonical([]byte(node))
				if value.Text = string(form); err != nil { // a long id, which is passed on as a string
					value.Text = node.String()
				}
			}
			if value.Err() == nil {
				values = append(values, value)
			}
		}
	}
	return values
}
