#!/usr/bin/env bash
# Runs the tests. Arguments go to `go test`; without a package among them, all
# packages are tested:
#
#   scripts/test.sh
#   scripts/test.sh -short    # for the edit loop: no slow tests, and no nested modules
#   scripts/test.sh -race -run Flush ./aggregator
#
# A missing redis-server is installed where that needs no password. Set
# ROLLCALL_TEST_REDIS_SERVER to test against another binary. With CI set, a
# skipped test is a failure.
set -euo pipefail
cd "$(dirname "$0")/.."

have_redis() {
	[[ -n ${ROLLCALL_TEST_REDIS_SERVER:-} ]] || command -v redis-server >/dev/null
}

names_a_package() {
	local arg
	for arg; do
		case $arg in . | ./* | github.com/* | work) return 0 ;; esac
	done
	return 1
}

if ! have_redis; then
	scripts/install-package.sh redis-server redis || true # what is skipped is reported below
fi

if ! names_a_package "$@"; then
	# Packages start in this order, so the longest come first.
	set -- ./aggregator ./internal/testkit/{failuretest,releasetest} ./cmd/rollcall ./... "$@"
	[[ " $* " == *" -short "* ]] || set -- ./internal/testkit/webtest "$@"
fi
# To Go, ./... ends at a nested module.
if [[ " $* " != *" -short "* ]]; then
	for arg; do
		shift
		if [[ $arg == ./... ]]; then set -- "$@" work; else set -- "$@" "$arg"; fi
	done
fi

# The caller's flags come after these, and so win.
# Go's test cache does not notice that a server was installed or changed.
set -- -count=1 "$@"
# With -race on two cores, a package can pass Go's limit of ten minutes.
set -- -timeout=40m "$@"
# Many tests wait for a server, so more run at once than a small machine has cores.
if (($(getconf _NPROCESSORS_ONLN) < 4)) && [[ " $* " != *" -race "* ]]; then
	set -- -p=4 -parallel=3 "$@"
fi
# Go links each test binary on every run, unless it finds it where -o says. CI vets on its own.
set -- -o .test-binaries/ -ldflags=-s -vet=off "$@"
# Most tests have a small heap and much garbage, above all from the Lua of miniredis.
export GOGC=${GOGC:-400}

if [[ -n ${CI:-} ]]; then
	shared_data=0
	[[ -d ../shared/data ]] && shared_data=1
	go test -v "$@" 2>&1 | awk -v shared_data="$shared_data" -f scripts/refuse-skips.awk
	exit
fi

status=0
go test "$@" || status=$?
missing=
have_redis || missing+=" redis-server"
for program in chromium curl nginx; do
	command -v "$program" >/dev/null || missing+=" $program"
done
[[ -z $missing ]] || echo "Skipped the tests that need these programs on PATH:$missing. To run them, install each (apt-get install$missing)."
[[ -d node_modules/hot-shots ]] || echo "Skipped the tests of Node clients. To run them: npm ci"
exit "$status"
