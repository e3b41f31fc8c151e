package backup

import (
	"fmt"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// sourceNote is what a backup says of its source beyond the header and the footer. It is written as
// entries of the meta's erase log, which has no others, so that earlier releases pass over it.
// A backup of one of those has the zero note.
type sourceNote struct {
	// origin identifies the source, and created is when that was made.
	origin  string
	created int64
	// lostFrom is the time from which history may be missing, up to the footer's lostAt. 0 is all.
	lostFrom int64
	refused  store.RefusedSpans
}

const (
	notePrefix        = "note "
	sourceNoteFormat  = notePrefix + "source %s %d %d"
	refusalNoteFormat = notePrefix + "refused %d %d %d"
)

// note writes the note with the backup's time as its score. That tells it
// from the notes that an earlier release has restored and backed up again.
func (e *encoder) note(n sourceNote, header Header) {
	write := func(member string) {
		e.erase(store.EraseLogEntry{Lane: bitpage.MetaLane, Member: member, Score: header.began[bitpage.MetaLane]})
	}
	write(fmt.Sprintf(sourceNoteFormat, n.origin, n.created, n.lostFrom))
	for limit, spans := range n.refused {
		for _, span := range spans {
			write(fmt.Sprintf(refusalNoteFormat, limit, span.Start, span.End))
		}
	}
}

// read takes in one entry of the note. It passes over a kind that a later release has added.
func (n *sourceNote) read(member string) error {
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(member, notePrefix), " "); kind {
	case "source":
		if _, err := fmt.Sscanf(member, sourceNoteFormat, &n.origin, &n.created, &n.lostFrom); err != nil {
			return errMalformed
		}
	case "refused":
		var limit uint
		var span calendar.Span
		_, err := fmt.Sscanf(member, refusalNoteFormat, &limit, &span.Start, &span.End)
		if err != nil || limit >= uint(len(n.refused)) || len(n.refused[limit]) == store.MostRefusedSpans {
			return errMalformed
		}
		n.refused[limit] = append(n.refused[limit], span)
	}
	return nil
}
