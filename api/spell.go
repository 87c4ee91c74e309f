package main

import (
	"fmt"
	"go/types"
	"iter"
	"slices"
	"strings"
)

// spell writes a type without the names of parameters, which may change. It does
// not use go/types' own spelling, which may change with Go.
func (d *describer) spell(t types.Type) string {
	switch t := t.(type) {
	case *types.Basic:
		return t.Name()
	case *types.TypeParam:
		return t.Obj().Name()
	case *types.Alias:
		if !t.Obj().Exported() && isOurs(t.Obj().Pkg()) || t.Obj().Pkg() != nil && !isPublic(t.Obj().Pkg().Path()) {
			return d.spell(t.Rhs())
		}
		return d.name(t.Obj()) + enclosed("[", each(t.TypeArgs().Types(), d.spell), "]")
	case *types.Named:
		obj := d.shown(t)
		isHidden := isOurs(obj.Pkg()) && (!obj.Exported() || !isPublic(obj.Pkg().Path()))
		if isHidden && !slices.Contains(d.hidden, t.Origin()) {
			d.hidden = append(d.hidden, t.Origin())
		}
		return d.name(obj) + enclosed("[", each(t.TypeArgs().Types(), d.spell), "]")
	case *types.Pointer:
		return "*" + d.spell(t.Elem())
	case *types.Slice:
		return "[]" + d.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(t.Elem()))
	case *types.Map:
		return "map[" + d.spell(t.Key()) + "]" + d.spell(t.Elem())
	case *types.Chan:
		keyword := map[types.ChanDir]string{
			types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan ",
		}
		return keyword[t.Dir()] + d.spell(t.Elem())
	case *types.Signature:
		return d.signature(t)
	case *types.Struct:
		fields := each(t.Fields(), func(f *types.Var) string { return f.Name() + " " + d.spell(f.Type()) })
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Interface:
		methods := each(t.ExplicitMethods(), func(m *types.Func) string { return m.Name() + " " + d.spell(m.Type()) })
		return "interface{" + strings.Join(append(each(t.EmbeddedTypes(), d.spell), methods...), "; ") + "}"
	case *types.Union:
		return strings.Join(each(t.Terms(), d.term), " | ")
	}
	panic(fmt.Sprintf("a new kind of type: %T", t))
}

func (d *describer) term(t *types.Term) string {
	if t.Tilde() {
		return "~" + d.spell(t.Type())
	}
	return d.spell(t.Type())
}

func (d *describer) name(obj *types.TypeName) string {
	if obj.Pkg() == nil {
		return obj.Name()
	}
	d.uses = append(d.uses, qualified(obj))
	if obj.Pkg() == d.pkg {
		return obj.Name()
	}
	return qualified(obj)
}

func (d *describer) signature(t *types.Signature) string {
	typeOf := func(v *types.Var) string { return d.spell(v.Type()) }
	known := len(d.hidden)
	params := each(t.Params().Variables(), typeOf)
	d.hidden = d.hidden[:known] // a parameter gives the caller no value
	if last := len(params) - 1; t.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "func" + d.typeParams(t.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	results := each(t.Results().Variables(), typeOf)
	if len(results) == 1 {
		return text + " " + results[0]
	}
	return text + enclosed(" (", results, ")")
}

func (d *describer) typeParams(list *types.TypeParamList) string {
	param := func(p *types.TypeParam) string { return d.spell(p) + " " + d.spell(p.Constraint()) }
	return enclosed("[", each(list.TypeParams(), param), "]")
}

func each[T any](items iter.Seq[T], spell func(T) string) (texts []string) {
	for item := range items {
		texts = append(texts, spell(item))
	}
	return texts
}

// enclosed returns nothing for an empty list.
func enclosed(open string, list []string, end string) string {
	if len(list) == 0 {
		return ""
	}
	return open + strings.Join(list, ", ") + end
}
