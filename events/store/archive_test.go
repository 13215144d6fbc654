package store

import (
	"bytes"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
)

func export(t *testing.T, log *Log) []byte {
	t.Helper()
	var archive bytes.Buffer
	_, err := log.Export(t.Context(), &archive)
	must(t, err)
	return archive.Bytes()
}

func sampleArchive(t *testing.T) (archive []byte, keyFile string) {
	t.Helper()
	s := open(t, Options{Dir: string(sampleFolder(t))})
	return export(t, prod(t, s)), s.keyFile
}

func wantNoClusters(t *testing.T, s *Store) {
	t.Helper()
	if got, err := s.Clusters(t.Context()); err != nil || len(got) > 0 {
		t.Fatalf("the clusters are %v, %v; want none", got, err)
	}
}

// testdata/format1.jsonl was written by the first version of the store. Never regenerate it.
func TestArchiveOfFormat1Imports(t *testing.T) {
	archive, err := os.ReadFile("testdata/format1.jsonl")
	must(t, err)
	s := open(t, Options{Dir: t.TempDir(), KeyFile: "testdata/format1/reckon.key"})

	cluster, summary, err := s.Import(t.Context(), bytes.NewReader(archive), nil)
	if err != nil || cluster != "prod" || summary != sampleSummary {
		t.Fatalf("got %q, %+v, %v", cluster, summary, err)
	}
	wantSample(t, prod(t, s))
}

func TestImportedLogExportsTheSameBytes(t *testing.T) {
	source := open(t, Options{Dir: t.TempDir()})
	log := prod(t, source)
	fillSample(t, log)
	must(t, log.Append(t.Context(), span(sampleEvents+1, 1500)))
	newer := []byte(`{"source":"/reckon/prod","type":"reckon.host.observed","subject":"cp1","sequence":"1501","later":true}`)
	must(t, log.appendAt(t.Context(), 1501, []*nats.Msg{log.message(span(1, 1)[0], newer)}))
	_, err := log.PutBlob(t.Context(), randomBytes(2*chunkSize))
	must(t, err)
	archive := export(t, log)

	daemon := open(t, Options{Dir: t.TempDir(), KeyFile: source.keyFile, Listen: anyPort, Role: RoleDaemon})
	attached := attach(t, daemon)
	attached.keyFile = source.keyFile
	_, _, err = attached.Import(t.Context(), bytes.NewReader(archive), nil)
	must(t, err)
	if !bytes.Equal(export(t, prod(t, daemon)), archive) || !bytes.Contains(archive, newer) {
		t.Error("the log changed on its way")
	}
}

func TestImportedLogCountsOnlyOnceSealed(t *testing.T) {
	archive, keyFile := sampleArchive(t)
	s := open(t, Options{Dir: t.TempDir(), KeyFile: keyFile})

	_, _, err := s.Import(t.Context(), bytes.NewReader(archive), func(*Log) error { return io.ErrClosedPipe })
	wantIs(t, err, io.ErrClosedPipe)
	wantNoClusters(t, s)

	_, _, err = s.Import(t.Context(), bytes.NewReader(archive), func(log *Log) error {
		wantNoClusters(t, s)
		wantSample(t, log)
		return log.Append(t.Context(), span(sampleEvents+1, sampleEvents+1))
	})
	must(t, err)
	wantEvents(t, prod(t, s), sampleEvents+1)
}

func TestImportRefusesClusterThatExists(t *testing.T) {
	archive, keyFile := sampleArchive(t)
	s := open(t, Options{Dir: t.TempDir(), KeyFile: keyFile})
	must(t, prod(t, s).Append(t.Context(), span(1, 2)))

	_, _, err := s.Import(t.Context(), bytes.NewReader(archive), nil)
	wantIs(t, err, ErrClusterExists)
	wantEvents(t, prod(t, s), 2)
}

func TestImportNeedsTheKeyFileThatSealedTheKeys(t *testing.T) {
	archive, _ := sampleArchive(t)
	s := open(t, Options{Dir: t.TempDir()})

	_, _, err := s.Import(t.Context(), bytes.NewReader(archive), nil)
	wantMessage(t, err, "is missing", "--key-file")
	must(t, createKeyFile(s.keyFile))
	_, _, err = s.Import(t.Context(), bytes.NewReader(archive), nil)
	wantMessage(t, err, "is not the one", "--key-file")
	wantNoClusters(t, s)
}

func TestImportDoesNotMixKeyFiles(t *testing.T) {
	archive, keyFile := sampleArchive(t)
	s := open(t, Options{Dir: t.TempDir()})
	staging, err := s.CreateLog(t.Context(), "staging")
	must(t, err)
	must(t, staging.PutKey(t.Context(), sampleKey, nil))

	s.keyFile = keyFile
	_, _, err = s.Import(t.Context(), bytes.NewReader(archive), nil)
	wantMessage(t, err, "is not the one")
	_, err = s.Log(t.Context(), "prod")
	wantIs(t, err, ErrNoCluster)
}

func TestImportNoticesEveryCutAndEveryAlteredByte(t *testing.T) {
	source := open(t, Options{Dir: t.TempDir()})
	log := prod(t, source)
	must(t, log.Append(t.Context(), span(1, 2)))
	must(t, log.PutKey(t.Context(), sampleKey, nil))
	_, err := log.PutBlob(t.Context(), []byte(sampleBlob))
	must(t, err)
	archive := export(t, log)

	spoiled := [][]byte{slices.Concat(archive, archive)}
	for at := range archive {
		// The usual run has the header's format, both sides of each line break, and every eleventh byte.
		if !*soak && at > 30 && at%11 != 0 && archive[at] != '\n' && archive[at-1] != '\n' {
			continue
		}
		spoiled = append(spoiled, archive[:at])
		for _, bit := range []byte{0x01, 0x20} { // The second changes a letter's case, which JSON forgives.
			altered := slices.Clone(archive)
			altered[at] ^= bit
			spoiled = append(spoiled, altered)
		}
	}
	s := open(t, Options{Dir: t.TempDir(), KeyFile: source.keyFile})
	for _, bad := range spoiled {
		_, _, err := s.Import(t.Context(), bytes.NewReader(bad), nil)
		if bytes.HasPrefix(bad, []byte(`{"reckonLog":{"format":3,`)) {
			wantMessage(t, err, "archive", "format 3")
		} else {
			wantMessage(t, err, "archive", "damaged")
		}
	}
	wantNoClusters(t, s)
}

func TestImportRefusesNewerArchive(t *testing.T) {
	archive := []byte(`{"reckonLog":{"format":3,"cluster":"prod"}}` + "\n")
	_, _, err := open(t, Options{Dir: t.TempDir()}).Import(t.Context(), bytes.NewReader(archive), nil)
	wantMessage(t, err, "format 3", "newer reckon")
}
