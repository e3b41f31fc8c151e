package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// readLog returns the IDs of a CSV log in order of time.
func readLog(path string, columns importer.Columns) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--replay: %w; name a CSV file with a header row", err)
	}
	defer file.Close()

	var rows []importer.LogRow
	for row, err := range importer.Read(file, importer.Options{Columns: columns}) {
		if err != nil {
			return nil, fmt.Errorf("--replay %s: %w", path, err)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("--replay %s has only a header: name a log with rows", path)
	}
	slices.SortStableFunc(rows, func(a, b importer.LogRow) int { return a.At.Compare(b.At) })
	return mapSlice(rows, func(row importer.LogRow) string { return row.ID }), nil
}
