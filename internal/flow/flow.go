// Package flow keeps what a conversation has read, and what it may vouch for, in a store.
//
//   - A label is a counter, so it holds for every process that shares the store. Nothing is cached.
//   - Work that goes on, and that a label would bar, is counted as exposed before the labels are read.
//   - A read stores its label, and then waits until no work is exposed to it. Each side writes
//     before it reads, so one of the two always sees the other.
package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/shelf"
	"github.com/writlet/writlet/internal/urlrule"
)

// What the log says of labels: three notes, and the reasons on a call that they do not judge, or not all.
const (
	NoteSet     = "label.set"
	NoteCleared = "label.cleared"
	NoteReader  = "reader.began"
	Carries     = "it carries calls to an MCP server"
	Spared      = "it is a proxy's part in the call that brought a label"
	// Proxys is on a proxy's part that is not Spared.
	Proxys = "it is a proxy's part in a call"
)

// A Conversation is a root token, or all of an issuer's tokens with one name.
type Conversation struct {
	// Rules are those of every link, and Vouchers the root's.
	Rules    []capability.FlowRule
	Vouchers []capability.Voucher

	store delegation.Store
	// key is where its labels are found, and vouching where its values are.
	key, vouching string
	// own is where labels are put: key, or else a reader's.
	own     string
	names   []string // of the rules, in order and each once
	expires time.Time
	isNamed bool
}

// Of returns the conversation of a chain, which must have a link. If the labels are a
// reader's own, reader is the id of its link.
func Of(store delegation.Store, links []delegation.Link, reader string) *Conversation {
	root := links[0]
	c := &Conversation{store: store, expires: root.Expires, isNamed: root.Identity.Conversation != ""}
	c.vouching = limit.Conversation(root.ID, root.Issuer, root.Identity)
	c.key = limit.Labelled(root.ID, root.Issuer, root.Identity)
	c.own = c.key
	if reader != "" {
		c.own = limit.Conversation(reader, "", capability.Identity{})
	}
	for _, l := range links {
		rules, vouchers := l.Scope.Flow()
		c.Rules, c.Vouchers = append(c.Rules, rules...), append(c.Vouchers, vouchers...)
		for _, r := range rules {
			c.names = append(c.names, r.Name)
		}
	}
	c.names = slices.Compact(slices.Sorted(slices.Values(c.names)))
	return c
}

// IsReader reports whether its labels stop with it.
func (c *Conversation) IsReader() bool { return c.own != c.key }

// SharesLabels reports whether the labels of either are the other's.
func (c *Conversation) SharesLabels(o *Conversation) bool { return c.key == o.key && c.own == o.own }

func labelOf(key, name string) string { return "label1:" + key + ":" + name }

// exposedTo counts the work that a label would bar, and stopsOf the requests that it end.
func exposedTo(key, name string) string { return "exposed1:" + key + ":" + name }
func stopsOf(key, name string) string   { return "stops1:" + key + ":" + name }

// forgetsOf counts the times that a read has forgotten work which did not answer, or the label was cleared.
// After either, a read that was waiting no longer knows which work is counted.
func forgetsOf(key, name string) string { return "forgets1:" + key + ":" + name }

// keys are where the labels that hold for it are.
func (c *Conversation) keys() []string { return slices.Compact([]string{c.own, c.key}) }

// untilEnd outlasts the root, and the 30 days in which what it staged can be applied.
func (c *Conversation) untilEnd() time.Duration {
	return max(0, time.Until(c.expires)) + 31*24*time.Hour
}

// A State is one reading of the store.
type State map[string]Label

// A Label is the state of one.
type Label struct {
	IsSet bool
	// IsOwn is false if a reader has it only from its parent, which may be cleared of it.
	IsOwn   bool
	exposed int64
	stops   int64
	forgets int64
}

// Read returns the state of every label, and the counters of the doubts, from one read of the store.
func (c *Conversation) Read(ctx context.Context, doubts []capability.Value) (State, []int64, error) {
	const each = 4
	var counters []string
	keys := c.keys()
	for _, name := range c.names {
		for _, key := range keys {
			counters = append(counters,
				labelOf(key, name), exposedTo(key, name), stopsOf(key, name), forgetsOf(key, name))
		}
	}
	values, err := c.read(ctx, append(counters, limit.Vouched(c.vouching, doubts)...))
	if err != nil {
		return nil, nil, err
	}
	state := State{}
	for i, name := range c.names {
		v := values[each*len(keys)*i:]
		l := Label{IsSet: v[0] > 0, IsOwn: v[0] > 0, exposed: v[1], stops: v[2], forgets: v[3]}
		if c.IsReader() {
			parents := v[each:]
			l.IsSet, l.stops = l.IsSet || parents[0] > 0, l.stops+parents[2]
		}
		state[name] = l
	}
	return state, values[len(counters):], nil
}

func (c *Conversation) read(ctx context.Context, counters []string) ([]int64, error) {
	values, err := c.store.Read(ctx, counters)
	if err == nil && len(values) != len(counters) {
		err = errors.New("it gave the wrong number of values")
	}
	return values, unavailable(err)
}

func (c *Conversation) add(ctx context.Context, charges ...delegation.Charge) (over string, err error) {
	over, err = c.store.Add(ctx, charges)
	return over, unavailable(err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	rule := "the store of the conversation's labels cannot be reached: " + err.Error()
	return &capability.Denial{Code: capability.CodeUnavailable, Rule: rule, Err: err}
}

// Set stores a label, with the read that caused it, and reports false if it was there already.
func (c *Conversation) Set(ctx context.Context, name, cause string) (isNew bool, err error) {
	keep := c.untilEnd()
	if c.isNamed && !c.IsReader() {
		keep = 0 // a label that lapsed would be one that nobody cleared
	}
	if _, canList := c.store.(delegation.Lister); !canList {
		cause = "" // which could be neither found nor cleared
	}
	over, err := c.add(ctx, shelf.Put(labelOf(c.own, name), cause, keep)...)
	if err != nil || over == "" {
		return err == nil, err
	}
	values, err := c.read(ctx, []string{labelOf(c.own, name)})
	if err == nil && values[0] == 0 {
		err = unavailable(errors.New("the label was cleared as it was set; try again"))
	}
	return false, err
}

// Labels returns those that are set, by any of the conversation's rules, each with the read that caused it.
func (c *Conversation) Labels(ctx context.Context) (map[string]string, error) {
	labels := map[string]string{}
	lister, canList := c.store.(delegation.Lister)
	if !canList {
		state, _, err := c.Read(ctx, nil)
		for name, l := range state {
			if l.IsSet {
				labels[name] = ""
			}
		}
		return labels, err
	}
	for _, key := range c.keys() {
		texts, err := shelf.List(ctx, lister, labelOf(key, ""))
		if err != nil {
			return nil, unavailable(err)
		}
		for name, cause := range texts {
			labels[strings.TrimPrefix(name, labelOf(key, ""))] = cause
		}
	}
	return labels, nil
}

// Clear takes off a label that has that cause.
func (c *Conversation) Clear(ctx context.Context, name, cause string) error {
	charges := shelf.Put(labelOf(c.key, name), cause, time.Second)
	for i := range charges {
		charges[i].Amount = -1
	}
	_, err := c.add(ctx, append(charges, c.unlimited(forgetsOf(c.key, name), 1))...)
	return err
}

// Cause describes a read, briefly. A URL's query is left out, since it may be a credential.
func Cause(tool string, e capability.Effect) string {
	if tool != "" {
		return fmt.Sprintf("a call of %.128q", strings.TrimPrefix(tool, capability.Reserved))
	}
	if request, err := urlrule.Request("", e.Target); e.Kind == capability.EffectNet && err == nil {
		e.Target = request.String()
	}
	return fmt.Sprintf("%v %.256q", e.Kind, redact.Text(e.Target))
}
