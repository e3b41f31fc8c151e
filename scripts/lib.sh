# Shared by the checks that try rollcall as a user would. Source it from the repository's root.

module=$(GOWORK=off go list -m)
checkout=$PWD
scratch=$(mktemp -d)
server=

stop_server() {
	[[ -n $server ]] || return 0
	kill -- "-$server" 2>/dev/null || true
	wait "$server" 2>/dev/null || true
	for _ in $(seq 100); do # under go run, the sidecar outlives its parent while it saves
		kill -0 -- "-$server" 2>/dev/null || break
		sleep 0.1
	done
	server=
}
trap 'stop_server; rm -rf "$scratch"' EXIT

fail() {
	echo "$0: $*" >&2
	exit 1
}

# Runs a command that serves, and sets $address once its log says that it
# listens. Nothing is sent before that, so a port that is taken gets no request.
start_server() {
	set -m # a process group, since go run does not pass a signal on
	"$@" >"$scratch/server.log" 2>&1 &
	server=$!
	set +m
	for _ in $(seq 3000); do
		address=$(sed -n 's/.*"listening".*"address":"\([^"]*\)".*/\1/p' "$scratch/server.log")
		[[ -z $address ]] || return 0
		kill -0 "$server" 2>/dev/null || break
		sleep 0.1
	done
	fail "$* did not start: $(cat "$scratch/server.log")"
}

# Makes a folder a new module that depends on this checkout, and enters it.
new_module() {
	mkdir "$scratch/$1"
	cd "$scratch/$1" || exit
	go mod init "example.com/$1" 2>/dev/null
	go mod edit -require "$module@v0.0.0" -replace "$module=$checkout"
	cp "$checkout/go.sum" .
}
