#!/usr/bin/env bash
# Uses the committed code from outside the checkout: as an installed binary, as
# a built one, and as a library that must stay light.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

commit=$(git rev-parse HEAD)
go build -o "$scratch/built/rollcall" ./cmd/rollcall
cd "$scratch"
# Git fetches the module's URL from the checkout instead.
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GIT_ALLOW_PROTOCOL=file GOPRIVATE=$module GOBIN=$scratch/installed go install "$module/cmd/rollcall@$commit"

minutes_ago() { date -u -d "$1 minutes ago" +%FT%TZ 2>/dev/null || date -u -v "-$1M" +%FT%TZ; }

for rollcall in installed/rollcall built/rollcall; do
	rm -rf rollcall-data
	start_server "$rollcall" serve --listen 127.0.0.1:0
	export ROLLCALL_SERVER=http://$address
	{
		"$rollcall" mark 7 --at "$(minutes_ago 30)"
		"$rollcall" mark 5 --at "$(minutes_ago 60)"
		"$rollcall" mark 1000 5 --sync
	} >/dev/null
	stop_server
	start_server "$rollcall" serve --listen 127.0.0.1:0
	export ROLLCALL_SERVER=http://$address
	users=$("$rollcall" list --last 2h | xargs)
	[[ $users == "5 7 1000" ]] || fail "$rollcall listed: $users"
	stop_server
done

new_module light
printf 'package main\n\nimport "%s/aggregator"\n\nfunc main() { _, _ = aggregator.New(nil) }\n' "$module" >main.go
go build -mod=mod -o light .
linked=$(go version -m light)
[[ $linked == *go-redis* ]] || fail "cannot tell what is linked: $linked"
if grep -E 'gin-gonic|miniredis|prometheus' <<<"$linked"; then
	fail "importing aggregator links the modules above"
fi
echo "rollcall works from outside the checkout"
