package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// A label is when a conversation got one, and by which call.
type label struct {
	at   time.Time
	call idKey
}

// labelKeys returns where a chain's label is kept: its conversation's, and then any reader's.
func (p *replayer) labelKeys(c *chain, name string) []string {
	root := c.links[0]
	keys := []string{limit.Labelled(root.ID, root.Issuer, root.Identity) + name}
	for _, l := range c.links {
		if _, isReader := p.readers.Get(keyOf(l.ID)); isReader {
			return append(keys, l.ID+name)
		}
	}
	return keys
}

func (p *replayer) setLabel(c *chain, name string, l label) {
	keys := p.labelKeys(c, name)
	if _, isSet := p.labels.Get(keys[len(keys)-1]); !isSet {
		p.labels.Put(keys[len(keys)-1], l, 1)
	}
}

// noteLabel takes the log's word for what a command or a search read, and for what the host cleared.
func (p *replayer) noteLabel(r *provenance.Record) {
	c := p.trusted(r.Token)
	name, _ := strictjson.StringMember(r.Args, "label")
	switch {
	case c.err != nil:
	case r.Tool == flow.NoteSet:
		p.setLabel(c, name, label{r.Time, keyOf(r.Cause)})
	default:
		p.labels.Remove(p.labelKeys(c, name)[0])
	}
}

// callOf takes every value as vouched for: the log does not have tools' results.
func callOf(v *verdict, r *provenance.Record) (capability.Call, error) {
	call, err := capability.ParseCall(r.Tool, exactArgs(r))
	return call.Given(func(capability.Value) bool {
		v.lacks(gapVouched)
		return true
	}), err
}

// checkLabels judges a call by the labels of earlier ones, and adds those that it brings.
func (p *replayer) checkLabels(v *verdict, c *chain, r *provenance.Record, isApproved bool) {
	var rules []capability.FlowRule
	for _, l := range c.links {
		own, _ := l.Scope.Flow()
		rules = append(rules, own...)
	}
	if rules == nil || r.Reason == flow.Carries {
		return
	}
	var call capability.Call
	if tool, _ := isTool(c, r); tool {
		call, _ = callOf(v, r) // checkTool has failed one that is malformed
	}
	var effects []capability.Effect
	for _, logged := range r.Effects {
		e := effectOf(logged)
		if e.Kind == capability.EffectSecret {
			e.Host = intact(destination(logged, r.Effects))
		}
		effects = append(effects, e)
	}
	for _, rule := range rules {
		for _, key := range p.labelKeys(c, rule.Name) {
			l, isSet := p.labels.Get(key)
			isOwn := l.call == keyOf(r.ID) || r.Reason == flow.Spared && l.call == keyOf(r.Cause)
			if isSet && !isOwn && (rule.Deny || !isApproved) {
				checkThen(v, rule, call, effects, r, r.Time.Sub(l.at))
			}
		}
	}
	for _, rule := range rules {
		if rule.From.HasTool(call.Name()) || slices.ContainsFunc(effects, rule.From.HasEffect) {
			p.setLabel(c, rule.Name, label{r.Time, keyOf(r.ID)})
		}
	}
}

func checkThen(
	v *verdict, rule capability.FlowRule, call capability.Call, effects []capability.Effect,
	r *provenance.Record, sinceLabel time.Duration,
) {
	err := rule.Check(capability.Call{}, effects...)
	if err == nil && rule.Judges(call.Name()) {
		var visible capability.Scope
		if visible, err = visibleScope(rule.Then, r); err == nil {
			err = visible.Check(call)
		}
	}
	switch {
	case err == nil:
	case sinceLabel <= grace:
		v.lacks(gapLabel)
	default:
		v.fail(fmt.Errorf("its conversation had the label %q, under which %s", rule.Name, reason(err)))
	}
}
