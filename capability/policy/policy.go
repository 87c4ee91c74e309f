package policy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/resolve"
)

// maxSize bounds a policy, both as written and with its aliases expanded.
const maxSize = 1 << 20

// A Policy is a request, and where in a file each part of it was written. It
// is immutable. The zero Policy grants nothing.
type Policy struct {
	request   capability.Request
	filename  string
	path      string // absolute, if Load read it
	marks     []mark
	waivers   []waiver
	isDefault bool
}

// An item is a key or a list's element. Its section is the dotted path of keys
// above it, such as "files.read".
type item struct{ section, name string }

// A mark is where an item was written.
type mark struct {
	item
	line, column int
}

// An Error is a fault at one place in a policy file.
type Error struct {
	File string
	// Line and Column count from 1. Columns count characters.
	Line, Column int
	Err          error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: line %d, column %d: %v", e.File, e.Line, e.Column, e.Err)
}

// Unwrap returns the fault, without its place.
func (e *Error) Unwrap() error { return e.Err }

// Default returns the policy for those who name none: write the workspace, run
// any program with the toolchains found, and no network. It does not resolve in
// a workspace that holds the home folder.
func Default() *Policy {
	return &Policy{request: capability.Request{Write: []string{"."}, AnyProgram: true}, isDefault: true}
}

// Load reads a policy file. The scopes that it resolves to cannot change it.
func Load(path string) (*Policy, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	p, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	if p.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return p, nil
}

// Parse reads a policy in YAML or JSON. It looks at nothing but data; filename
// is for its errors, each of which is an [*Error].
func Parse(filename string, data []byte) (*Policy, error) {
	r := &reader{filename: filename}
	request := r.policy(r.document(data), "", topKeys)
	if r.err != nil {
		return nil, r.err
	}
	p := &Policy{request: request, filename: filename, marks: r.marks, waivers: waiversIn(r.lines)}
	if err := resolve.Validate(request); err != nil {
		return nil, p.locate(err)
	}
	return p, nil
}

// Request returns a copy of what the policy asks for, as it was written.
func (p *Policy) Request() capability.Request {
	return cloneRequest(p.request)
}

func cloneRequest(req capability.Request) capability.Request {
	for _, list := range resolve.Lists(&req) {
		*list = slices.Clone(*list)
	}
	req.Secrets = maps.Clone(req.Secrets)
	req.Tools = maps.Clone(req.Tools)
	for name, rules := range req.Secrets {
		req.Secrets[name] = slices.Clone(rules)
	}
	for name, args := range req.Tools {
		req.Tools[name] = maps.Clone(args)
	}
	req.Flow, req.Vouch = slices.Clone(req.Flow), slices.Clone(req.Vouch)
	for i := range req.Flow {
		from := &req.Flow[i].From
		from.Files, from.Tools, from.Net = slices.Clone(from.Files), slices.Clone(from.Tools), slices.Clone(from.Net)
		req.Flow[i].Then = cloneRequest(req.Flow[i].Then)
	}
	req.Limits = req.Limits.Intersect(capability.Limits{}) // a deep copy
	return req
}

// With returns the policy with more requests, as [capability.Merge] joins them.
func (p *Policy) With(requests ...capability.Request) (*Policy, error) {
	merged, err := capability.Merge(append([]capability.Request{p.request}, requests...)...)
	if err != nil {
		return nil, err
	}
	with := *p
	with.request = merged
	return &with, p.locate(resolve.Validate(merged))
}

// Resolve is [Resolve] for the policy's request, with errors that cite the file.
func (p *Policy) Resolve(workspace string) (capability.Scope, error) {
	r, err := p.resolver(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	scope, err := r.Issue(p.request)
	return scope, p.locate(err)
}

// Narrow is [Narrow] for the policy's request, with errors that cite the file.
func (p *Policy) Narrow(parent capability.Scope, workspace string) (capability.Scope, error) {
	r, err := p.resolver(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	scope, err := r.Narrow(parent, p.request)
	if !errors.Is(err, capability.ErrDenied) {
		return scope, p.locate(err)
	}
	// The excess is named as a token has it. To find its line, ask for each item.
	for _, m := range p.marks {
		if req, ok := p.alone(m.item); ok {
			if _, err := r.Narrow(parent, req); errors.Is(err, capability.ErrDenied) {
				return capability.Scope{}, &Error{p.filename, m.line, m.column, err}
			}
		}
	}
	return capability.Scope{}, err
}

// alone returns a request for one item, if the item asks for anything.
func (p *Policy) alone(i item) (req capability.Request, ok bool) {
	tool := i.name
	switch i.section {
	case "files.read", "files.write", "files.edit", "exec.programs", "exec.env", "exec.sockets", "exec.publish",
		"net.allow":
		*resolve.Lists(&req)[i.section] = []string{i.name}
		return req, true
	case "exec.toolchains":
		return capability.Request{Exec: true, Toolchains: []string{i.name}}, resolve.Runs(p.request)
	case "exec":
		return capability.Request{AnyProgram: true}, i.name == "programs" && p.request.AnyProgram
	case "secrets":
		return capability.Request{Secrets: map[string][]string{i.name: p.request.Secrets[i.name]}}, true
	case "builtins":
		tool = capability.Reserved + i.name
		fallthrough
	case "tools":
		args, ok := p.request.Tools[tool]
		return capability.Tool(tool, args), ok
	}
	return req, false
}

func (p *Policy) resolver(workspace string) (*resolve.Resolver, error) {
	r, err := resolve.New(workspace)
	if err != nil {
		return nil, err
	}
	if p.isDefault && r.HoldsHome() {
		return nil, fmt.Errorf("the default policy would let everything in %s be changed; "+
			"work in a project's folder, or name a policy", r.Workspace)
	}
	r.PolicyFile = p.path
	return r, nil
}

// locate adds the position of the item at fault, if there is one.
func (p *Policy) locate(err error) error {
	if fault, ok := errors.AsType[*resolve.Error](err); ok {
		at := item{fault.Section, fault.Item}
		if i := slices.IndexFunc(p.marks, func(m mark) bool { return m.item == at }); i >= 0 {
			return &Error{p.filename, p.marks[i].line, p.marks[i].column, err}
		}
	}
	return err
}
