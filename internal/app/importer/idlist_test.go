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
		"7.0,\nauth0|42,\n007,\n",
		"user_id,\n7,\nauth0|42,\n007,\n",
		"sep=;\nreason;userId\n\"left,\nfor good\";7\nleft;auth0|42\nleft;\n;007\n",
		"id\tnote\n7\t\nauth0|42\t\"x\n007\tuser\n",
		"user,role\n7,user\nauth0|42,\nrole,user\nadmin,007\n",
		"```\n7\nauth0|42\u200B\n007\n```\n",
		"+---------+\n| user_id |\n+---------+\n| 7 |\n| \"auth0|42\" |\n| 007 |\n+---------+\n3 rows in set (0.00 sec)\n",
		" id \n----\n 7\n auth0|42\n 007\n(3 rows)\n",
		"\xff\xfe" + strings.Join(strings.Split("7\r\nauth0|42\r\n007\r\n", ""), "\x00") + "\x00",
	} {
		if got, err := ReadList(strings.NewReader(file), Options{}); err != nil || !slices.Equal(got.IDs, []string{"7", "auth0|42", "007"}) {
			t.Errorf("%q = %q, %v", file, got.IDs, err)
		}
	}
}

func TestADoubtfulLineOfIDsIsRefusedUnlessTheyAreExact(t *testing.T) {
	for line, mention := range map[string]string{
		"7,2026-01-02": "is 2, not", "7;8": "is 2, not", `"7";"8"`: "is 2, not", `"7`: "never closed",
		"user_id": "may be a header", "S\uFFFDren": "--encoding", "1.23457E+17": "lost digits",
	} {
		file := "1\n\n" + line + "\n"
		if got, err := ReadList(strings.NewReader(file), Options{}); got.IDs != nil || err == nil || !strings.Contains(err.Error(), "line 3") || !strings.Contains(err.Error(), mention) {
			t.Errorf("%q = %q, %v; want line 3 and %q", file, got.IDs, err, mention)
		}
		if got, err := ReadList(strings.NewReader("id\n"+file), Options{ExactIDs: true}); err != nil || !slices.Equal(got.IDs, []string{"id", "1", line}) {
			t.Errorf("%q, taken exactly, = %q, %v", file, got.IDs, err)
		}
	}
}

func TestATableInDoubtNeedsItsColumnNamed(t *testing.T) {
	for file, column := range map[string]string{
		"id,user_id\n1,ann\n":                     "user_id",
		"id,user_uuid\n1,ann\n":                   "user_uuid",
		"id,authorId\n1,ann\n":                    "authorId",
		"time,user\n1,ann\n":                      "user",
		"ticket,account\n1,ann\n":                 "account",
		"Leavers\n\nuser_id\nann\n":               "user_id",
		"Leavers\nuser_id,reason\nann,left\n":     "user_id",
		`{"who":{"id":"ann"}}` + "\n" + `{"a":1}`: "who.id",
		`[{"id":"ann"}]`:                          "id",
	} {
		if got, err := ReadList(strings.NewReader(file), Options{}); err == nil || !strings.Contains(err.Error(), "--id-column") {
			t.Errorf("%q = %q, %v; want a refusal that names --id-column", file, got.IDs, err)
		}
		if got, err := ReadList(strings.NewReader(file), Options{Columns: Columns{ID: column}}); err != nil || !slices.Equal(got.IDs, []string{"ann"}) {
			t.Errorf("%q, by the column %q, = %q, %v", file, column, got.IDs, err)
		}
	}
}

func TestAListNeverTakesAnotherColumnOrLosesARow(t *testing.T) {
	for file, mention := range map[string]string{
		"user_id,reason\nann,left\nticket,user_id\n50,bob\n":     "header of another file",
		"user_id,reason\nann,\"left\nbob,27\"\n":                 "--no-multiline",
		"reason,user_id\nleft, sadly,ann\n":                      "is 3, not",
		"user_id,reason\nann,left\nticket,customer_id\n50,bob\n": "header of another file",
		"user_id,note\n5,ok\n1,234,\n":                           "is 3, not 2",
		"user_id,note\n\"1\",ann,\n":                             "is 3, not 2",
		"user_id,why\nann,see ticket\n42\n":                      "is 1, not 2",
		"42,user\n43,admin\n":                                    "a value such as a role",
		`["ann","bob"]`:                                          "JSON array",
		"reason,user_id\nleft\n":                                 "is 1, not",
	} {
		if got, err := ReadList(strings.NewReader(file), Options{}); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%q = %q, %v; want %q", file, got.IDs, err, mention)
		}
	}
}

func TestAListKeepsTheSpellingsThatMayHaveBeenMarked(t *testing.T) {
	got, err := ReadList(strings.NewReader("zoe\u0308\n7.0\n ann \n'007\nnull\n"), Options{})
	if err != nil || !slices.Equal(got.IDs, []string{"zoë", "7", "ann", "007", "null"}) || !slices.Equal(got.OtherSpellings, []string{"zoe\u0308", "7.0", " ann ", "'007"}) {
		t.Errorf("list = %+v, %v", got, err)
	}
}

func TestRandomIDsAreNoHeader(t *testing.T) {
	got, err := ReadList(strings.NewReader("user_id,reason\nkP3xQzaId,left\nZq7wTmbID,left\n"), Options{})
	if err != nil || len(got.IDs) != 2 {
		t.Errorf("list = %q, %v", got.IDs, err)
	}
}
