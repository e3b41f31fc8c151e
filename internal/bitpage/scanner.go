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
		s.Rest = s.Rest[1:]
		number |= uint64(digit&0x7f) << shift
		if digit < 0x80 {
			return number
		}
	}
	s.fail()
	return 0
}

// Text takes a number, and that many items of the given size.
func (s *Scanner) Text(itemBytes int) (text string) {
	items := s.Number()
	if items > uint64(len(s.Rest)/itemBytes) {
		s.fail()
		return ""
	}
	end := int(items) * itemBytes
	text, s.Rest = s.Rest[:end], s.Rest[end:]
	return text
}

// Offsets takes what AppendOffsets wrote.
func (s *Scanner) Offsets() Offsets {
	offsets := Offsets(s.Text(OffsetBytes))
	s.Failed = s.Failed || !offsets.Valid()
	return offsets
}

func (s *Scanner) fail() {
	s.Rest = ""
	s.Failed = true
}

// AppendText appends a text behind its length.
func AppendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// AppendOffsets appends offsets behind their number.
func AppendOffsets(to []byte, offsets Offsets) []byte {
	return append(binary.AppendUvarint(to, uint64(offsets.Len())), offsets...)
}
