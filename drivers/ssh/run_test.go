package ssh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"
)

func everyByte(times int) []byte {
	values := make([]byte, 256)
	for i := range values {
		values[i] = byte(i)
	}
	return bytes.Repeat(values, times)
}

// stalledInput calls reached once the script has been sent, and then gives nothing more.
type stalledInput struct {
	ctx     context.Context
	reached func()
}

func (s stalledInput) Read([]byte) (int, error) {
	s.reached()
	<-s.ctx.Done()
	return 0, io.EOF
}

func TestLauncherHoldsNothingThatShellsQuoteDifferently(t *testing.T) {
	for _, script := range []string{loginScript, rootScript, relayScript} {
		if line := flatten(script); strings.ContainsAny(line, "'\\!\n") {
			t.Errorf("a quote, backslash, \"!\" or line break is in: %s", line)
		}
	}
}

func TestEveryLoginShellGivesTheSameBytesAndStatus(t *testing.T) {
	for _, shell := range []string{"sh", "bash", "dash", "zsh", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			path, err := exec.LookPath(shell)
			if err != nil {
				t.Skip("not installed")
			}
			f := newFixture(t)
			s := f.server(func(s *server) { s.shell = path })
			result := f.run(s.target(), Command{Script: "printf %s '\"$HOME! * \\n\né' >&2; cat; exit 7\n\n", Stdin: bytes.NewReader(everyByte(1))})
			equal(t, "stdout", string(result.Stdout), string(everyByte(1)))
			equal(t, "stderr", string(result.Stderr), "\"$HOME! * \\n\né")
			equal(t, "exit", result.Exit, 7)
			equal(t, "exec requests", s.ran.Load(), 1)
			equal(t, "command line", s.commandLine.Load().(string), launcher+" -n")
		})
	}
}

func TestNoisyLoginChangesNeitherOutputNorEnvironment(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) {
		s.startUp = "printf welcome; printf 'no line end' >&2; umask 000; set -x; "
	})
	result := f.run(s.target(), Command{Script: `echo "$PWD $PATH $LC_ALL $(umask) $#"`})
	equal(t, "stdout", string(result.Stdout), "/ /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin C 0077 0\n")
	equal(t, "stderr", string(result.Stderr), "")
}

func TestLongScriptLeavesAllOfItsInput(t *testing.T) {
	f := newFixture(t)
	input := everyByte(12 << 10) // more than a channel's window
	script := strings.Repeat("# more than a command line can hold\n", 8000) + "dd bs=3 count=1 iflag=fullblock 2>/dev/null; cat"
	result := f.run(f.server().target(), Command{Script: script, Stdin: bytes.NewReader(input)})
	equal(t, "output is the input", bytes.Equal(result.Stdout, input), true)
}

func TestScriptMayLeaveItsInputUnread(t *testing.T) {
	f := newFixture(t)
	result := f.run(f.server().target(), Command{Script: "exit 3", Stdin: bytes.NewReader(everyByte(32 << 10))})
	equal(t, "exit", result.Exit, 3)
}

func TestHalfAScriptDoesNotRun(t *testing.T) {
	whole := envelope("mark", "echo first\necho second", "0")
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", flatten(rootScript), "reckon")
	shell.Stdin = strings.NewReader(whole[:len(whole)-5])
	output, err := shell.Output()
	if err == nil || len(output) > 0 {
		t.Errorf("got %q and %v, want no output and a failure", output, err)
	}
}

func TestOnlyTheEndOfHugeOutputIsKept(t *testing.T) {
	f := newFixture(t)
	result := f.run(f.server().target(), Command{Script: "head -c 6000000 /dev/zero; echo end"})
	equal(t, "size", len(result.Stdout), maxOutput)
	equal(t, "has the end", bytes.HasSuffix(result.Stdout, []byte("end\n")), true)
	equal(t, "Truncated", result.Truncated, true)
}

func TestFrameIsFoundHoweverTheStreamIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(MARK|MAR|:en|:begi|\n| |.)*`)
		noise, output := text.Draw(t, "noise"), text.Draw(t, "output")
		if strings.Contains(noise, "MARK:begin") || strings.Contains(output, "MARK:end") {
			t.Skip("a real mark is random")
		}
		var pieces []io.Reader
		for rest := noise + "MARK:begin\n" + output + "MARK:end 42\n" + noise; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		got := (&stream{source: io.MultiReader(pieces...)}).frame("MARK", nil)
		if string(got.output) != output || got.status != "42" {
			t.Fatalf("got %q and %q", got.output, got.status)
		}
	})
}

func TestRunReturnsWhenItsContextEnds(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := f.pool.Client(s.target()).Run(ctx, Command{Script: "cat", Stdin: stalledInput{t.Context(), cancel}})
	equal(t, "error", err, context.Canceled)
	f.works(s.target())
	equal(t, "logins", s.logins.Load(), 1)
}

func TestUnreadableInputFailsTheRun(t *testing.T) {
	f := newFixture(t)
	broken := errors.New("bad disk")
	_, err := f.pool.Client(f.server().target()).Run(t.Context(), Command{Script: "cat", Stdin: iotest.ErrReader(broken)})
	if !errors.Is(err, broken) {
		t.Errorf("got %v, want the reader's error", err)
	}
}

func TestKilledCommandIsNotMistakenForOneThatEnded(t *testing.T) {
	f := newFixture(t)
	_, err := f.pool.Client(f.server().target()).Run(t.Context(), Command{Script: "kill -9 $$"})
	equal(t, "Sent", wantProblem(t, err, Unreachable, "was killed").Sent, true)
}

func TestAccountWithoutAShellIsNamed(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) { s.startUp = "echo This account is currently not available.; exit 1; " })
	f.fails(s.target(), LoginRefused, "ops gets no shell", "currently not available")
}

func TestLoginShellThatHangsIsGivenUpOn(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.busy = 50 * time.Millisecond
	s := f.server(func(s *server) { s.startUp = "while read -r line; do :; done; " })
	f.fails(s.target(), Unreachable, "start-up files")
}

func TestCommandsTakeTurnsWhereOneSessionIsAllowed(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) { s.maxSessions = 1 })
	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			_, err := f.pool.Client(s.target()).Run(t.Context(), Command{Script: "false"})
			return err
		})
	}
	check(t, group.Wait())
	equal(t, "exec requests", s.ran.Load(), 6)
	equal(t, "logins", s.logins.Load(), 1)
}

func TestOutputOfAnyLengthIsStreamedWhole(t *testing.T) {
	content := everyByte(2 * maxOutput / 256)
	framed := slices.Concat([]byte("noise\nM:begin\n"), content, []byte("M:end 7\n"))
	for _, source := range []io.Reader{bytes.NewReader(framed), io.MultiReader(bytes.NewReader(framed[:len(framed)-20]), iotest.OneByteReader(bytes.NewReader(framed[len(framed)-20:])))} {
		var got bytes.Buffer
		if read := (&stream{source: source}).frame("M", &got); read.status != "7" || !bytes.Equal(got.Bytes(), content) {
			t.Errorf("got %d of %d bytes, and the status %q", got.Len(), len(content), read.status)
		}
	}
	if read := (&stream{source: bytes.NewReader(framed[:len(framed)/2])}).frame("M", io.Discard); read.status != "" {
		t.Errorf("half of the output has the status %q", read.status)
	}
}
