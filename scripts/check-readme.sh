#!/usr/bin/env bash
# Runs every code block of the README as it is written. Port 8080 must be free.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

awk -v to="$scratch" '
	/^```/ { if (file) file = ""; else file = sprintf("%s/block%02d.%s", to, ++blocks, substr($0, 4)); next }
	file { print > file }
' README.md

check_go() (
	new_module readme
	cat >main.go <<-GO
		package main

		import (
			"context"
			"fmt"
			"net/http/httptest"

			"github.com/alicebob/miniredis/v2"
			"github.com/gin-gonic/gin"
			"github.com/redis/go-redis/v9"

			"$module/aggregator"
			"$module/httpapi"
		)

		func run(redisAddr string, router *gin.Engine, adminOnly gin.HandlerFunc) error {
			$(cat "$1")
			router.GET("/", func(c *gin.Context) { c.Set("userID", 42) })
			router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
			reply := httptest.NewRecorder()
			router.ServeHTTP(reply, httptest.NewRequest("GET", "/admin/activity/v1/active", nil))
			fmt.Println(reply.Body)
			return nil
		}

		func main() {
			gin.SetMode(gin.ReleaseMode)
			server, err := miniredis.Run()
			if err == nil {
				err = run(server.Addr(), gin.New(), func(*gin.Context) {})
			}
			if err != nil {
				panic(err)
			}
		}
	GO
	output=$(go run -mod=mod .)
	[[ $output == *'"ids":["42"]'* ]] || fail "the Go snippet gave: $output"
)

for block in "$scratch"/block*; do
	case $block:$(cat "$block") in
	*.go:*) check_go "$block" ;;
	*.sh:*" serve"*) start_server env ROLLCALL_DATA="$scratch/data" bash "$block" ;; # away from the checkout's own data
	*.sh:curl*)
		[[ -n $server ]] || fail "curl comes before serve"
		output=$(bash -e "$block" 2>/dev/null)
		[[ $output == *'"accepted":3'*'"ids":["7","1000","ann"]'* ]] || fail "curl gave: $output"
		[[ $(curl -sS localhost:8080/) == *'<title>'*rollcall* ]] || fail "there is no dashboard"
		;;
	*.sh:scripts/test.sh) grep -q '^scripts/test.sh' .ci/run || fail "CI does not run the test command" ;;
	*) fail "no check for this block: $(cat "$block")" ;;
	esac
done
echo "the README's code works"
