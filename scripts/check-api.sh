#!/usr/bin/env bash
# Fails if a public package has changed in a way that breaks a program written for the
# last release, unless CHANGELOG.md names the break.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(scripts/release.sh source)
checkout=$PWD
# Outside the workspace, since apidiff would raise the versions that the tests run on.
export GOWORK=off
cd scripts/apidiff
go test .
# Package flush is left out: no app can name the types that it works with, and it promises nothing.
go run . "$checkout/CHANGELOG.md" "$release" "$checkout" ./aggregator ./aggregator/metrics ./aggregator/aggregatortest ./httpapi
echo "the public packages break nothing that CHANGELOG.md does not name"
