package store

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/rs/zerolog"
)

// serverLog is the embedded server's logger, and its only way to report that
// it could not start or could not write: it answers such a write with silence.
type serverLog struct {
	logger zerolog.Logger
	fail   func(error)
}

func (l serverLog) Tracef(format string, args ...any)  { l.logger.Trace().Msgf(format, args...) }
func (l serverLog) Debugf(format string, args ...any)  { l.logger.Trace().Msgf(format, args...) }
func (l serverLog) Noticef(format string, args ...any) { l.logger.Trace().Msgf(format, args...) }

func (l serverLog) Warnf(format string, args ...any) {
	// The passwords are long and random, and no file of the server's holds them.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.logger.Warn().Msgf(format, args...)
	}
}

func (l serverLog) Errorf(format string, args ...any) {
	l.logger.Error().Msgf(format, args...)
	if err, ok := errors.AsType[*fs.PathError](errorAmong(args)); ok {
		l.fail(err)
	}
}

func (l serverLog) Fatalf(format string, args ...any) {
	err := errorAmong(args)
	if err == nil {
		err = fmt.Errorf(format, args...)
	}
	l.fail(err)
}

func errorAmong(args []any) error {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			return err
		}
	}
	return nil
}
