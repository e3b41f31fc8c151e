package sidecar

import "testing"

func TestSpoolsAreApartForEachRedisAndPrefixWhateverTheCredentials(t *testing.T) {
	places := map[string]string{}
	for _, same := range [][]string{
		{"redis://cache", "rediss://user:pass@CACHE:6379/0?dial_timeout=1s", "redis://:other@cache:6379/", "redis://cache?db=0"},
		{"redis://cache/1", "redis://cache?db=1"},
		{"redis://cache:6380"},
		{"redis://other"},
		{"unix:///run/redis.sock", "unix://user:pass@/run/redis.sock?db=0"},
		{"unix:///run/redis.sock?db=1"},
		{"redis://[::1]:1?addr=b:2", "redis://b:2?addr=[::1]:1"},
		{"redis://s:26379?master_name=main", "redis://:a@s:26379/0?master_name=main&username=u&password=p"},
		{"redis://s:26379?master_name=other"},
	} {
		for _, prefix := range []string{"rollcall", "other"} {
			name := poolName(RedisConfig{URL: same[0]}, prefix)
			if earlier, taken := places[name]; taken {
				t.Errorf("%s with the prefix %s shares the spools of %s", same[0], prefix, earlier)
			}
			places[name] = same[0]
			for _, url := range same {
				if poolName(RedisConfig{URL: url}, prefix) != name {
					t.Errorf("%s does not share the spools of %s", url, same[0])
				}
			}
		}
	}
	// A later release has to find what this one has spooled.
	if name := poolName(RedisConfig{URL: "redis://cache"}, "rollcall"); name != "faf6091751b0c66d" {
		t.Errorf("the folder is now called %s", name)
	}
}
