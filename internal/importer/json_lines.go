package importer

// jsonLines is the rows of a file with one JSON object a line. A broken line spoils no other.
type jsonLines struct {
	text    *lines
	objects objectReader
}

func (j *jsonLines) next() (record, error) {
	line, err := j.text.nextFilled()
	if err != nil {
		return record{}, err
	}
	return j.objects.record(Place{Line: j.text.number}, line)
}
