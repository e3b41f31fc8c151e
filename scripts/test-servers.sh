#!/usr/bin/env bash
# Runs the tests on conda-forge's Redis 8 and Valkey. Arguments go to test.sh:
#
#   scripts/test-servers.sh
#   scripts/test-servers.sh -race ./internal/testkit/failuretest
#
# Needs micromamba the first time, to install the servers into a cache folder.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/rollcall/servers

status=0
for package in redis-server=8 valkey-server=9; do
	prefix=$cache/${package/=/-}
	server=$prefix/bin/${package%=*}
	if [[ ! -x $server ]]; then
		if ! command -v micromamba >/dev/null; then
			echo "micromamba is needed to fetch $package: install it and run this again" >&2
			exit 1
		fi
		micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$package"
	fi
	printf '\n== %s\n' "$("$server" --version)"
	ROLLCALL_TEST_REDIS_SERVER=$server scripts/test.sh "$@" || status=1
done
exit "$status"
