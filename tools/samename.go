package tools

import (
	"fmt"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/limit"
)

// checkSameName refuses a built-in whose name the token restricts as that of another
// tool. A token cannot tell which was meant, as a proxied server may have a write_file
// of its own. But a model sees one tool by each name, so where the built-in is called,
// the restriction was most likely meant for it.
//
// Every link counts: a child that is given only the built-in must not shed the rule.
func checkSameName(grant *delegation.Grant, name string) error {
	for _, link := range grant.Links() {
		if limit.Restricts(link.Limits, link.Scope, name) {
			rule := fmt.Sprintf("the token restricts another tool called %q, which would leave this one free; %s",
				name, builtin.HowToLimit(name))
			return &capability.Denial{Name: name, Rule: rule, Link: link.ID}
		}
	}
	return nil
}
