# Reads `go test -v` and exits 1 if a test was skipped. Only a test that needs
# ../shared/data may be, and only when shared_data is 0. A package that passes
# prints just its "ok" line; one that fails prints all but its passing tests' names.

/^=== (RUN|PAUSE|CONT|NAME) / { test = $3; next }
/^ *--- PASS: / { next }

/: needs \.\.\/shared\/data\// { needs_data[test] = 1 }

/^ *--- SKIP: / {
	if (!shared_data && ($3 in needs_data))
		print "skipped for lack of ../shared/data: " $3
	else
		refused = refused "\n  " $3 "\t" last_line[$3]
}

/^(ok|FAIL|\?) *\t/ {
	if ($1 == "FAIL") printf "%s", held
	print
	fflush()
	held = ""
	split("", needs_data)
	split("", last_line)
	next
}

# Compiler errors come before any package's result, so they cannot wait for one.
/^# / || /^[^ \t]+\.go:[0-9]+:[0-9]+: / { print; next }

{
	held = held $0 "\n"
	if ($1 != "---") last_line[test] = $0
}

END {
	printf "%s", held
	if (refused != "") {
		print "FAIL: no test may be skipped in CI, but these were:" refused
		exit 1
	}
}
