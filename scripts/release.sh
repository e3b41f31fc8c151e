#!/usr/bin/env bash
# Prints the path of a release, by default the last one, which today's code must
# stay compatible with. It comes from git history, and is kept in a cache folder.
#
#   scripts/release.sh source [COMMIT]
#   scripts/release.sh binary [COMMIT]
set -euo pipefail
cd "$(dirname "$0")/.."

last_release=9ae9297b45c431e092fbbf9973d4515022ba40fb
commit=${2:-$last_release}
cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/rollcall/release-$commit

if [[ ${1:-} != source && ${1:-} != binary ]]; then
	echo "usage: $0 source|binary [COMMIT]" >&2
	exit 2
fi

if [[ ! -e $cache/source ]]; then
	if ! git cat-file -e "$commit" 2>/dev/null; then
		echo "$0: the release, commit $commit, is not in this copy: use a git clone with full history (git fetch --unshallow)" >&2
		exit 1
	fi
	mkdir -p "$cache"
	# Callers may run at once, so a name appears only when its content is whole.
	tree=$(mktemp -d "$cache/tree.XXXXXX")
	git archive "$commit" | tar -x -C "$tree"
	ln -sn "$tree" "$cache/source" 2>/dev/null || rm -r "$tree"
fi

if [[ $1 == binary && ! -e $cache/binary ]]; then
	GOWORK=off go -C "$cache/source" build -buildvcs=false -o "$cache/binary.$$" ./cmd/rollcall
	mv "$cache/binary.$$" "$cache/binary"
fi
echo "$cache/$1"
