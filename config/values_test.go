package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestVersionsCompareByNumber(t *testing.T) {
	equal(t, Version{3, 5, 9}.Compare(Version{3, 5, 32}), -1)
	equal(t, Version{3, 6, 0}.Compare(Version{3, 5, 32}), +1)
	equal(t, Version{3, 6, 1}.Compare(Version{3, 6, 1}), 0)
}

func TestSecretIsReadWithoutItsFinalLineBreak(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	writeFile(t, path, " pass word \r\n")
	t.Setenv("SOME_SECRET", " pass word ")
	for secret, want := range map[Secret]string{{File: path}: " pass word ", {Env: "SOME_SECRET"}: " pass word ", {}: ""} {
		got, err := secret.Read()
		must(t, err)
		equal(t, got, want)
	}
}

func TestAbsentSecretIsNamed(t *testing.T) {
	for _, secret := range []Secret{{Env: "NO_SUCH_SECRET"}, {File: filepath.Join(t.TempDir(), "NO_SUCH_SECRET")}} {
		if _, err := secret.Read(); err == nil || !strings.Contains(err.Error(), "NO_SUCH_SECRET") {
			t.Errorf("%+v: got %v, want an error that names it", secret, err)
		}
	}
}
