package host

import (
	"context"
	_ "embed"
	"io"

	"github.com/reckon/reckon/drivers/ssh"
)

//go:embed fetch.sh
var fetchScript string

// Fetch runs a script that changes nothing which a probe or an action could notice,
// and streams its output. Actions may run beside it. The script's failure is the
// reader's last error; closing the reader gives the script up.
func Fetch(ctx context.Context, runner Runner, warrant Warrant, script Script) io.ReadCloser {
	reader, writer := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, err := run(ctx, runner, limit{seconds: warrant.seconds()}, ssh.Command{
			Script: warrant.vars().assignments() + script.Vars.assignments() + fetchScript + script.Body, Stdout: writer,
		})
		writer.CloseWithError(err)
	}()
	return fetched{reader, cancel}
}

type fetched struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (f fetched) Close() error {
	f.cancel()
	return f.PipeReader.Close()
}
