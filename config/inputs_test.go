package config

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

// site is a watched cluster file that names a CA, a folder of patches and a secret.
type site struct {
	watched
	digest string
}

func watchSite(t *testing.T, test func(s *site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{watched: watched{T: t, path: filepath.Join(t.TempDir(), "cluster.yaml")}}
		must(t, os.Mkdir(s.beside("patches"), 0o700))
		s.save("patches/kube-apiserver.yaml", "a: b")
		s.save("ca.crt", newCertificate(t))
		s.write(withKubernetes("patches: patches") + "containerd: {registries: {a: {caFile: ca.crt, username: me, password: {file: password}}}}")
		s.readings = Watch(t.Context(), s.path, nil)
		s.edited(0)
		s.expect(5*time.Second + pollInterval/2) // so that stamps are trusted, and edits fall between polls
		awaitNewStamp(t, s.path)
		test(s)
	})
}

func (s *site) beside(name string) string { return filepath.Join(filepath.Dir(s.path), name) }

func (s *site) save(name, content string) { writeFile(s.T, s.beside(name), content) }

// edited waits for a reading with a new digest, which must be the one that Load gives.
func (s *site) edited(within time.Duration) (reading Reading) {
	s.Helper()
	select {
	case reading = <-s.readings:
	case <-time.After(within + time.Millisecond):
		s.Fatal("the edit was not noticed")
	}
	if reading.Digest == s.digest {
		s.Error("the digest is as before")
	}
	if file, err := Load(s.path); err == nil {
		equal(s.T, reading.Digest, file.Digest)
	}
	s.digest = reading.Digest
	return reading
}

func TestEditOfANamedFileIsAnEdit(t *testing.T) {
	watchSite(t, func(s *site) {
		ca := newCertificate(s.T)
		s.save("ca.crt", ca)
		equal(s.T, string(s.edited(2 * pollInterval).File.Cluster.Files[s.beside("ca.crt")]), ca)
		s.save("patches/kube-apiserver.yaml", "a: c")
		equal(s.T, s.edited(2*pollInterval).File.Cluster.Kubernetes.Patches, map[string]string{"kube-apiserver.yaml": "a: c"})
	})
}

func TestNewPatchIsAnEditAndSoIsItsRepair(t *testing.T) {
	watchSite(t, func(s *site) {
		for _, text := range []string{"[", "a: b"} {
			s.save("patches/kube-scheduler.yaml", text)
			equal(s.T, s.edited(2*pollInterval).Err != nil, text == "[")
		}
	})
}

func TestSecretsAndSwapFilesAreNoEdit(t *testing.T) {
	watchSite(t, func(s *site) {
		s.save("password", "new")
		s.save("patches/.kube-apiserver.yaml.swp", "x")
		s.expect(5 * time.Second)
	})
}

func TestNamedFileCountsAsGoneOnlyAfterAWhile(t *testing.T) {
	for _, name := range []string{"ca.crt", "patches/kube-apiserver.yaml", "patches"} {
		watchSite(t, func(s *site) {
			home, aside := s.beside(name), s.beside("aside")
			must(s.T, os.Rename(home, aside))
			s.expect(time.Second)
			must(s.T, os.Rename(aside, home))
			s.expect(5 * time.Second)

			must(s.T, os.Rename(home, aside))
			equal(s.T, s.edited(2*time.Second).Err != nil, name != "patches/kube-apiserver.yaml")
			must(s.T, os.Rename(aside, home))
			must(s.T, s.edited(2*pollInterval).Err)
		})
	}
}
