package cli

import (
	"context"
	"io"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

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
