package contract_test

import (
	"cmp"
	"go/ast"
	"go/types"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// documents names, by package or function, the JSON that it writes. That of any other goes by its folder.
var documents = map[string]string{
	"probe/spec":                "probe",
	"internal/cli":              "probe",
	"internal/doctor":           "doctor",
	"internal/rdsprint":         "rds-info",
	"internal/maintenance":      "maintenance file",
	"internal/inventory":        "inventory file",
	"internal/web.report":       "/api/v1/report",
	"internal/web.tests":        "/api/v1/tests reply",
	"internal/fleet.Run":        "/api/v1/tests request",
	"internal/hostset":          "check, explain and accept",
	"internal/web.flows":        "/api/v1/flows",
	"internal/web.suspects":     "fleet /api/v1/suspects",
	"internal/web.hosts":        "fleet /api/v1/hosts",
	"internal/subnet":           "subnet file",
	"internal/cli.encodeResult": "probe traces",
	"internal/web":              "/sd",
	"probe/internal/control":    "peer refusal",
}

func TestContractOfJSON(t *testing.T) {
	all, w := source(t), &walker{reached: map[*types.Var]bool{}}
	for call := range calls(all, "json.Marshal", "json.MarshalIndent", "json.Encode") {
		if written := call.info.TypeOf(call.node.Args[0]); ours(call.pkg) && !hasMethod(written, "MarshalJSON") {
			name := cmp.Or(documents[call.pkg+"."+call.function], documents[call.pkg], call.pkg)
			if call.function == "discovery" { // /sd writes its list one item at a time
				written = types.NewSlice(written)
			}
			w.document(name, written)
		}
	}
	for _, route := range peerRoutes(t) {
		w.document("peer "+route.pattern+" request", route.request)
		w.document("peer "+route.pattern+" reply", route.reply)
	}
	for call := range calls(all, "session.Encode") {
		if strings.HasPrefix(call.pkg, "probe/internal/transport/") && (call.function == "Offer" || call.function == "Answer") {
			w.document("peer "+path.Base(call.pkg)+" "+strings.ToLower(call.function), call.info.TypeOf(call.node.Args[0]))
		}
	}

	for s := range every[*ast.StructType](all) {
		fields := s.info.TypeOf(s.node).(*types.Struct)
		for i := range fields.NumFields() {
			if name := reflect.StructTag(fields.Tag(i)).Get("json"); name != "" && name != "-" && ours(s.pkg) && !w.reached[fields.Field(i)] {
				t.Errorf("%s has the JSON field %q, and this test does not see where it is written", s.pkg, name)
			}
		}
	}
	contract.Check(t, contract.JSON, append(w.lines, addedByRoute(t, w.lines)...))
}

// addedByRoute returns the keys that /probe puts beside those of the command's JSON.
func addedByRoute(t *testing.T, known []string) (lines []string) {
	d := serve(t, t.TempDir())
	_, reply, err := rig.Fetch(d.URL("/probe?transport=tcp&iterations=3&timeout=60s&format=json&debug=true&target=" + d.Address))
	must(t, err)
	for key := range members([]byte(reply)) {
		if !slices.ContainsFunc(known, regexp.MustCompile(`^probe: `+key+`\b`).MatchString) {
			lines = append(lines, "/probe: "+key)
		}
	}
	return lines
}

// ours is false for JSON whose form is Grafana's.
func ours(pkg string) bool { return !strings.HasPrefix(pkg, "dashboards") }

// walker lists the fields that encoding/json writes for a type.
type walker struct {
	lines   []string
	reached map[*types.Var]bool
}

func (w *walker) document(name string, t types.Type) {
	for _, field := range w.walk("", t, false) {
		if !strings.HasPrefix(field, " ") && !strings.HasPrefix(field, ".*") { // neither names a field
			w.lines = append(w.lines, name+": "+strings.TrimPrefix(field, "."))
		}
	}
}

func (w *walker) walk(at string, t types.Type, quoted bool) []string {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	switch {
	case named != nil && named.TypeArgs().Len() == 1 && hasMethod(t, "MarshalJSON"): // an optional value
		return w.walk(at, named.TypeArgs().At(0), quoted)
	case quoted || hasMethod(t, "MarshalText"):
		return []string{at + " string"}
	case hasMethod(t, "MarshalJSON"): // listed where it is made
		return []string{at + " object"}
	}
	switch u := t.Underlying().(type) {
	case *types.Slice:
		if types.Identical(u.Elem(), types.Typ[types.Byte]) {
			return []string{at + " string"} // in base64
		}
		return w.walk(at+"[]", u.Elem(), false)
	case *types.Array:
		return w.walk(at+"[]", u.Elem(), false)
	case *types.Map:
		return w.walk(at+".*", u.Elem(), false)
	case *types.Struct:
		return w.fields(at, u)
	case *types.Basic:
		switch {
		case u.Info()&types.IsString != 0:
			return []string{at + " string"}
		case u.Info()&types.IsBoolean != 0:
			return []string{at + " boolean"}
		}
		return []string{at + " number"}
	}
	return []string{at + " any"}
}

func (w *walker) fields(at string, t *types.Struct) (lines []string) {
	for i := range t.NumFields() {
		f, tag := t.Field(i), strings.Split(reflect.StructTag(t.Tag(i)).Get("json"), ",")
		w.reached[f.Origin()] = true
		switch {
		case f.Embedded() && tag[0] == "":
			lines = append(lines, w.walk(at, f.Type(), false)...)
		case f.Exported() && tag[0] != "-":
			lines = append(lines, w.walk(at+"."+cmp.Or(tag[0], f.Name()), f.Type(), slices.Contains(tag[1:], "string"))...)
		}
	}
	return lines
}

func hasMethod(t types.Type, name string) bool {
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	return method != nil
}
