package sidecar

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

// withSpoolPool has the aggregator spool under the data folder, apart from those of any
// other Redis or prefix. It must follow the option that sets the prefix.
func withSpoolPool(cfg Config) aggregator.Option {
	return func(c *config.Config) {
		name := poolName(cfg.Redis, c.Prefix)
		c.SpoolPool = filepath.Join(cfg.Data, "spool", name)
		warnOfOtherPools(cfg.Data, name, cfg.Log)
	}
}

// poolName names the folder of spools for a Redis and a prefix. It goes by where the keys are, and not by
// credentials, TLS or tuning, which may change between a stop and the next start.
// Folders outlive a release, so a test pins this.
func poolName(redis RedisConfig, prefix string) string {
	parsed, _ := url.Parse(redis.URL) // the client has been made from it
	query := parsed.Query()
	addresses := []string{parsed.Path}
	database := query.Get("db")
	if parsed.Scheme != "unix" {
		first := cmp.Or(parsed.Hostname(), "localhost") + ":" + cmp.Or(parsed.Port(), "6379")
		addresses = append([]string{first}, query["addr"]...)
		for i, address := range addresses {
			addresses[i] = strings.ToLower(strings.NewReplacer("[", "", "]", "").Replace(address))
		}
		slices.Sort(addresses)
		database = cmp.Or(database, strings.Trim(parsed.Path, "/"))
	}
	location := fmt.Appendf(nil, "%q %q %q %q", slices.Compact(addresses), query.Get("master_name"),
		cmp.Or(database, "0"), prefix)
	sum := sha256.Sum256(location)
	return fmt.Sprintf("%x", sum[:8])
}

// warnOfOtherPools tells of marks that this process will not deliver, as after Redis has moved to another address.
func warnOfOtherPools(dataFolder, ownName string, log *zap.Logger) {
	files, _ := fs.Glob(os.DirFS(dataFolder), "spool/*/*/*.spool") // the pattern is sound
	var others []string
	for _, file := range files {
		if !strings.HasPrefix(file, "spool/"+ownName+"/") {
			others = append(others, filepath.Join(dataFolder, filepath.Dir(file)))
		}
	}
	if len(others) > 0 {
		log.Warn("marks are spooled for another Redis address or prefix; "+
			"if Redis has only moved, deliver each folder by starting once with --spool FOLDER",
			zap.Strings("folders", slices.Compact(others)))
	}
}
