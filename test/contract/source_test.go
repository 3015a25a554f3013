package contract_test

import (
	"errors"
	"go/ast"
	"go/constant"
	"go/types"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const module = "github.com/fabric-exporter/fabric_exporter/"

var loaded = sync.OnceValues(func() ([]*packages.Package, error) {
	root, err := product.Root()
	if err != nil {
		return nil, err
	}
	listed, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName}, "./...")
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, p := range listed {
		if !strings.HasPrefix(p.PkgPath, module+"test/") {
			paths = append(paths, p.PkgPath)
		}
	}
	all, err := packages.Load(&packages.Config{Dir: root, Mode: packages.LoadSyntax}, paths...)
	for _, p := range all {
		for _, e := range p.Errors {
			err = errors.Join(err, e)
		}
	}
	return all, err
})

// source returns the packages outside test/, with their syntax and types.
func source(t *testing.T) []*packages.Package {
	t.Helper()
	product.Path(t) // go test then sees a change to any source, and does not replay a cached result
	all, err := loaded()
	must(t, err)
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a place in the source.
type site[N ast.Node] struct {
	node     N
	pkg      string // its folder in the repository
	function string // the name of the one that it stands in, if any
	info     *types.Info
}

// every yields all nodes of one type.
func every[N ast.Node](all []*packages.Package) iter.Seq[site[N]] {
	return func(yield func(site[N]) bool) {
		for _, p := range all {
			for _, file := range p.Syntax {
				for _, declaration := range file.Decls {
					function := ""
					if f, ok := declaration.(*ast.FuncDecl); ok {
						function = f.Name.Name
					}
					for node := range ast.Preorder(declaration) {
						if n, ok := node.(N); ok && !yield(site[N]{n, strings.TrimPrefix(p.PkgPath, module), function, p.TypesInfo}) {
							return
						}
					}
				}
			}
		}
	}
}

// text returns the value of a constant string.
func (s site[N]) text(e ast.Expr) (string, bool) {
	if v := s.info.Types[e].Value; v != nil && v.Kind() == constant.String {
		return constant.StringVal(v), true
	}
	return "", false
}

// calls yields the calls of these functions and methods, each written as its package's name, a dot and its own.
func calls(all []*packages.Package, names ...string) iter.Seq[site[*ast.CallExpr]] {
	return func(yield func(site[*ast.CallExpr]) bool) {
		for call := range every[*ast.CallExpr](all) {
			f, ok := typeutil.Callee(call.info, call.node).(*types.Func)
			if ok && f.Pkg() != nil && slices.Contains(names, f.Pkg().Name()+"."+f.Name()) && !yield(call) {
				return
			}
		}
	}
}
