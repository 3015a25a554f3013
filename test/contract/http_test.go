package contract_test

import (
	"go/ast"
	"go/types"
	"regexp"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const peerPrefix = "/peer/v1/"

type peerRoute struct {
	pattern        string
	request, reply types.Type
}

func peerRoutes(t *testing.T) (routes []peerRoute) {
	t.Helper()
	for call := range calls(source(t), "control.Handle") {
		args := call.node.Args
		method, knownMethod := call.text(args[1])
		path, knownPath := call.text(args[2])
		if !knownMethod || !knownPath {
			t.Fatalf("%s serves a route that is no constant", call.pkg)
		}
		handler := call.info.TypeOf(args[3]).(*types.Signature)
		routes = append(routes, peerRoute{method + " " + peerPrefix + path, handler.Params().At(2).Type(), handler.Results().At(0).Type()})
	}
	return routes
}

func TestContractOfRoutes(t *testing.T) {
	var lines []string
	pattern := regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE) /\S*$`)
	for literal := range every[*ast.BasicLit](source(t)) {
		if text, _ := literal.text(literal.node); pattern.MatchString(text) {
			lines = append(lines, strings.TrimSuffix(text, "{$}"))
		}
	}
	for _, route := range peerRoutes(t) {
		lines = append(lines, route.pattern)
	}
	contract.Check(t, contract.Route, lines)
}

// unknownName is what the tests send to be told the valid names.
const unknownName = "0-0-0-0"

var choice = regexp.MustCompile(`unknown (?:key|parameter) "` + unknownName + `".*?choose from (\w+(?:, \w+)*)`)

// choices returns the names that an error offers in place of unknownName.
func choices(message string) []string {
	if found := choice.FindStringSubmatch(message); found != nil {
		return strings.Split(found[1], ", ")
	}
	return nil
}

func TestContractOfParameters(t *testing.T) {
	_, refusal, err := rig.Fetch(serve(t, t.TempDir()).URL("/probe?" + unknownName + "=1"))
	must(t, err)
	var lines []string
	for _, name := range choices(refusal) {
		lines = append(lines, "/probe "+name)
	}
	if lines == nil {
		t.Fatalf("/probe does not list its parameters: %s", refusal)
	}
	// Any other route reads its own from the query, in a file of its name.
	all := source(t)
	for index := range every[*ast.IndexExpr](all) {
		if name, ok := index.text(index.node.Index); ok && index.pkg == "internal/web" && index.info.TypeOf(index.node.X).String() == "net/url.Values" {
			route := regexp.MustCompile(`(/\w+)\.go$`).FindStringSubmatch(all[0].Fset.Position(index.node.Pos()).Filename)[1]
			lines = append(lines, route+" "+name)
		}
	}
	contract.Check(t, contract.Parameter, lines)
}

func TestContractOfTests(t *testing.T) {
	var lines []string
	for _, test := range spec.Tests() {
		lines = append(lines, string(test)+" by default over "+string(test.Transports()[0]))
		for _, transport := range test.Transports() {
			lines = append(lines, string(test)+" over "+string(transport))
		}
	}
	contract.Check(t, contract.Test, lines)
}

func TestContractOfReasons(t *testing.T) {
	var lines []string
	for _, reason := range spec.Reasons() {
		if reason.FabricFault() {
			lines = append(lines, string(reason)+" blames the fabric")
		} else {
			lines = append(lines, string(reason)+" does not blame the fabric")
		}
	}
	contract.Check(t, contract.Reason, lines)
}
