package webtest

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const isFlagged = `document.querySelector("#to-health .flag").checkVisibility()`

func TestHealthSaysWhyANumberMightBeLow(t *testing.T) {
	redis := redistest.Real(t, "--maxmemory-policy", "allkeys-lru")
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redis.URL()}, Aggregator: []aggregator.Option{
		aggregator.WithMaxNames(1000), aggregator.WithMaxEvents(4), aggregator.WithZone(zoneAtNoon(t)),
	}})
	s.mark(`{"ids":[1,"ann","bob"],"event":"review"}`)
	page := openTab(t, s.url+"#view=health")
	page.awaitText("#shortfalls strong", "No known reason")
	page.awaitText("#namespace dl", "Names 2 <1% of 1,000 Events 1 25% of 4 Store Redis Storage Format 2 .*")

	s.forget("bob")
	page.awaitText("#shortfalls li", `1 user erased Today, \d\d:\d\d Their marks from before then are gone.*`)
	page.expectNow(isFlagged, "false")

	s.send("POST", "v1/marks", `{"ids":[1],"at":"2001-01-01T00:00:00Z"}`, 400)
	page.awaitText("#process dl", `Redis Reachable .* Pending marks 0 .* Last flush (Just now|.* ago) .* Refused marks 1 1 too_old `+
		`Refused requests .*\d too_old.* Version `+regexp.QuoteMeta(api.Version())+".*")
	for _, shortfall := range get[api.ServerStatus](s, "v1/status").Shortfalls {
		if shortfall.Code == "not_taken" {
			page.awaitText("#shortfalls li:has(.warn)", fmt.Sprintf("This process refused 1 mark Latest today, %s They were older .*", shortfall.At.Format("15:04")))
		}
	}
	page.expectNow(isFlagged, "true")

	for _, limit := range []string{"1", "0"} {
		testkit.Must(t, redis.Do("CONFIG", "SET", "maxmemory", limit).Err())
	}
	page.awaitText("#shortfalls li", `.*Redis evicted keys At or before today, \d\d:\d\d Users from before then may be missing.*`)
	page.awaitText("#shortfalls li", `.*Redis lost data At or before today, .*`)
}

func TestHealthShowsLimitsAndArrivalGroups(t *testing.T) {
	s := siteAtNoon(t, aggregator.WithMaxEvents(1))
	s.send("POST", "v1/arrivals/welcome?event=a", "", 200)
	s.mark(`{"ids":[1,2,3],"event":"a"}`)
	s.send("POST", "v1/arrivals/welcome?event=a&limit=1", "", 200)
	page := openTab(t, s.url+"#view=health")
	page.awaitText("#backlog tbody :is(th, td)", "welcome a 2 1 Under 2 minutes")
	page.awaitText("#namespace dl", ".* Events 1 100% of 1. Run rollcall drop-event.*")
	page.expectNow(isFlagged, "true")
	page.expectQuietConsole()
}

func TestHealthGivesTheCauseWhenRedisRefuses(t *testing.T) {
	redis := redistest.Real(t)
	page := openTab(t, startApp(t, appSetup{redis: redis.Client()}).site.url+"#view=health")
	const ofRedis = "#outage, #shortfalls strong, #process dl > :first-child"
	const allIsWell = "No known reason Redis Reachable 0 repairs"
	page.awaitText(ofRedis, allIsWell)

	testkit.Must(t, redis.Do("CONFIG", "SET", "maxmemory", "1").Err())
	page.awaitText(ofRedis, "Redis has reached maxmemory.* Redis takes no marks Redis In trouble Redis has reached maxmemory.*")
	page.expectNow(isFlagged, "true")

	testkit.Must(t, redis.Do("CONFIG", "SET", "maxmemory", "0").Err())
	testkit.Must(t, redis.Do("ACL", "SETUSER", "default", "-evalsha", "-eval").Err())
	page.awaitText(ofRedis, "the Redis user lacks .* Redis cannot be read Redis Unusable the Redis user lacks .*")

	testkit.Must(t, redis.Do("ACL", "SETUSER", "default", "+@all").Err())
	page.awaitText(ofRedis, allIsWell)
	page.await(isFlagged, "false")
}
