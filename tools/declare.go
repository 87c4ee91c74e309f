package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/internal/spec"
)

// PathArg declares that an argument is a path, or an array of paths, on which
// the tool has these effects. Calls must give it, and the token must allow the
// effects. The function gets each path resolved: absolute, with no symlinks, except
// that a tool which deletes gets a symlink itself and not its target.
//
// Only that path is checked, not what lies beneath a folder, and a symlink swapped
// in before the function opens it is not caught. For those, use package fstool
// in the function.
func PathArg(arg string, kinds ...capability.Kind) Option {
	return func(t *spec.Tool) {
		t.Declared = append(t.Declared, spec.Declaration{Arg: arg, Kinds: slices.Clone(kinds)})
	}
}

// URLArg declares that an argument is a URL, or an array of URLs, that the tool
// requests with this method; "" stands for any. Calls must give it, and the
// token must allow the requests.
//
// Redirects, and what the name resolves to, are not checked. For those, use
// package nettool in the function.
func URLArg(arg, method string) Option {
	return func(t *spec.Tool) {
		kinds := []capability.Kind{capability.EffectNet}
		t.Declared = append(t.Declared, spec.Declaration{Arg: arg, IsURL: true, Kinds: kinds, Method: method})
	}
}

func checkDeclarations(t *spec.Tool) error {
	notOnFiles := func(k capability.Kind) bool {
		return k != capability.EffectRead && k != capability.EffectWrite && k != capability.EffectDelete
	}
	for _, d := range t.Declared {
		if hasName(t.Sensitive, d.Arg) {
			return fmt.Errorf(
				"argument %q cannot be sensitive: it names an effect, and effects are logged in clear", d.Arg)
		}
		if !d.IsURL && (len(d.Kinds) == 0 || slices.ContainsFunc(d.Kinds, notOnFiles)) {
			return fmt.Errorf("path argument %q needs one or more file effects", d.Arg)
		}
	}
	return nil
}

// resolve returns the effects that a call's arguments declare, and the arguments for
// the function, which name the very objects that those effects do.
func (t *Tool) resolve(ctx context.Context, call capability.Call, args []byte) ([]Effect, []byte, error) {
	members := call.Args()
	// Go's decoder ignores case, so it might read another argument than the one checked.
	seen := make(map[string]string, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if other, ok := seen[pathglob.FoldCase(name)]; ok {
			return nil, nil, fmt.Errorf("%.64q and %.64q differ only in case", other, name)
		}
		seen[pathglob.FoldCase(name)] = name
	}
	if len(t.spec.Declared) == 0 {
		return nil, slices.Clone(args), nil
	}
	var declared Action
	for _, d := range t.spec.Declared {
		value, err := resolveArg(d, t.guard.WorkspaceOf(ctx), strictjson.Value(members[d.Arg]), &declared)
		if err != nil {
			return nil, nil, fmt.Errorf("%q: %w", d.Arg, err)
		}
		members[d.Arg] = []byte(value)
	}
	resolved, err := json.Marshal(members, json.Deterministic(true))
	return declared.Effects, resolved, err
}

// resolveArg adds to action the effects that value declares, and returns it resolved.
func resolveArg(
	d spec.Declaration, workspace string, value strictjson.Value, action *Action,
) (strictjson.Value, error) {
	targets, isArray := strictjson.Strings(value)
	if !isArray {
		one, _ := strictjson.String(value)
		targets = []string{one}
	}
	if len(targets) == 0 || slices.Contains(targets, "") {
		return nil, errors.New("it must be a string that is not empty, or an array of them")
	}
	for i, target := range targets {
		var err error
		if d.IsURL {
			action.add(capability.Effect{Target: target, Method: strings.ToUpper(d.Method)}, d.Kinds)
		} else if targets[i], err = resolvePath(workspace, target, d.Kinds, action); err != nil {
			return nil, err
		}
	}
	if isArray {
		return json.Marshal(targets)
	}
	return json.Marshal(targets[0])
}

// resolvePath returns the path for the function. One that deletes gets a symlink itself,
// and not its target, but might still read or write through it.
func resolvePath(workspace, name string, kinds []capability.Kind, action *Action) (string, error) {
	on := func(at disk.Place) capability.Effect {
		return capability.Effect{Target: disk.ToToken(at.Path), Dir: at.IsDir()}
	}
	target, err := disk.Resolve(disk.From(workspace, name))
	if err != nil {
		return "", err
	}
	entry, err := disk.ResolveEntry(disk.From(workspace, name))
	if err != nil || entry.Path == target.Path || !slices.Contains(kinds, capability.EffectDelete) {
		action.add(on(target), kinds)
		return target.Path, err
	}
	action.add(on(entry), kinds)
	isDelete := func(k capability.Kind) bool { return k == capability.EffectDelete }
	action.add(on(target), slices.DeleteFunc(slices.Clone(kinds), isDelete))
	return entry.Path, nil
}

func (a *Action) add(e capability.Effect, kinds []capability.Kind) {
	for _, e.Kind = range kinds {
		a.Effects = append(a.Effects, Effect{Effect: e})
	}
}
