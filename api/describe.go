package main

import (
	"cmp"
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// A feature is one thing that a program can rely on.
type feature struct {
	line   string
	owner  string   // the top-level name, as "capability/policy.Policy"
	member string   // its field or method, unless whoever has the owner relies on that too
	uses   []string // the owners that the line names
}

// wiring begins the names of types that a Host passes between packages, and that no program can
// make. The members that carry them are called Undo, as is the documented method, and are no promise.
const wiring = "internal/undo."

// A describer lists the features of one package.
type describer struct {
	pkg      *types.Package
	features []feature
	// hidden holds the types that no program can name, but whose values it is given.
	hidden []*types.Named
	// shownAs holds the types of internal packages that this one exports by an alias.
	// To a program, each is as if it were declared here.
	shownAs map[*types.TypeName]*types.TypeName
	// owner and uses are those of the feature being spelt.
	owner string
	uses  []string
}

func describe(pkg *types.Package) []feature {
	d := &describer{pkg: pkg, owner: shortPath(pkg), shownAs: map[*types.TypeName]*types.TypeName{}}
	for _, name := range pkg.Scope().Names() {
		if obj, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && obj.Exported() {
			if t := internalType(obj); t != nil {
				d.shownAs[t.Obj()] = obj
			}
		}
	}
	d.add("package %s", pkg.Name())
	for _, name := range pkg.Scope().Names() {
		if obj := pkg.Scope().Lookup(name); obj.Exported() {
			d.object(obj)
		}
	}
	for i := 0; i < len(d.hidden); i++ { // describing one may find another
		d.named(d.hidden[i])
	}
	return d.features
}

// internalType returns the type of an internal package for which obj is an alias, or nil.
func internalType(obj *types.TypeName) *types.Named {
	t, ok := types.Unalias(obj.Type()).(*types.Named)
	if !ok || !obj.IsAlias() || !isOurs(t.Obj().Pkg()) || isPublic(t.Obj().Pkg().Path()) {
		return nil
	}
	return t
}

// shown returns the name by which a program knows t.
func (d *describer) shown(t *types.Named) *types.TypeName { return cmp.Or(d.shownAs[t.Obj()], t.Obj()) }

func (d *describer) add(format string, args ...any) { d.addMember("", format, args...) }

func (d *describer) addMember(member, format string, args ...any) {
	line := shortPath(d.pkg) + ": " + fmt.Sprintf(format, args...)
	if !strings.Contains(line, wiring) {
		d.features = append(d.features, feature{line, d.owner, member, d.uses})
	}
	d.uses = nil
}

func qualified(obj types.Object) string { return shortPath(obj.Pkg()) + "." + obj.Name() }

func isOurs(pkg *types.Package) bool {
	return pkg != nil && strings.HasPrefix(pkg.Path()+"/", module+"/")
}

func shortPath(pkg *types.Package) string {
	if pkg.Path() == module {
		return pkg.Name()
	}
	return strings.TrimPrefix(pkg.Path(), module+"/")
}

func (d *describer) object(obj types.Object) {
	d.owner = qualified(obj)
	switch obj := obj.(type) {
	case *types.Const:
		d.add("%s const %s = %s", obj.Name(), d.spell(obj.Type()), obj.Val().ExactString())
	case *types.Var:
		d.add("%s var %s", obj.Name(), d.spell(obj.Type()))
	case *types.Func:
		d.add("%s %s", obj.Name(), d.spell(obj.Type()))
	case *types.TypeName:
		if t := internalType(obj); t != nil {
			d.named(t)
		} else if alias, ok := obj.Type().(*types.Alias); ok {
			d.add("%s type%s = %s", obj.Name(), d.typeParams(alias.TypeParams()), d.spell(alias.Rhs()))
		} else {
			d.named(obj.Type().(*types.Named))
		}
	}
}

func (d *describer) named(t *types.Named) {
	d.owner = qualified(d.shown(t))
	name := d.name(d.shown(t))
	head := name + " type" + d.typeParams(t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Struct:
		d.add("%s struct", head)
		d.fields(name, u)
		if types.Comparable(t) {
			d.add("%s comparable", head)
		}
	case *types.Interface:
		d.add("%s %s", head, d.requirements(u))
		for m := range u.Methods() {
			if m.Exported() {
				d.add("%s.%s method %s", name, m.Name(), d.spell(m.Type()))
			}
		}
	default:
		d.add("%s %s", head, d.spell(u))
	}
	d.methods(name, t)
}

// requirements names all of an interface's methods on one line, so that one more
// changes that line, unless no other package can implement it.
func (d *describer) requirements(t *types.Interface) string {
	if !t.IsMethodSet() {
		return d.spell(t)
	}
	var names []string
	for m := range t.Methods() {
		if names = append(names, m.Name()); !m.Exported() {
			return "interface, sealed"
		}
	}
	return "interface{" + strings.Join(slices.Sorted(slices.Values(names)), ", ") + "}"
}

func (d *describer) fields(name string, t *types.Struct) {
	for i, f := range slices.Collect(t.Fields()) {
		switch inner, isStruct := pointee(f.Type()).Underlying().(*types.Struct); {
		case f.Exported() && f.Embedded():
			d.add("%s.%s embedded %s%s", name, f.Name(), d.spell(f.Type()), tagOf(t, i))
		case f.Exported():
			d.addMember(f.Name(), "%s.%s field %s%s", name, f.Name(), d.spell(f.Type()), tagOf(t, i))
		case f.Embedded() && isStruct && inner != t:
			d.fields(name, inner)
		}
	}
}

func pointee(t types.Type) types.Type {
	if p, ok := t.(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

func tagOf(t *types.Struct, i int) string {
	if t.Tag(i) == "" {
		return ""
	}
	return " `" + t.Tag(i) + "`"
}

// methods leaves out those of an exported field from another module, whose own
// releases may add to them.
func (d *describer) methods(name string, t *types.Named) {
	byValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		obj, kind := m.Obj(), "method"
		if byValue.Lookup(obj.Pkg(), obj.Name()) == nil {
			kind = "pointer method"
		}
		if obj.Exported() && (isOurs(obj.Pkg()) || !t.Underlying().(*types.Struct).Field(m.Index()[0]).Exported()) {
			d.addMember(obj.Name(), "%s.%s %s %s", name, obj.Name(), kind, d.spell(obj.Type()))
		}
	}
}
