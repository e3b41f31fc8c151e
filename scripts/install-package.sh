#!/usr/bin/env bash
# Installs a system package without ever prompting, or exits non-zero.
#
#   install-package.sh DEBIAN_NAME [NAME_ELSEWHERE]
set -euo pipefail

debian_name=$1
name=${2:-$1}

have() { command -v "$1" >/dev/null; }

install_with() {
	echo "Installing: $*" >&2
	"$@" >/dev/null </dev/null
}

if have brew && ((EUID != 0)); then
	install_with brew install "$name"
	exit
fi

as_root=(env)
if ((EUID != 0)); then
	sudo -n true 2>/dev/null || exit 1
	as_root=(sudo -n env)
fi

if have apt-get; then
	# One unreachable source fails the update, though the others may do.
	"${as_root[@]}" apt-get update -qq || true
	install_with "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$debian_name"
elif have dnf; then
	install_with "${as_root[@]}" dnf install -y "$name"
elif have apk; then
	install_with "${as_root[@]}" apk add "$name"
elif have pacman; then
	install_with "${as_root[@]}" pacman -S --noconfirm "$name"
else
	exit 1
fi
