package config

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// watched is a file under Watch. Its clock is synctest's, so no test really waits.
type watched struct {
	*testing.T
	path     string
	reread   chan os.Signal
	readings <-chan Reading
}

func watchFile(t *testing.T, content string, test func(w watched)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := watched{T: t, path: filepath.Join(t.TempDir(), "cluster.yaml"), reread: make(chan os.Signal)}
		w.write(content)
		w.readings = Watch(t.Context(), w.path, w.reread)
		w.expect(0, content)
		time.Sleep(pollInterval / 2) // so that edits fall between polls
		test(w)
	})
}

func (w watched) write(content string) { writeFile(w.T, w.path, content) }

// expect lets time pass, and checks all that is sent meanwhile.
func (w watched) expect(within time.Duration, want ...string) {
	w.Helper()
	var got []string
	for end := time.After(within + time.Millisecond); ; {
		select {
		case reading := <-w.readings:
			if errors.Is(reading.Err, fs.ErrNotExist) {
				got = append(got, "missing")
				continue
			}
			got = append(got, string(reading.content))
		case <-end:
			equal(w.T, got, want)
			return
		}
	}
}

func TestWatchNoticesEveryWayToSave(t *testing.T) {
	saves := map[string]func(w watched, content string){
		"in place": watched.write,
		"truncate and write": func(w watched, content string) {
			w.write("")
			w.expect(pollInterval)
			w.write(content)
		},
		"remove and write": func(w watched, content string) {
			must(w.T, os.Remove(w.path))
			w.expect(time.Second)
			w.write(content)
		},
		"rename": func(w watched, content string) {
			writeFile(w.T, w.path+".new", content)
			must(w.T, os.Rename(w.path+".new", w.path))
		},
		"symlink swap": func(w watched, content string) {
			target := filepath.Join(w.TempDir(), "target")
			writeFile(w.T, target, content)
			must(w.T, os.Symlink(target, w.path+".new"))
			must(w.T, os.Rename(w.path+".new", w.path))
		},
		"same size and time": func(w watched, content string) {
			info, err := os.Stat(w.path)
			must(w.T, err)
			w.write(content)
			must(w.T, os.Chtimes(w.path, info.ModTime(), info.ModTime()))
		},
	}
	for name, save := range saves {
		for size, padding := range map[string]string{"small": "", "big": strings.Repeat("#", smallFileSize)} {
			t.Run(name+"/"+size, func(t *testing.T) {
				watchFile(t, "one"+padding, func(w watched) {
					for _, content := range []string{"two" + padding, "one" + padding} {
						w.expect(5 * time.Second)
						awaitNewStamp(w.T, w.path)
						save(w, content)
						w.expect(2*pollInterval, content)
					}
				})
			})
		}
	}
}

// awaitNewStamp returns once the file system's clock, which synctest does not
// move, has left the tick in which the file last changed.
func awaitNewStamp(t *testing.T, path string) {
	t.Helper()
	touch := func() time.Time {
		writeFile(t, path+".clock", "x")
		info, err := os.Stat(path + ".clock")
		must(t, err)
		return info.ModTime()
	}
	for start, now := touch(), touch(); !now.After(start); {
		now = touch()
	}
}

func TestWatchIgnoresASaveThatChangesNothing(t *testing.T) {
	watchFile(t, "one", func(w watched) {
		must(w.T, os.Remove(w.path))
		w.expect(time.Second)
		w.write("one")
		w.expect(5 * time.Second)
	})
}

func TestWatchReportsALastinglyMissingFileOnce(t *testing.T) {
	watchFile(t, "one", func(w watched) {
		must(w.T, os.Remove(w.path))
		w.expect(10*time.Second, "missing")
		w.write("one")
		w.expect(2*pollInterval, "one")
	})
}

func TestWatchSendsTheContentAgainOnASignal(t *testing.T) {
	watchFile(t, "one", func(w watched) {
		w.reread <- syscall.SIGHUP
		w.expect(time.Second, "one")
		close(w.reread)
		w.expect(time.Second)
	})
}

func TestWatchGivesASlowReceiverOnlyTheNewest(t *testing.T) {
	watchFile(t, "one", func(w watched) {
		for _, content := range []string{"two", "three"} {
			w.write(content)
			time.Sleep(time.Second)
		}
		w.expect(time.Second, "three")
	})
}

func TestWatchStartsWithAnErrorAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		readings := Watch(ctx, filepath.Join(t.TempDir(), "gone.yaml"), nil)
		if first := <-readings; !errors.Is(first.Err, fs.ErrNotExist) {
			t.Errorf("the first reading is %+v, want fs.ErrNotExist", first)
		}
		cancel()
		if reading, open := <-readings; open {
			t.Errorf("got %+v after the end", reading)
		}
	})
}

func TestBigFileAtRestIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	writeFile(t, path, strings.Repeat("#", smallFileSize+1))
	if _, ok := stampOf(path); !ok {
		t.Skip("this system has no stamps")
	}
	reads := 0
	p := newPoller(path)
	p.read = func(path string) ([]byte, error) {
		reads++
		return readFile(path)
	}
	for range 10 * stampPolls {
		p.poll()
	}
	equal(t, reads, 1+stampPolls)
}
