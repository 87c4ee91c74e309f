package capability

import (
	"errors"
	"maps"
)

// A Condition has calls of a tool wait for an approval, unless their arguments pass.
type Condition struct {
	// Tool is named as in [Limits].
	Tool string
	// Unless constrains the arguments that it names, and no others. One that a call
	// leaves out does not pass, unless it is optional.
	Unless Args
}

// AskUnless makes each call of a tool wait for an approval, unless its arguments pass.
func AskUnless(tool string, unless Args) Request {
	return Request{Limits: Limits{AskUnless: []Condition{{tool, unless}}}}
}

// scope allows the calls that need no approval.
func (c Condition) scope() (Scope, error) {
	open := AnyArgs()
	maps.Copy(open, c.Unless)
	if len(open) == 1 {
		return Scope{}, errors.New("unless must name an argument")
	}
	return NewScope(map[string]Args{c.Tool: open})
}

// Asks reports whether a call, under a token for that identity, needs an approval.
func (c Condition) Asks(call Call, id Identity) bool {
	if call.name != c.Tool {
		return false
	}
	s, err := c.scope()
	if err == nil {
		s, err = s.Bind(id)
	}
	return err != nil || !s.entries[c.Tool].allows(call.args)
}

// MarshalJSON returns the form of a scope that has the one tool.
func (c Condition) MarshalJSON() ([]byte, error) {
	s, err := c.scope()
	if err != nil {
		return nil, err
	}
	return s.MarshalJSON()
}

// UnmarshalJSON reads what MarshalJSON returns.
func (c *Condition) UnmarshalJSON(data []byte) error {
	s, err := ParseScope(data)
	if err != nil {
		return err
	}
	if len(s.entries) != 1 || !s.entries[s.Names()[0]].open {
		return errors.New("a condition has one tool, with open arguments")
	}
	c.Tool = s.Names()[0]
	c.Unless, _ = s.Args(c.Tool)
	delete(c.Unless, others)
	return nil
}
