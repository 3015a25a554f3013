// Package boards builds the Grafana dashboards.
package boards

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// Builder builds a dashboard in the schema that every Grafana imports.
type Builder = cog.Builder[dashboard.Dashboard] //nolint:staticcheck // its successor needs Grafana 12

// All returns the dashboards by the names of their files.
func All() map[string]Builder {
	return map[string]Builder{"fleet": fleet(), "host": host(), "pair": pair(), "rds": rds()}
}

type variableBuilder = cog.Builder[dashboard.VariableModel]

const tag = "fabric_exporter"

var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// board lays its panels out in the order in which they are added.
type board struct {
	*dashboard.DashboardBuilder
	panels uint32
}

func newBoard(name, title, description string, variables ...variableBuilder) *board {
	b := dashboard.NewDashboardBuilder("Fabric / " + title) //nolint:staticcheck // its successor needs Grafana 12
	b.Uid("fabric-"+name).Description(description).Tags([]string{tag}).
		Time("now-3h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(inView{dashboard.NewDashboardLinkBuilder("Fabric").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).IncludeVars(true).KeepTime(true)}).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus").Current(option("default", "default")))
	for _, v := range variables {
		b.WithVariable(v)
	}
	return &board{DashboardBuilder: b}
}

func (b *board) nextID() uint32 {
	b.panels++
	return b.panels
}

func (b *board) row(title string) { b.WithRow(dashboard.NewRowBuilder(title).Id(b.nextID())) }

func variable(name, label, query string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(source).Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// several lets a variable take many values, and starts it at all of them.
func several(v *dashboard.QueryVariableBuilder) *dashboard.QueryVariableBuilder {
	return v.Multi(true).IncludeAll(true).Current(option("All", "$__all"))
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: &text}, Value: dashboard.StringOrArrayOfString{String: &value}}
}

// derived hides a variable that follows from others. It stays out of URLs, where it would outlast a change of those.
func derived(v *dashboard.QueryVariableBuilder) variableBuilder {
	return outOfURLs{v.Hide(dashboard.VariableHideHideVariable)}
}

type outOfURLs struct{ variableBuilder }

func (v outOfURLs) Build() (dashboard.VariableModel, error) {
	model, err := v.variableBuilder.Build()
	model.SkipUrlSync = new(true)
	return model, err
}

// hostVariables choose a host by name, and find the instance that its own series carry.
func hostVariables(hosts string) []variableBuilder {
	return []variableBuilder{
		variable("host", "Host", "label_values("+hosts+", peer)"),
		derived(variable("instance", "Instance", `label_values(fabric:host:info{peer="$host"}, instance)`)),
	}
}

// link leads from a table's row to a dashboard.
type link struct{ title, url string }

func (l link) builder() cog.Builder[dashboard.DashboardLink] {
	return inView{dashboard.NewDashboardLinkBuilder(l.title).Url(l.url + "&${datasource:queryparam}&${__url_time_range}")}
}

var (
	toHost = link{"This host", "/d/fabric-host?var-host=${__data.fields.peer}"}
	toPair = link{"This pair", "/d/fabric-pair?var-host=${__data.fields.host}&var-peer=${__data.fields.peer}"}
)

// inView keeps a link out of the menu that the builder would fold it into.
type inView struct {
	*dashboard.DashboardLinkBuilder
}

func (v inView) Build() (dashboard.DashboardLink, error) {
	l, err := v.DashboardLinkBuilder.Build()
	l.Placement = nil
	return l, err
}
