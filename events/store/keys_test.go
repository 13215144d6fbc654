package store

import (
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

func TestSecretIsInNoFile(t *testing.T) {
	for name, content := range filesIn(t, string(sampleFolder(t))) {
		if strings.Contains(content, sampleSecret) {
			t.Errorf("%s holds the secret", name)
		}
	}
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
