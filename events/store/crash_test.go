package store

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/reckon/reckon/events"
)

// These turn the test binary into a process that uses a store until it is killed.
const (
	childJobVariable = "RECKON_TEST_CHILD_JOB"
	childDirVariable = "RECKON_TEST_CHILD_DIR"
)

var soak = flag.Bool("soak", false, "damage every byte of an archive, and kill at more moments")

// ifSoak picks how thorough an exhaustive test is.
func ifSoak[T any](full, usual T) T {
	if *soak {
		return full
	}
	return usual
}

func TestMain(m *testing.M) {
	job, ok := map[string]func(context.Context, *Store) error{
		"write":  writeForever,
		"import": importForever,
		"seal":   sealAndStall,
	}[os.Getenv(childJobVariable)]
	if !ok {
		m.Run()
		return
	}
	fmt.Println(0)
	s, err := Open(context.Background(), Options{Dir: os.Getenv(childDirVariable), Listen: anyPort, Role: RoleDaemon})
	if err == nil {
		err = job(context.Background(), s)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// crashRound is how many events writeForever appends in a round: one alone, the rest as a batch.
const crashRound = 100

// writeForever prints the sequence that each append ends with, once it is acknowledged.
func writeForever(ctx context.Context, s *Store) error {
	log, err := s.CreateLog(ctx, "prod")
	if err != nil {
		return err
	}
	last := 0
	if err := log.Replay(ctx, func(events.Event) error { last++; return nil }); err != nil {
		return err
	}
	for {
		next := last + 1
		if last%crashRound != 0 {
			next = last + crashRound - 1
		} else if _, err := log.PutBlob(ctx, randomBytes(100)); err != nil {
			return err
		} else if err := log.PutKey(ctx, "key-"+strconv.Itoa(rand.Int()), nil); err != nil {
			return err
		}
		if err := log.Append(ctx, span(last+1, next)); err != nil {
			return err
		}
		last = next
		fmt.Println(last)
	}
}

// importForever imports the folder's archive, and stalls just before the log would count.
func importForever(ctx context.Context, s *Store) error {
	archive, err := os.ReadFile(s.folder.path("archive"))
	if err != nil {
		return err
	}
	_, _, err = s.Import(ctx, bytes.NewReader(archive), func(*Log) error {
		fmt.Println(1)
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	})
	return err
}

// sealAndStall says when it begins.
func sealAndStall(ctx context.Context, s *Store) error {
	fmt.Println(1)
	if err := s.Seal(ctx, "prod"); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// killAfter runs a job and kills it a while after it has printed that many
// numbers. It returns the last number of all.
func killAfter(t *testing.T, job, dir string, numbers int, delay time.Duration) int {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childJobVariable+"="+job, childDirVariable+"="+dir)
	var stderr bytes.Buffer
	child.Stderr = &stderr
	_, err := child.StdinPipe()
	must(t, err)
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())

	last := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		last, err = strconv.Atoi(lines.Text())
		must(t, err)
		if numbers--; numbers == 0 {
			time.AfterFunc(delay, func() { _ = child.Process.Kill() })
		}
	}
	if err := child.Wait(); child.ProcessState.Exited() {
		t.Fatalf("the child ended by itself: %v\n%s", err, &stderr)
	}
	return last
}

func TestKillAtAnyMomentLosesNothingAndRaisesNoAlarm(t *testing.T) {
	var dir string
	for round := range ifSoak(24, 9) {
		// Each folder's first process is killed while it starts, the rest while they write.
		numbers, delay := 2, rand.N(10*time.Millisecond)
		if round%3 == 0 {
			dir, numbers, delay = t.TempDir(), 1, rand.N(40*time.Millisecond)
		}
		acknowledged := killAfter(t, "write", dir, numbers, delay)

		_, err := Attach(t.Context(), Options{Dir: dir})
		wantIs(t, err, ErrNoDaemon)

		s := open(t, Options{Dir: dir})
		log := prod(t, s)
		got, err := log.Verify(t.Context())
		must(t, err)
		if got.Events < acknowledged || got.Events%crashRound > 1 {
			t.Fatalf("the log has %d events; %d were acknowledged, and batches end at multiples of %d", got.Events, acknowledged, crashRound)
		}
		must(t, s.Close())
	}
}

func TestKilledDaemonIsNotTakenForTheNextHolder(t *testing.T) {
	f := folder(t.TempDir())
	killAfter(t, "write", string(f), 2, 0)

	// A new holder has the lock, and has not yet replaced the dead daemon's record.
	next := flock.New(f.path(lockFile))
	must(t, next.Lock())
	defer func() { must(t, next.Unlock()) }()

	_, err := Attach(t.Context(), Options{Dir: string(f)})
	wantIs(t, err, ErrNoDaemon)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = Open(ctx, Options{Dir: string(f)})
	wantIs(t, err, context.DeadlineExceeded)
}

func TestKilledImportLeavesNoLog(t *testing.T) {
	archive, keyFile := sampleArchive(t)
	f := folder(t.TempDir())
	must(t, os.WriteFile(f.path("archive"), archive, 0o600))
	must(t, os.Link(keyFile, f.path("reckon.key")))
	killAfter(t, "import", string(f), 2, 0)

	s := open(t, Options{Dir: string(f)})
	wantNoClusters(t, s)
	_, _, err := s.Import(t.Context(), bytes.NewReader(archive), nil)
	must(t, err)
	wantSample(t, prod(t, s))
}
