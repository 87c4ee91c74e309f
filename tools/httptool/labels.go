package httptool

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
)

// markOf names the counter by which a service knows that it has the store of a grant's holder.
func markOf(grant *delegation.Grant) string { return "caller1:" + grant.ID() }

// checkLabels is the caller's side. If the token has labels, it leaves a mark for the service to find:
// on two stores, neither would see what the other had read.
func checkLabels(ctx context.Context, tool string, args []byte) (needsStore bool, err error) {
	if needsStore, err = spec.TaskOf(ctx).Depart(ctx, tool, args); err != nil || !needsStore {
		return false, err
	}
	grant := tools.GrantFrom(ctx)
	links := grant.Links()
	keep := max(0, time.Until(links[len(links)-1].Expires)) + time.Minute
	mark := delegation.Charge{Counter: markOf(grant), Amount: 1, Limit: math.MaxInt64, Keep: keep}
	_, err = grant.Store().Add(ctx, []delegation.Charge{mark})
	return true, unavailable(err)
}

// checkStore is the service's side.
func (x *exchange) checkStore(ctx context.Context, _ json.RawMessage) error {
	if !x.message.needsStore {
		return nil
	}
	grant := tools.GrantFrom(ctx)
	marks, err := grant.Store().Read(ctx, []string{markOf(grant)})
	if err == nil && (len(marks) != 1 || marks[0] == 0) {
		const rule = "its token has labels, and this service does not share the caller's store, where they are kept"
		return &capability.Denial{Code: capability.CodeRefused, Rule: rule}
	}
	return unavailable(err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return &capability.Denial{Code: capability.CodeUnavailable, Rule: "the store cannot be reached", Err: err}
}
