package policy

import (
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/spelling"
)

// A Case is a call that a policy must allow, or must deny.
type Case struct {
	Call
	Allow bool `json:"allow"`
	Line  int  `json:"line"`
	// After, if set, is a label that the conversation has. A call that it would ask about counts as denied.
	After string `json:"after,omitempty"`
}

// ParseCases reads a file of cases, as strictly as [Parse] reads a policy:
//
//	allow:
//	  - fs.write: {path: src/main.go}
//	deny:
//	  - send_email: {to: press@example.com}
//	after:
//	  untrusted:
//	    deny:
//	      - fs.write: {path: src/main.go}
func ParseCases(filename string, data []byte) ([]Case, error) {
	r := &reader{filename: filename}
	root := r.document(data)
	cases := r.cases(root, "", "allow", "deny", "after")
	if len(cases) == 0 {
		r.fail(root, `there are no cases; list calls under "allow" and "deny"`)
	}
	if r.err != nil {
		return nil, r.err
	}
	return cases, nil
}

func (r *reader) cases(n *yaml.Node, label string, keys ...string) (cases []Case) {
	for key, value := range r.pairs(n, label) {
		switch err := spelling.Check("key", key.Value, keys); {
		case err != nil:
			r.fail(key, "%w", err)
		case isEmpty(value):
		case key.Value == "after":
			for name, under := range r.pairs(value, "after") {
				cases = append(cases, r.cases(under, r.text(name), "allow", "deny")...)
			}
		default:
			for _, element := range elements(value) {
				cases = append(cases, Case{r.call(element), key.Value == "allow", element.Line, label})
			}
		}
	}
	return cases
}

func (r *reader) call(n *yaml.Node) Call {
	isPair := n.Kind == yaml.MappingNode && len(n.Content) == 2
	if !isPair || n.Content[0].Kind != yaml.ScalarNode || n.Content[1].Kind != yaml.MappingNode {
		r.fail(n, `expected one name and its arguments, such as "- fs.read: {path: README.md}"`)
		return Call{}
	}
	call := Call{n.Content[0].Value, []byte(r.json(n.Content[1]))}
	_, isEffect, err := capability.ParseEffect(call.Name, call.Args)
	// A misspelt effect is a tool that nobody has, and would be denied for ever.
	if near, distance := spelling.Nearest(call.Name, effectNames[:3]); !isEffect && distance <= 2 {
		r.fail(n, "%.60q is not an effect; did you mean %q?", call.Name, near)
	} else if err != nil {
		r.fail(n, "%w", err)
	}
	return call
}

// A Failure is a case that got the wrong answer.
type Failure struct {
	Case
	// Denial is why a call that must be allowed was not.
	Denial error `json:"-"`
}

// Test puts each case to check, which is usually the Check method of a
// writlet.Host. An error from it that is not a denial is no answer, so it ends
// the test and never counts as a refusal. [Case.After] is passed in check's context.
func Test(
	ctx context.Context, cases []Case, check func(ctx context.Context, name string, args []byte) error,
) ([]Failure, error) {
	var failures []Failure
	for _, c := range cases {
		err := check(limit.Supposing(ctx, c.After), c.Name, c.Args)
		if err != nil && !errors.Is(err, capability.ErrDenied) {
			return nil, fmt.Errorf("the case on line %d: %w", c.Line, err)
		}
		if c.Allow != (err == nil) {
			failures = append(failures, Failure{c, err})
		}
	}
	return failures, nil
}
