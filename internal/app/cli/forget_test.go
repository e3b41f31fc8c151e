package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestForgetSaysHowManyOfTheIDsItKnew(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "active")
	expectOutput(t, "knew 0 of 1 ID, so nobody was erased\n", "forget", "nobody-here")
	expectOutput(t, "knew 0 of 2 IDs, so nobody was erased\n", "forget", "x", "y")
	expectOutput(t, "forgot 1 user; knew 1 of 2 IDs\n", "forget", "--file", fileWith(t, "1\nz\n"))
	expectOutput(t, "users,known\n2,1\n", "forget", "2", "9", "--csv")
	expectOutput(t, "forgot ann\n", "forget", "ann")
	expectOutput(t, "forgot 1 user\n", "forget", "--file", fileWith(t, "ann\n"))
	expectOutput(t, "3\n", "list")
}

func TestForgetReadsATableLikeImport(t *testing.T) {
	redistest.Slow(t)
	for _, args := range [][]string{
		{sample("forget-extra-column.csv")},
		{sample("forget-trailing-comma.csv")},
		{sample("not-set-is-nobody.csv")},
		{sample("array.json"), "--id-column", "user"},
		{sample("windows-1252.csv"), "--encoding", "windows-1252"},
		{sample("quote-swallows-rows.csv"), "--no-multiline"},
		{fileWith(t, "id;Account Name\n1;ann\n"), "--id-column", "account_name"},
	} {
		startOperatedServer(t, "active")
		if stdout, stderr, code := run(t, append([]string{"forget", "--file"}, args...)...); code != 0 || !strings.HasPrefix(stdout, "forgot 1 user") {
			t.Errorf("%q: exit %d, stdout %q, stderr %q", args, code, stdout, stderr)
		}
		expectOutput(t, "1\n2\n3\n", "list")
	}
}

func TestForgetFailsForAFileOfWhichItKnewNobody(t *testing.T) {
	startOperatedServer(t, "active")
	for _, name := range slices.Repeat([]string{"forget-mysql-table.txt", "forget-space-separated.txt"}, 2) { // as when a job is retried
		expectFailure(t, "knew 0 of 1 ID", "forget", "--file", sample(name))
	}
	expectOutput(t, "4\n", "count")
}

func TestForgetErasesAnIDAsItIsWrittenToo(t *testing.T) {
	const apart, joined = "zoe\u0308", "zo\u00eb"
	startOperatedServer(t)
	expectOutput(t, "accepted 4\n", "mark", apart, joined, "7", "7.0")
	expectOutput(t, "forgot 1 user\n", "forget", "--exact-ids", "--file", fileWith(t, "7.0\n"))
	expectOutput(t, "forgot 2 users; knew 1 of 1 ID, and 1 just as the file spells them\n", "forget", "--file", fileWith(t, apart+"\n"))
	expectOutput(t, "7\n", "list")
}
