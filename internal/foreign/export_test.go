package foreign

import "strings"

// Tables writes the rules as the rows of Markdown tables: those that convert, those that note, and those that refuse.
func Tables() (tables []string) {
	for _, rules := range [][]rule{converted, noted, leftOut} {
		var b strings.Builder
		for _, r := range rules {
			flags := strings.Fields(strings.NewReplacer("=", "", "/", " ").Replace(r.flags))
			b.WriteString("| `" + strings.Join(flags, "` `") + "` | " + r.text + " |\n")
		}
		tables = append(tables, b.String())
	}
	return tables
}
