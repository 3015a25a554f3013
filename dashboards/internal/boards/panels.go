package boards

import (
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// unit is one of Grafana's.
type unit string

const (
	number         unit = "short"
	seconds        unit = "s"
	share          unit = "percentunit"
	bytes          unit = "bytes"
	bitsPerSecond  unit = "bps"
	bytesPerSecond unit = "Bps"
	perSecond      unit = "cps"
	packets        unit = "pps"
	yesOrNo        unit = "bool_yes_no"
)

// Widths, of 24.
const (
	sixth = 4
	third = 8
	half  = 12
	whole = 24
)

type query struct{ legend, expr string }

func target(i int, expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Datasource(source).RefId(string(rune('A' + i))).Expr(expr)
}

func (b *board) graph(width uint32, title, description string, u unit, queries ...query) {
	p := timeseries.NewPanelBuilder().Id(b.nextID()).Title(title).Description(description).Datasource(source).
		Span(width).Height(8).Unit(string(u)).Min(0).NoValue("None").ShowPoints(common.VisibilityModeAuto).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, q := range queries {
		p.WithTarget(target(i, q.expr).Range().LegendFormat(q.legend))
	}
	b.WithPanel(p)
}

// colours has the first colour up to the first bound, and so on.
func colours(names []string, bounds ...float64) *dashboard.ThresholdsConfigBuilder {
	steps := []dashboard.Threshold{{Color: names[0]}}
	for i := range bounds {
		steps = append(steps, dashboard.Threshold{Value: &bounds[i], Color: names[i+1]})
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}

// words names the values 0, 1 and so on, so that colour never stands alone.
func words(texts ...string) []dashboard.ValueMapping {
	names := dashboard.NewValueMap()
	for i := range texts {
		names.Options[strconv.Itoa(i)] = dashboard.ValueMappingResult{Text: &texts[i]}
	}
	return []dashboard.ValueMapping{{ValueMap: names}}
}

// figure adds a single number.
func (b *board) figure(title, description, expr string, style func(*stat.PanelBuilder)) {
	p := stat.NewPanelBuilder().Id(b.nextID()).Title(title).Description(description).Datasource(source).
		Span(sixth).Height(4).Unit(string(number)).NoValue("No data").GraphMode(common.BigValueGraphModeNone).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).WithTarget(target(0, expr).Instant())
	style(p)
	b.WithPanel(p)
}

func neutral(p *stat.PanelBuilder) { p.Thresholds(colours([]string{"text"})) }

func badIfAny(p *stat.PanelBuilder) { p.Thresholds(colours([]string{"green", "red"}, 1)) }

// listing is a table with a row for each series.
type listing struct {
	width              uint32
	title, description string
	expr               string
	columns            string // labels, in order
	value              string // the heading of the values, which are left out without one
	unit               unit
	empty              string
	links              []link // from the column peer, which each row must then have
}

// organize holds the options of Grafana's transformation of that name.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Index   map[string]int    `json:"indexByName"`
	Rename  map[string]string `json:"renameByName"`
}

func (b *board) table(width uint32, title, description, expr, empty string) *table.PanelBuilder {
	return table.NewPanelBuilder().Id(b.nextID()).Title(title).Description(description).Datasource(source).Span(width).Height(8).
		NoValue(empty).WithTarget(target(0, expr).Instant().Format(prometheus.PromQueryFormatTable))
}

func (b *board) list(l listing) {
	o := organize{Exclude: map[string]bool{"Time": true, "__name__": true, "Value": l.value == ""}, Index: map[string]int{}, Rename: map[string]string{"Value": l.value}}
	for i, column := range append(strings.Fields(l.columns), "Value") {
		o.Index[column] = i
	}
	p := b.table(l.width, l.title, l.description, l.expr, l.empty).Filterable(true).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: o}).
		// The text for an empty table would otherwise fill each empty cell too.
		OverrideByFieldType("string", []dashboard.DynamicConfigValue{{Id: "noValue", Value: "-"}})
	if l.value != "" {
		p.OverrideByName(l.value, []dashboard.DynamicConfigValue{{Id: "unit", Value: l.unit}}).
			SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(l.value).Desc(l.unit != yesOrNo)}) // the worst first
	}
	if l.links != nil {
		p.OverrideByName("peer", linksTo(l.links...))
	}
	b.WithPanel(p)
}

func linksTo(links ...link) []dashboard.DynamicConfigValue {
	built := []dashboard.DashboardLink{}
	for _, to := range links {
		one, _ := to.builder().Build() // a title and a URL are all that it checks
		built = append(built, one)
	}
	return []dashboard.DynamicConfigValue{{Id: "links", Value: built}}
}

// matrix shows verdicts, with a row for each value of one label and a column for each peer.
func (b *board) matrix(title, description, expr, rows string, to link) {
	b.WithPanel(b.table(whole, title, description, expr, "").Height(12).MinWidth(60).Align(common.FieldTextAlignmentCenter).
		WithTransformation(dashboard.DataTransformerConfig{Id: "groupingToMatrix",
			Options: map[string]string{"rowField": rows, "columnField": "peer", "valueField": "Value", "emptyValue": "null"}}).
		Mappings(append(words("FAIL", "ok"), dashboard.ValueMapping{SpecialValueMap: &dashboard.SpecialValueMap{
			Type: dashboard.MappingTypeSpecialValue,
			Options: dashboard.DashboardSpecialValueMapOptions{Match: dashboard.SpecialValueMatchNull,
				Result: dashboard.ValueMappingResult{Text: new(" "), Color: new("transparent")}}}})).
		Thresholds(colours([]string{"transparent", "red", "green"}, 0, 1)).
		CellOptions(common.TableCellOptions{TableColoredBackgroundCellOptions: common.NewTableColoredBackgroundCellOptions()}).
		OverrideByFieldType("number", linksTo(to))) // and not the first column, which has the rows' names
}
