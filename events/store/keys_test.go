package store

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyIsNeverOverwritten(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	fillSample(t, log)
	wantIs(t, log.PutKey(t.Context(), sampleKey, []byte("another")), ErrKeyExists)
	wantSample(t, log)
}

func TestUnknownKeyIsReportedAndMakesNoKeyFile(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	_, err := prod(t, s).Key(t.Context(), sampleKey)
	wantIs(t, err, ErrNoKey)
	wantMessage(t, prod(t, s).PutKey(t.Context(), "a.*", nil), "cannot name a key")
	if exists(s.keyFile) {
		t.Error("a key file was made")
	}
}

// wantNowhere fails if a file under dir holds one of the texts.
func wantNowhere(t *testing.T, dir string, texts ...string) {
	t.Helper()
	for name, content := range filesIn(t, dir) {
		for _, text := range texts {
			if strings.Contains(content, text) {
				t.Errorf("%s holds %q", name, text)
			}
		}
	}
}

func TestKeysAndBlobsAreInNoFileAndInNoExport(t *testing.T) {
	wantNowhere(t, string(sampleFolder(t)), sampleSecret, sampleBlob)
	if archive, _ := sampleArchive(t); bytes.Contains(archive, []byte(base64.StdEncoding.EncodeToString([]byte(sampleBlob)))) {
		t.Error("the export holds the blob")
	}
}

func TestKeyFileThatLiesElsewhereNeedNotBeNamedToReadBlobs(t *testing.T) {
	options := Options{Dir: t.TempDir(), KeyFile: filepath.Join(t.TempDir(), "key")}
	s := open(t, options)
	fillSample(t, prod(t, s))
	must(t, s.Close())
	read := func() error {
		s := open(t, Options{Dir: options.Dir})
		defer s.Close()
		export(t, prod(t, s))
		_, err := prod(t, s).Blob(t.Context(), digestOf([]byte(sampleBlob)))
		return err
	}
	must(t, read())

	must(t, os.Rename(options.KeyFile, options.KeyFile+".moved"))
	wantMessage(t, read(), options.KeyFile, "is missing", "--key-file")
	options.KeyFile += ".moved"
	s = open(t, options)
	must(t, s.Seal(t.Context(), "prod"))
	must(t, s.Close())
	must(t, read())
}

func TestBlobAloneKeepsAnotherKeyFileOut(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	_, err := prod(t, s).PutBlob(t.Context(), []byte(sampleBlob))
	must(t, err)
	must(t, os.Remove(s.keyFile))
	wantMessage(t, prod(t, s).PutKey(t.Context(), sampleKey, nil), "is missing")
	must(t, createKeyFile(s.keyFile))
	wantMessage(t, prod(t, s).PutKey(t.Context(), sampleKey, nil), "is not the one")
}

func TestBadKeyFileIsExplainedAndNeverReplaced(t *testing.T) {
	sample := sampleFolder(t)
	for cause, prepare := range map[string]func(path string) error{
		"is missing":            func(string) error { return nil },
		"is not the one":        createKeyFile,
		"does not hold one age": func(path string) error { return os.WriteFile(path, nil, 0o600) },
	} {
		t.Run(cause, func(t *testing.T) {
			keyDir := t.TempDir()
			keyFile := filepath.Join(keyDir, "other.key")
			must(t, prepare(keyFile))
			before := filesIn(t, keyDir)
			s := open(t, Options{Dir: string(copyOf(t, sample)), KeyFile: keyFile})
			staging, err := s.CreateLog(t.Context(), "staging")
			must(t, err)

			_, readErr := prod(t, s).Key(t.Context(), sampleKey)
			_, verifyErr := prod(t, s).Verify(t.Context())
			for _, err := range []error{readErr, verifyErr, prod(t, s).PutKey(t.Context(), "new", nil), staging.PutKey(t.Context(), "new", nil)} {
				wantMessage(t, err, keyFile, cause, "--key-file")
			}
			wantFiles(t, keyDir, before)
		})
	}
}

func TestDamagedClusterKeepsNewKeyFileFromBeingMade(t *testing.T) {
	f := sampleFolder(t)
	must(t, os.RemoveAll(f.streamDir(keysKind, "prod")))
	must(t, os.Remove(f.path("reckon.key")))

	staging, err := open(t, Options{Dir: string(f)}).CreateLog(t.Context(), "staging")
	must(t, err)
	wantMessage(t, staging.PutKey(t.Context(), "new", nil), "is missing")
}
