#!/usr/bin/env bash
# Checks that the library stands without the workspace, and that go.mod, which
# every embedding app inherits, has nothing that only benchmarks, tests or the example need.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

versions_linked() { go list -deps -f '{{with .Module}}{{.Path}} {{.Version}}{{end}}' ./... | sort -u; }

if grep -E 'chromedp|toxiproxy|kin-openapi|datadog-go|zerolog|websocket' go.mod; then
	fail "the modules above belong in the go.mod of bench, cmd/studyapp or internal/testkit/webtest"
fi

in_workspace=$(versions_linked)
export GOWORK=off
go build ./...
go vet ./...
diff <(versions_linked) - <<<"$in_workspace" ||
	fail "a nested module raises these versions, so the tests do not run what apps get: raise them in go.mod too"

for file in $(git ls-files '*go.mod'); do
	go -C "$(dirname "$file")" mod tidy -diff || fail "run go mod tidy beside $file"
done
echo "the library stands alone, and every module is tidy"
