package bitpage

import "encoding/binary"

// Scanner takes numbers and texts off the front of a sheet or a journal's record.
type Scanner struct {
	Rest   string
	Failed bool // set for good once something did not fit
}

// Number takes what binary.AppendUvarint wrote.
func (s *Scanner) Number() (number uint64) {
	for shift := 0; shift < 64 && s.Rest != ""; shift += 7 {
		digit := s.Rest[0]
		if s.Rest, number = s.Rest[1:], number|uint64(digit&0x7f)<<shift; digit < 0x80 {
			return number
		}
	}
	s.Rest, s.Failed = "", true
	return 0
}

// Text takes a number, and that many items of the given size.
func (s *Scanner) Text(itemBytes int) (text string) {
	items := s.Number()
	if items > uint64(len(s.Rest)/itemBytes) {
		s.Rest, s.Failed = "", true
		return ""
	}
	text, s.Rest = s.Rest[:int(items)*itemBytes], s.Rest[int(items)*itemBytes:]
	return text
}

// Offsets takes what AppendOffsets wrote.
func (s *Scanner) Offsets() Offsets {
	offsets := Offsets(s.Text(OffsetBytes))
	s.Failed = s.Failed || !offsets.Valid()
	return offsets
}

// AppendText appends a text behind its length.
func AppendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// AppendOffsets appends offsets behind their number.
func AppendOffsets(to []byte, offsets Offsets) []byte {
	return append(binary.AppendUvarint(to, uint64(offsets.Len())), offsets...)
}
