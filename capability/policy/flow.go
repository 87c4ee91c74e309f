package policy

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
)

func (r *reader) flow(n *yaml.Node) (labels []capability.Label) {
	for name, value := range r.pairs(n, "flow") {
		section := "flow." + name.Value
		label, given := capability.Label{Name: name.Value}, map[string]bool{}
		for key, part := range r.fields(value, section, labelKeys) {
			given[key] = true
			switch key {
			case "from":
				label.From = r.source(part, section+".from", fromKeys)
			case "then":
				label.Then = r.then(part, section+".then")
			case "else":
				if label.Deny = part.Value == "deny"; !label.Deny && part.Value != "ask" {
					r.fail(part, "expected ask or deny, not %s", describe(part))
				}
			}
		}
		if !given["from"] || !given["then"] {
			r.fail(name, `the label %.60q needs "from" and "then"; for nothing but reading files, write "then: {}"%s`,
				name.Value, misplaced(name.Value))
		}
		labels = append(labels, label)
	}
	return labels
}

// then keeps the marks of what it reads apart from those of the policy's own grants.
func (r *reader) then(n *yaml.Node, section string) capability.Request {
	first := len(r.marks)
	then := r.policy(n, section, thenKeys)
	for i, m := range r.marks[first:] {
		if !strings.HasPrefix(m.section, section) {
			r.marks[first+i].section = section + "." + m.section
		}
	}
	return then
}

func (r *reader) source(n *yaml.Node, section string, keys keySet) (s capability.Source) {
	for key, value := range r.fields(n, section, keys) {
		texts := func() []string {
			if isAny(value) {
				return nil
			}
			return r.texts(value, section+"."+key)
		}
		switch key {
		case "except":
			if len(n.Content) > 2 {
				r.fail(value, `"except" stands alone: it means every read but those beneath it`)
			}
			s = r.source(value, section+".except", keySet{`under "except"`, fromKeys.names[:3]})
			s.Except = true
		case "files":
			if s.Files = texts(); isAny(value) {
				s.Files = []string{"/"}
			}
		case "tools":
			s.Tools, s.AnyTool = texts(), isAny(value)
		case "net":
			s.Net, s.AnyNet = texts(), isAny(value)
		}
	}
	return s
}

func (r *reader) vouchers(n *yaml.Node) (vouchers []capability.Voucher) {
	for kind, value := range r.pairs(n, "vouch") {
		for _, element := range elements(value) {
			v := capability.Voucher{Kind: kind.Value}
			for key, part := range r.fields(element, "vouch."+kind.Value, voucherKeys) {
				if key == "tool" {
					v.Tool = r.text(part)
				} else {
					v.Path = r.expression(part, "path")
				}
			}
			if v.Tool == "" || v.Path == "" {
				r.fail(element, `the kind %.60q needs a "tool", and a "path" in its result`, kind.Value)
			}
			if _, err := (capability.Scope{}).WithFlow(nil, []capability.Voucher{v}); err != nil {
				r.fail(element, "%w", err)
			}
			vouchers = append(vouchers, v)
		}
	}
	return vouchers
}
