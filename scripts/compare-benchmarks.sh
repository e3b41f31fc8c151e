#!/usr/bin/env bash
# Runs the Go benchmarks of a commit and of this checkout by turns, and compares them with benchstat:
#
#   scripts/compare-benchmarks.sh main
#   ROUNDS=10 BENCHTIME=100x scripts/compare-benchmarks.sh HEAD~3 Query/integers/count
#   PACKAGE=./httpapi BENCHTIME=1s scripts/compare-benchmarks.sh main Track
set -euo pipefail
cd "$(dirname "$0")/.."

commit=${1:?usage: $0 COMMIT [PATTERN]}
pattern=${2:-.}
package=${PACKAGE:-./aggregator}
rounds=${ROUNDS:-6} # the fewest for which benchstat gives an interval
benchtime=${BENCHTIME:-20x}
benchstat=golang.org/x/perf/cmd/benchstat@v0.0.0-20260929162123-406019bb8b68

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/source"
git archive "$commit" | tar -x -C "$scratch/source"

GOBIN=$scratch go install "$benchstat"
go test -C "$scratch/source" -c -o "$scratch/old.test" "$package"
go test -c -o "$scratch/new.test" "$package"

# Runs the benchmarks of one side once, in its package's folder as `go test` would.
run() {
	local side=$1 source=$2
	(cd "$source/$package" && "$scratch/$side.test" -test.run '^$' -test.bench "$pattern" -test.benchtime "$benchtime") |
		tee -a "$scratch/$side" >&2
}

# The sides take turns at going first, so that a machine that drifts favours neither.
for round in $(seq "$rounds"); do
	echo "round $round of $rounds" >&2
	if ((round % 2)); then
		run old "$scratch/source"
		run new .
	else
		run new .
		run old "$scratch/source"
	fi
done

"$scratch/benchstat" "$commit=$scratch/old" "checkout=$scratch/new"
