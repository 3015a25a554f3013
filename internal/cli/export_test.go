package cli

import (
	"strings"
)

// RefusalTable writes the flags that are left out as the rows of a Markdown table.
func RefusalTable() string {
	var b strings.Builder
	for _, r := range refusals {
		b.WriteString("| `" + strings.Join(strings.Fields(r.flags), "` `") + "` | " + strings.ReplaceAll(r.why, "|", `\|`) + " |\n")
	}
	return b.String()
}
