package importer

import (
	"slices"
	"strings"
	"testing"
)

func TestAListOfIDsIsReadAsPeopleSaveIt(t *testing.T) {
	for _, file := range []string{
		"7\nauth0|42\n007\n",
		"7\nauth0|42\n007",
		"\uFEFF7\r\nauth0|42\r\n\r\n \r\n007\r\n\r\n",
		"7\rauth0|42\r007\r",
		" 7 \nauth0|42\t\n007\n",
		"\"7\"\n\"auth0|42\"\n\"007\"\n",
		"id\n7\nauth0|42\n'007\n",
		"\uFEFF\"User ID\"\r\n7\r\nauth0|42\r\n007\r\n",
		"\xff\xfe" + strings.Join(strings.Split("7\r\nauth0|42\r\n007\r\n", ""), "\x00") + "\x00",
	} {
		if got, err := ReadIDs(strings.NewReader(file), false, nil); err != nil || !slices.Equal(got, []string{"7", "auth0|42", "007"}) {
			t.Errorf("%q = %q, %v", file, got, err)
		}
	}
}

func TestADoubtfulLineOfIDsIsRefusedUnlessTheyAreExact(t *testing.T) {
	for line, mention := range map[string]string{
		"7,2026-01-02": "several columns", "7;8": "several columns", `"7";"8"`: "closing quote", `"7`: "never closed",
		`{"id":7}`: "JSON", "1.23457E+17": "spreadsheet",
	} {
		file := "1\n\n" + line + "\n"
		if got, err := ReadIDs(strings.NewReader(file), false, nil); got != nil || err == nil || !strings.Contains(err.Error(), "line 3") || !strings.Contains(err.Error(), mention) {
			t.Errorf("%q = %q, %v; want line 3 and %q", file, got, err, mention)
		}
		if got, err := ReadIDs(strings.NewReader("id\n"+file), true, nil); err != nil || !slices.Equal(got, []string{"id", "1", line}) {
			t.Errorf("%q, taken exactly, = %q, %v", file, got, err)
		}
	}
}
