package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/calendar"
)

const defaultListen = "127.0.0.1:8080"

// defaultData is a variable so that the image's build can set it.
// As ROLLCALL_DATA, it would conflict with --demo and --ephemeral.
var defaultData = "./rollcall-data"

// serveCommand has the flags of serve. An empty variable counts as unset, except for the flags tagged "nonempty".
// There it is most likely a missing secret, and the default would misplace the marks or open the server.
type serveCommand struct {
	Listen           string            `default:"${listen}" help:"HOST:PORT to serve on, where port 0 picks a free one, or unix:///PATH."`
	StatsD           []string          `name:"statsd" placeholder:"URL" help:"Take StatsD sets, such as active:42|s, as marks on udp://HOST:PORT or unixgram:///PATH. For several, repeat the flag or put commas between. nginx needs UDP."`
	StatsDEvents     []string          `name:"statsd-events" placeholder:"EVENT" help:"The names and patterns that StatsD may mark. Default: active."`
	StatsDPublic     bool              `name:"statsd-public" help:"Allow --statsd beyond loopback, though it has no token."`
	Redis            secret            `nonempty:"" placeholder:"URL" help:"A redis://, rediss:// or unix:// URL. Default: an embedded store, kept in --data."`
	Data             string            `nonempty:"" placeholder:"FOLDER" help:"Where the embedded store is kept, by one process; with --redis, the spools of any number. Default: ${data}."`
	Ephemeral        bool              `help:"Keep the embedded store only in memory, so that nothing is left after exit."`
	SaveInterval     duration          `default:"${save_interval}" help:"How often the backup in --data is brought up to date. A log keeps the marks in between."`
	RedisMode        sidecar.RedisMode `default:"single" enum:"single,cluster,sentinel" help:"One of single, cluster and sentinel. Add more nodes or sentinels to the URL with addr=HOST:PORT; sentinel needs master_name=NAME."`
	RedisCA          string            `name:"redis-ca" placeholder:"FILE" help:"PEM certificates to trust for rediss://. Default: the system's."`
	RedisCert        string            `placeholder:"FILE" help:"PEM certificate to show to Redis, for mutual TLS."`
	RedisKey         secret            `placeholder:"FILE" help:"PEM private key of --redis-cert."`
	AllowEviction    bool              `help:"Start a new namespace even on a Redis whose allkeys-* policy may evict history and undo erases."`
	Prefix           string            `nonempty:"" default:"rollcall" help:"Namespace that starts every key."`
	Zone             zone              `nonempty:"" placeholder:"NAME" help:"IANA zone of hours and days. Default: as recorded, else UTC."`
	KeepMinutes      duration          `placeholder:"DURATION" help:"How long minutes are kept. Default: as recorded, else 2h."`
	KeepHours        duration          `placeholder:"DURATION" help:"How long hours are kept. Default: as recorded, else 8d."`
	KeepDays         duration          `placeholder:"DURATION" help:"How long days are kept. Default: as recorded, else 400d."`
	FlushInterval    duration          `default:"1s" help:"How often marks are sent to Redis."`
	MaxBuffer        byteSize          `default:"256MiB" help:"Memory for marks not yet delivered."`
	MaxNames         *int              `placeholder:"N" help:"Most IDs other than integers below 2^28, so that a bug cannot fill Redis. Past it, new ones are refused. Default: 10 million, or what fits in half of Redis's memory limit."`
	MaxEvents        int               `default:"10000" help:"Most named events. Past it, new ones are refused."`
	Spool            string            `nonempty:"" placeholder:"FOLDER" help:"Keep marks that Redis cannot take there, and not in --data. One process per folder."`
	NoSpool          bool              `help:"Keep marks that Redis cannot take only in memory, so that a stop during an outage loses them."`
	Cache            byteSize          `default:"64MiB" help:"Memory for pages kept from earlier queries, and for names."`
	Bridge           string            `placeholder:"PREFIX" help:"Share users with hand-written minute bitmaps named PREFIX:TIME. Needs --zone."`
	BridgeTimeFormat string            `default:"%Y-%m-%dT%H:%M:%S" help:"How those keys spell their minute, for strftime."`
	Token            secret            `nonempty:"" help:"Bearer token that allows everything. With any token set, only the health probes and the dashboard's page need none."`
	MarkToken        secret            `nonempty:"" help:"Bearer token that allows only marks."`
	ReadToken        secret            `nonempty:"" help:"Bearer token that allows only queries, the dashboard and the metrics."`
	NoAuth           bool              `help:"Allow listening beyond loopback without --token."`
	Demo             bool              `help:"Simulate users and nine weeks of history, to try the dashboard. Nothing is kept."`
	ShutdownTimeout  duration          `default:"8s" help:"Time to finish requests and flush after SIGTERM."`
	LogLevel         zapcore.Level     `default:"info" help:"One of debug, info, warn and error."`
}

func (s *serveCommand) Run(ctx context.Context, term console) error {
	if s.Demo && s.Bridge != "" {
		return errors.New("--demo runs only on the embedded Redis, which no other service shares; " +
			"remove --bridge, or --demo")
	}
	if s.Bridge != "" && s.Zone.location == nil {
		return errors.New("--bridge needs --zone: name the zone in which the other service spells its keys")
	}
	keep := calendar.Keep{time.Duration(s.KeepMinutes), time.Duration(s.KeepHours), time.Duration(s.KeepDays)}
	if err := keep.CheckUnits(); err != nil {
		return err
	}
	data, err := s.dataFolder()
	if err != nil {
		return err
	}
	// Signals are caught until the end, so that a second signal cannot cut the last flush short.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	log := newLogger(term.err, s.LogLevel)
	redis.SetLogger(redisLogger{log.Named("go-redis").Sugar()})
	gin.SetMode(gin.ReleaseMode)

	return sidecar.Run(ctx, sidecar.Config{
		Listen: s.Listen,
		StatsD: sidecar.StatsDConfig{Addresses: s.StatsD, Events: s.StatsDEvents, Public: s.StatsDPublic},
		Redis: sidecar.RedisConfig{
			URL:      string(s.Redis),
			Mode:     s.RedisMode,
			CAFile:   s.RedisCA,
			CertFile: s.RedisCert,
			KeyFile:  string(s.RedisKey),
		},
		Data:            data,
		SaveInterval:    time.Duration(s.SaveInterval),
		Spool:           s.Spool,
		Token:           string(s.Token),
		MarkToken:       string(s.MarkToken),
		ReadToken:       string(s.ReadToken),
		NoAuth:          s.NoAuth,
		Demo:            s.Demo,
		ShutdownTimeout: time.Duration(s.ShutdownTimeout),
		Aggregator:      s.aggregatorOptions(),
		Log:             log,
	})
}

// dataFolder returns "" where nothing is to be kept on disk.
func (s *serveCommand) dataFolder() (string, error) {
	switch {
	case s.Ephemeral && s.Redis != "":
		return "", errors.New("--ephemeral is for the embedded store, which is not used with --redis; " +
			"to write nothing to disk, use --no-spool")
	case s.Ephemeral && s.Data != "":
		return "", errors.New("--ephemeral keeps nothing, but --data names a folder; remove one of them")
	case s.NoSpool && s.Redis == "":
		return "", errors.New("--no-spool needs --redis, since the embedded store has no spool; " +
			"to write nothing to disk, use --ephemeral")
	case s.NoSpool && s.Spool != "":
		return "", errors.New("--no-spool turns off the spool that --spool names; remove one of them")
	case s.Ephemeral, s.NoSpool:
		return "", nil
	case s.Demo:
		return s.Data, nil // for the sidecar to refuse
	}
	return cmp.Or(s.Data, defaultData), nil
}

func (s *serveCommand) aggregatorOptions() []aggregator.Option {
	options := []aggregator.Option{
		aggregator.WithPrefix(s.Prefix),
		aggregator.WithFlushInterval(time.Duration(s.FlushInterval)),
		aggregator.WithMaxBuffer(int64(s.MaxBuffer)),
		aggregator.WithMaxEvents(s.MaxEvents),
		aggregator.WithCacheSize(int64(s.Cache)),
		aggregator.WithKeep(aggregator.Keep{
			Minutes: time.Duration(s.KeepMinutes),
			Hours:   time.Duration(s.KeepHours),
			Days:    time.Duration(s.KeepDays),
		}),
	}
	if s.MaxNames != nil {
		options = append(options, aggregator.WithMaxNames(*s.MaxNames))
	}
	if s.AllowEviction {
		options = append(options, aggregator.WithAllowEviction())
	}
	if s.Zone.location != nil {
		options = append(options, aggregator.WithZone(s.Zone.location))
	}
	if s.Bridge != "" {
		options = append(options, aggregator.WithBridge(s.Bridge, s.BridgeTimeFormat))
	}
	return options
}

// newLogger writes JSON lines, in which no user's text can pose as another entry.
func newLogger(to io.Writer, level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(to)), level))
}

// redisLogger demotes go-redis's line for each failed dial; the flusher reports an outage itself.
type redisLogger struct {
	log *zap.SugaredLogger
}

func (r redisLogger) Printf(_ context.Context, format string, args ...any) {
	r.log.Debugf(format, args...)
}
