#!/usr/bin/env bash
# Runs the Dockerfile's RUN commands without Docker, on the files that
# .dockerignore lets through, and checks that the binary can run in an empty
# image. The image itself is not built. Linux only.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "Dockerfile: $*" >&2
	exit 1
}

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

# Git's glob pathspecs match as .dockerignore's patterns do.
mapfile -t ignored < <(sed -E '/^(#|$)/d; s/^/:(exclude,glob)/' .dockerignore)
git ls-files -z --cached --others --exclude-standard -- "${ignored[@]}" | xargs -0 cp --parents -t "$context"

commands=$(sed -n 's/^RUN //p' Dockerfile)
workdir=$(sed -n 's/^WORKDIR //p' Dockerfile)
binary=$context/$(sed -n "s|^COPY --from=build $workdir/\([^ ]*\) .*|\1|p" Dockerfile)

cd "$context"
sh -exc "$commands"

[[ -f $binary ]] || fail "the build does not make the file that the image copies"
segments=$(readelf --program-headers "$binary")
[[ $segments != *INTERP* ]] || fail "the binary is not static"
grep -qa 'time/tzdata' "$binary" || fail "the binary embeds no zone data"
env -i "$binary" version
help=$(env -i "$binary" serve --help | tr -s ' \n' ' ')
[[ $help == *'Default: /data '* ]] || fail "the binary does not keep its data in /data"
