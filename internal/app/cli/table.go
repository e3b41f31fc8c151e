package cli

import (
	"strings"

	"github.com/rivo/uniseg"
)

const columnGap = 2

// table aligns rows, which may differ in length, under the first. Unlike
// text/tabwriter, it knows that 用 takes two columns of a terminal.
func table(rows [][]string) []string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell)
			line.WriteString(strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+columnGap))
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}
