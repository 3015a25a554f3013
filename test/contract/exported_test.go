package contract_test

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
)

func TestContractOfGoNames(t *testing.T) {
	var lines []string
	for _, p := range source(t) {
		folder := strings.TrimPrefix(p.PkgPath, module)
		if p.Name == "main" || slices.Contains(strings.Split(folder, "/"), "internal") {
			continue
		}
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				for _, line := range (speller{p.Types}).object(object) {
					lines = append(lines, folder+"."+name+line)
				}
			}
		}
	}
	contract.Check(t, contract.Go, lines)
}

// speller writes types as a package's users see them.
type speller struct{ pkg *types.Package }

// object returns what follows an exported name on each of its lines.
func (s speller) object(object types.Object) []string {
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", s.spell(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{" var " + s.spell(o.Type())}
	case *types.Func:
		return []string{" " + s.spell(o.Type())}
	}
	t, head := types.Unalias(object.Type()), " type"
	if named, ok := t.(*types.Named); ok {
		head += s.parameters(named.TypeParams())
	}
	var lines []string
	switch u := t.Underlying().(type) {
	case *types.Interface:
		// One line, because a further method breaks those who implement it.
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name()+strings.TrimPrefix(s.spell(m.Type()), "func"))
		}
		return []string{head + " interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		head, lines = head+" struct", s.fields(u)
	default:
		head += " " + s.spell(u)
	}
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := "method"
		if types.NewMethodSet(t).Lookup(nil, m.Obj().Name()) == nil {
			receiver = "pointer method"
		}
		if m.Obj().Exported() {
			lines = append(lines, fmt.Sprintf(".%s %s %s", m.Obj().Name(), receiver, s.spell(m.Obj().Type())))
		}
	}
	return append(lines, head)
}

func (s speller) fields(t *types.Struct) (lines []string) {
	for f := range t.Fields() {
		inner, isStruct := f.Type().Underlying().(*types.Struct)
		switch {
		case f.Exported() && f.Embedded():
			lines = append(lines, "."+f.Name()+" embedded "+s.spell(f.Type()))
		case f.Exported():
			lines = append(lines, "."+f.Name()+" field "+s.spell(f.Type()))
		case f.Embedded() && isStruct:
			lines = append(lines, s.fields(inner)...)
		}
	}
	return lines
}

// spell leaves out the names of parameters, which may change.
func (s speller) spell(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(p *types.Package) string {
			if p == s.pkg {
				return ""
			}
			return p.Name()
		})
	}
	list := func(tuple *types.Tuple) (spelt []string) {
		for v := range tuple.Variables() {
			spelt = append(spelt, s.spell(v.Type()))
		}
		return spelt
	}
	in, out := list(signature.Params()), strings.Join(list(signature.Results()), ", ")
	if last := len(in) - 1; signature.Variadic() {
		in[last] = "..." + strings.TrimPrefix(in[last], "[]")
	}
	if signature.Results().Len() > 1 {
		out = "(" + out + ")"
	}
	return strings.TrimSpace("func" + s.parameters(signature.TypeParams()) + "(" + strings.Join(in, ", ") + ") " + out)
}

func (s speller) parameters(list *types.TypeParamList) string {
	var spelt []string
	for p := range list.TypeParams() {
		spelt = append(spelt, p.Obj().Name()+" "+s.spell(p.Constraint()))
	}
	if spelt == nil {
		return ""
	}
	return "[" + strings.Join(spelt, ", ") + "]"
}
