package store

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

const checkpointContent = "what a reader has made of the log"

func saveAt(t *testing.T, series Series, sequences ...int) {
	for _, n := range sequences {
		c, last := Checkpoint{Content: []byte(checkpointContent)}, span(n, n)[0]
		c.Pass(last)
		series.Save(t.Context(), c, last)
	}
}

func wantFound(t *testing.T, log *Log, want events.Sequence) {
	t.Helper()
	got := log.Checkpoints("test").Find(t.Context(), nil)
	if got.Sequence != want || want > 0 && (string(got.Content) != checkpointContent || !got.Latest.Equal(time.Unix(int64(want), 0))) {
		t.Fatalf("found %+v, want the checkpoint at %d", got, want)
	}
}

func checkpointedSample(t *testing.T) (*Log, string) {
	log := prod(t, openDaemon(t))
	fillSample(t, log)
	series := log.Checkpoints("test")
	saveAt(t, series, 5, 10)
	wantFound(t, log, 10)
	all, _ := series.list()
	return log, series.path(all[1].fileName())
}

func TestCheckpointIsSealedAndOutlastsARestart(t *testing.T) {
	log, path := checkpointedSample(t)
	if content, err := os.ReadFile(path); err != nil || !bytes.HasPrefix(content, []byte("age-encryption.org")) || bytes.Contains(content, []byte("reader")) {
		t.Fatalf("the file holds %q, %v", content, err)
	}
	must(t, log.store.Close())
	wantFound(t, prod(t, open(t, Options{Dir: string(log.store.folder)})), 10)
}

func TestUnfitCheckpointGivesWayToTheOneBefore(t *testing.T) {
	rename := func(old, new string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			must(t, os.Rename(path, filepath.Join(filepath.Dir(path), strings.Replace(filepath.Base(path), old, new, 1))))
		}
	}
	for name, harm := range map[string]func(*testing.T, string){
		"flipped bit":    func(t *testing.T, path string) { edit(t, path, flipLast) },
		"damaged header": func(t *testing.T, path string) { edit(t, path, func(b []byte) []byte { b[40] ^= 1; return b }) },
		"cut file":       func(t *testing.T, path string) { edit(t, path, cutLast) },
		"emptied file":   func(t *testing.T, path string) { edit(t, path, cutAll) },
		"deleted file":   func(t *testing.T, path string) { must(t, os.Remove(path)) },
		"another build":  rename(thisBuild(), "0123456789abcdef"),
		"another event":  rename("-10-", "-11-"),
		"beyond the end": rename("-10-", "-99-"),
		"another time":   rename("-1970", "-1971"),
	} {
		t.Run(name, func(t *testing.T) {
			log, path := checkpointedSample(t)
			harm(t, path)
			wantFound(t, log, 5)

			saveAt(t, log.Checkpoints("test"), 10)
			if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 2 {
				t.Errorf("the files are %v", files)
			}
		})
	}
}

func TestCheckpointFitsNoOtherLog(t *testing.T) {
	copyCheckpoints := func(from, to folder) {
		must(t, os.CopyFS(to.path(checkpointsDir), os.DirFS(from.path(checkpointsDir))))
	}
	t.Run("imported", func(t *testing.T) {
		log, _ := checkpointedSample(t)
		s := open(t, Options{Dir: t.TempDir(), KeyFile: log.store.keyFile})
		_, _, err := s.Import(t.Context(), bytes.NewReader(export(t, log)), func(*Log) error { return nil })
		must(t, err)
		copyCheckpoints(log.store.folder, s.folder)
		wantFound(t, prod(t, s), 0)
	})
	t.Run("an older copy that goes its own way", func(t *testing.T) {
		f := sampleFolder(t)
		older, log := copyOf(t, f), prod(t, open(t, Options{Dir: string(f)}))
		next := span(sampleEvents+1, sampleEvents+1)
		must(t, log.Append(t.Context(), next))
		saveAt(t, log.Checkpoints("test"), 5, sampleEvents+1)
		copyCheckpoints(f, older)

		log = prod(t, open(t, Options{Dir: string(older)}))
		next[0].Data = []byte("{}")
		must(t, log.Append(t.Context(), next))
		wantFound(t, log, 5)
	})
}

func TestCommandReadsTheHoldersCheckpointsAndLeavesThemAlone(t *testing.T) {
	log, _ := checkpointedSample(t)
	attached := prod(t, attach(t, log.store))
	saveAt(t, attached.Checkpoints("test"), 15)
	wantFound(t, attached, 10)
}

func TestCheckpointsAreThinnedEvenlyAndTheNewestStays(t *testing.T) {
	log := prod(t, openDaemon(t))
	fillSample(t, log)
	series := Series{log, "test", 5}
	for n := 1; n <= sampleEvents; n++ {
		saveAt(t, series, n)
	}
	all, _ := series.list()
	before := events.Sequence(0)
	for _, c := range all {
		if c.Sequence-before > 2*sampleEvents/5 {
			t.Errorf("there is none between %d and %d", before, c.Sequence)
		}
		before = c.Sequence
	}
	if len(all) != 5 || before != sampleEvents {
		t.Errorf("%d are left, up to %d", len(all), before)
	}

	must(t, os.Truncate(series.path(all[0].fileName()), maxSeriesSize))
	must(t, series.prune())
	if left, _ := series.list(); slices.ContainsFunc(left, func(c Checkpoint) bool { return c.Sequence == all[0].Sequence }) {
		t.Errorf("the series is left too large: %v", left)
	}
}

func TestCheckpointThatCannotBeStoredIsNoError(t *testing.T) {
	log := prod(t, openDaemon(t))
	fillSample(t, log)
	must(t, os.WriteFile(log.store.folder.path(checkpointsDir), nil, 0o600))
	saveAt(t, log.Checkpoints("test"), 5)
	wantFound(t, log, 0)
	wantSample(t, log)
}

func TestSummaryReadsOnlyWhatIsNew(t *testing.T) {
	log := prod(t, openDaemon(t))
	fillSample(t, log)
	last := sampleEvents
	for _, step := range []struct{ added, read int }{{CheckpointInterval, sampleEvents + CheckpointInterval}, {0, 0}, {3, 3}} {
		must(t, log.Append(t.Context(), span(last+1, last+step.added)))
		last += step.added
		read := 0
		sum, err := Summarize(t.Context(), log, "sum", func(sum *int, event events.Event) { *sum, read = *sum+int(event.Sequence), read+1 })
		if err != nil || sum != last*(last+1)/2 || read != step.read {
			t.Fatalf("of %d events, %d were read and sum up to %d, %v", last, read, sum, err)
		}
	}
}

func TestBuildsAreToldApart(t *testing.T) {
	program, err := os.Open(os.Args[0])
	must(t, err)
	defer program.Close()
	if identifyBuild(program) != thisBuild() || thisBuild() == "" {
		t.Errorf("this build is %q", thisBuild())
	}
	if read, _ := program.Seek(0, 1); read > 1<<20 {
		t.Errorf("Go's id was not found, and %d bytes were read", read)
	}
	withoutID := strings.Repeat("\x00", 1<<20)
	if identifyBuild(strings.NewReader(withoutID+"a")) == identifyBuild(strings.NewReader(withoutID+"b")) {
		t.Error("programs without an id are taken for the same")
	}
}
