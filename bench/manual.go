package main

import (
	"fmt"
	"os"
	"strings"
)

// The figures of a page of the manual stand between these lines.
const (
	beginMarker = "<!-- begin figures: written by go run ./bench compare --write -->\n"
	endMarker   = "<!-- end figures -->\n"
)

// methodText says in Markdown where and how the figures were measured.
func methodText(m machine) string {
	return fmt.Sprintf(`Measured with %s.
In each round, rollcall and its peers take turns in a shuffled order, and every answer is checked.
A figure is the median of the rounds. A ratio is the median of the rounds' own ratios, which
cancels slow spells, so it is not quite the quotient of the figures.
`, m)
}

// workloadText is the section in Markdown for the rows of one workload, with a line for each peer.
func workloadText(results []comparisonResult) string {
	var text strings.Builder
	w := results[0].row.workload
	fmt.Fprintf(&text, "\n### %s\n\n%s\n\n", w.name, w.description)
	text.WriteString("| what | rollcall | peer | rollcall is |\n|---|---|---|---|\n")
	for _, result := range results {
		format := result.row.unit.format
		figure := format(result.rollcall)
		if result.row.remark != nil {
			figure += ", " + result.row.remark()
		}
		ours := fmt.Sprintf("| %s | %s |", result.row.question, figure)
		if len(result.peers) == 0 {
			text.WriteString(ours + " | |\n")
		}
		for _, peer := range result.peers {
			fmt.Fprintf(&text, "%s %s: %s | %s |\n", ours, peer.name, format(peer.figure), verdict(peer.lead))
			ours = "| | |"
		}
	}
	return text.String()
}

func verdict(lead float64) string {
	if lead < 1 {
		return "**" + inTimes.format(1/lead) + " worse**"
	}
	return inTimes.format(lead) + " better"
}

// aroundFigures returns the text of a file before and after its figures, without the markers.
func aroundFigures(path string) (before, after string, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(content), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("--write %s has no place for the figures: add the lines %q and %q",
			path, strings.TrimSpace(beginMarker), strings.TrimSpace(endMarker))
	}
	return before, after, nil
}

func replaceFigures(path, figures string) error {
	before, after, err := aroundFigures(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+beginMarker+"\n"+figures+"\n"+endMarker+after), 0o644)
}
