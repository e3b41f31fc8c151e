package importer

import (
	"iter"
	"time"
)

// Batch is a run of consecutive rows, grouped by minute.
type Batch struct {
	FirstLine, LastLine int
	Rows                int
	IDsByMinute         map[time.Time][]string // the keys are in UTC
}

// Batches groups rows into batches of at most size rows. An error ends the
// sequence, and the rows of the unfinished batch before it are not yielded.
func Batches(rows iter.Seq2[Row, error], size int) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		var batch Batch
		for row, err := range rows {
			if err != nil {
				yield(Batch{}, err)
				return
			}
			batch.add(row)
			if batch.Rows == size {
				if !yield(batch, nil) {
					return
				}
				batch = Batch{}
			}
		}
		if batch.Rows > 0 {
			yield(batch, nil)
		}
	}
}

func (b *Batch) add(row Row) {
	if b.Rows == 0 {
		b.FirstLine, b.IDsByMinute = row.Line, map[time.Time][]string{}
	}
	minute := row.At.UTC().Truncate(time.Minute)
	b.IDsByMinute[minute] = append(b.IDsByMinute[minute], row.ID)
	b.LastLine = row.Line
	b.Rows++
}
