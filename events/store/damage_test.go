package store

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func (f folder) block(k kind, number int) string {
	return filepath.Join(f.streamDir(k, "prod"), "msgs", strconv.Itoa(number)+".blk")
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

func flipMiddle(content []byte) []byte { content[len(content)/2] ^= 1; return content }
func flipLast(content []byte) []byte   { content[len(content)-1] ^= 1; return content }
func cutLast(content []byte) []byte    { return content[:len(content)-1] }
func cutAll([]byte) []byte             { return nil }

// wantNoticed starts twice, since a first start could hide what it found.
func wantNoticed(t *testing.T, f folder) {
	t.Helper()
	for range 2 {
		s := open(t, Options{Dir: string(f)})
		if got, err := s.Clusters(t.Context()); err != nil || !slices.Contains(got, "prod") {
			t.Fatalf("the clusters are %v, %v", got, err)
		}
		_, err := s.Log(t.Context(), "prod")
		wantDamage(t, err)
		wantMessage(t, err, string(f), "reckon log import")
		_, err = s.CreateLog(t.Context(), "prod")
		wantDamage(t, err)
		must(t, s.Close())
	}
}

func TestDamagedMessagesAreNoticedAndSetAsideAsFound(t *testing.T) {
	sample := sampleFolder(t)
	for _, k := range sampleKinds {
		for name, change := range map[string]func([]byte) []byte{
			"flipped bit": flipMiddle, "flipped bit in the last": flipLast, "cut file": cutLast, "emptied file": cutAll,
		} {
			t.Run(k.name+"/"+name, func(t *testing.T) {
				f := copyOf(t, sample)
				edit(t, f.block(k, 1), change)
				found := filesIn(t, f.streamDir(k, "prod"))

				wantNoticed(t, f)
				aside, _ := f.setAside(k.stream("prod"))
				wantFiles(t, aside, found)
			})
		}
	}
}

func TestLostFilesAreNoticed(t *testing.T) {
	sample := sampleFolder(t)
	eventsDir := func(f folder, names ...string) string {
		return filepath.Join(f.streamDir(eventsKind, "prod"), filepath.Join(names...))
	}
	for name, lost := range map[string]func(folder) string{
		"a block":            func(f folder) string { return f.block(eventsKind, 1) },
		"a stream's config":  func(f folder) string { return eventsDir(f, "meta.inf") },
		"the events' folder": func(f folder) string { return eventsDir(f) },
		"the blobs' folder":  func(f folder) string { return f.streamDir(blobsKind, "prod") },
		"the keys' folder":   func(f folder) string { return f.streamDir(keysKind, "prod") },
		"all of JetStream":   func(f folder) string { return f.path(jetstreamDir) },
		"a mark":             func(f folder) string { return f.path(clustersDir, "prod", "events") },
		"all marks":          func(f folder) string { return f.path(clustersDir) },
	} {
		t.Run(name, func(t *testing.T) {
			f := copyOf(t, sample)
			must(t, os.RemoveAll(lost(f)))
			wantNoticed(t, f)
		})
	}
}

func TestDamageIsNoticedAndKeptWhenMarksAreLostToo(t *testing.T) {
	f := sampleFolder(t)
	edit(t, f.block(eventsKind, 1), flipMiddle)
	must(t, os.RemoveAll(f.path(clustersDir)))
	found := filesIn(t, f.streamDir(eventsKind, "prod"))

	wantNoticed(t, f)
	aside, _ := f.setAside(eventsKind.stream("prod"))
	wantFiles(t, aside, found)
}

func TestAlteredMarkIsNoticed(t *testing.T) {
	f := sampleFolder(t)
	edit(t, f.path(clustersDir, "prod", "events"), func(line []byte) []byte { return bytes.Replace(line, []byte("20 "), []byte("00 "), 1) })
	wantNoticed(t, f)
}

func TestStreamFromOlderCopyIsNoticed(t *testing.T) {
	f := sampleFolder(t)
	older := copyOf(t, f)
	s := open(t, Options{Dir: string(f)})
	must(t, prod(t, s).Append(t.Context(), span(sampleEvents+1, sampleEvents+1)))
	must(t, s.Close())

	must(t, os.RemoveAll(f.path(jetstreamDir)))
	must(t, os.Rename(older.path(jetstreamDir), f.path(jetstreamDir)))
	wantNoticed(t, f)
}

func TestHarmlessDamageLosesNothing(t *testing.T) {
	sample := sampleFolder(t)
	index := func(f folder) string { return filepath.Join(f.streamDir(eventsKind, "prod"), "msgs", "index.db") }
	for name, harm := range map[string]func(*testing.T, folder){
		"lost index":    func(t *testing.T, f folder) { must(t, os.Remove(index(f))) },
		"altered index": func(t *testing.T, f folder) { edit(t, index(f), flipMiddle) },
		"torn write": func(t *testing.T, f folder) {
			edit(t, f.block(eventsKind, 1), func(block []byte) []byte { return append(block, block[:50]...) })
		},
		"lost passwords": func(t *testing.T, f folder) { must(t, os.Remove(f.path("operator.password"))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := copyOf(t, sample)
			harm(t, f)
			log := prod(t, open(t, Options{Dir: string(f)}))
			wantSample(t, log)
			must(t, log.Append(t.Context(), span(sampleEvents+1, sampleEvents+1)))
		})
	}
}

func TestEveryFlippedBitAndEveryCutIsFound(t *testing.T) {
	f := sampleFolder(t)
	dir, path := f.streamDir(blobsKind, "prod"), f.block(blobsKind, 1)
	block, err := os.ReadFile(path)
	must(t, err)
	good := func(content []byte) uint64 {
		checksum, err := blockChecksum(dir, 1)
		must(t, err)
		count, _ := scanBlock(content, 0, checksum)
		return count
	}
	if good(block) != 1 {
		t.Fatal("the undamaged block is not accepted")
	}
	for bit := range 8 * len(block) {
		flipped := slices.Clone(block)
		flipped[bit/8] ^= 1 << (bit % 8)
		if good(flipped) != 0 || good(block[:bit/8]) != 0 {
			t.Fatalf("a flip of bit %d, or a cut there, is not found", bit)
		}
	}
}

func TestLogOfSeveralBlocksOpensUntilOneIsLost(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	_, err := prod(t, s).PutBlob(t.Context(), randomBytes(17<<20))
	must(t, err)
	must(t, s.Close())

	s = open(t, Options{Dir: string(s.folder)})
	_, err = prod(t, s).Verify(t.Context())
	must(t, err)
	must(t, s.Close())

	must(t, os.Remove(s.folder.block(blobsKind, 2)))
	wantNoticed(t, s.folder)
}

func TestEventIsMarkedOnceItHasBeenReplayed(t *testing.T) {
	f := sampleFolder(t)
	// This is what a crash between the last write and its mark leaves.
	must(t, os.WriteFile(f.path(clustersDir, "prod", "events"), encodeMark(sampleEvents-1), 0o600))
	s := open(t, Options{Dir: string(f)})
	wantEvents(t, prod(t, s), sampleEvents)
	must(t, s.Close())

	edit(t, f.block(eventsKind, 1), cutLast)
	wantNoticed(t, f)
}

func TestDamageUnderRunningServerIsNoticedOrHarmless(t *testing.T) {
	sample := sampleFolder(t)
	whole := export(t, prod(t, open(t, Options{Dir: string(copyOf(t, sample))})))
	for _, k := range sampleKinds {
		for name, change := range map[string]func([]byte) []byte{"flipped bit": flipMiddle, "flipped bit in the last": flipLast, "cut file": cutLast} {
			t.Run(k.name+"/"+name, func(t *testing.T) {
				f := copyOf(t, sample)
				log := prod(t, open(t, Options{Dir: string(f)}))
				edit(t, f.block(k, 1), change)

				// The server may still have good copies in memory.
				var archive bytes.Buffer
				if _, err := log.Export(t.Context(), &archive); err != nil {
					wantDamage(t, err)
				} else if !bytes.Equal(archive.Bytes(), whole) {
					t.Errorf("the log reads without an error, as\n%s", &archive)
				}
			})
		}
	}
}

func TestDamageToOneClusterSparesAnother(t *testing.T) {
	f := sampleFolder(t)
	edit(t, f.block(keysKind, 1), flipMiddle)
	staging, err := open(t, Options{Dir: string(f)}).CreateLog(t.Context(), "staging")
	must(t, err)
	must(t, staging.PutKey(t.Context(), sampleKey, nil))
}

func TestRestoredStreamEndsTheAlarm(t *testing.T) {
	sample := sampleFolder(t)
	f := copyOf(t, sample)
	edit(t, f.block(eventsKind, 1), flipMiddle)
	wantNoticed(t, f)

	must(t, os.CopyFS(f.streamDir(eventsKind, "prod"), os.DirFS(sample.streamDir(eventsKind, "prod"))))
	wantSample(t, prod(t, open(t, Options{Dir: string(f)})))
}
