package e2e

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The release that the tests make, and how its files spell that.
const releaseVersion, packageVersion = "v1.2.0-rc.1", "1.2.0~rc.1"

func runMake(args ...string) result {
	return finish(exec.Command("make", append([]string{"-C", ".."}, args...)...))
}

var makeRelease = sync.OnceValues(func() (string, result) {
	// make runs one folder up, and replaces what an earlier run has left.
	const dir = "bin/e2e/dist"
	return "../" + dir, runMake("dist", "DIST="+dir, "PLATFORMS=linux/"+runtime.GOARCH, "VERSION="+releaseVersion)
})

// released returns the one file of the release whose name matches.
func released(t *testing.T, pattern string) string {
	t.Helper()
	dir, made := makeRelease()
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	if made.status != 0 || len(paths) != 1 {
		t.Fatalf("make dist ended with %d, and wrote %q for %s:\n%s", made.status, paths, pattern, made.all())
	}
	return paths[0]
}

// withTools returns a rig without hosts, for a test that needs these programs of Linux's.
func withTools(t *testing.T, programs ...string) *rig {
	t.Helper()
	waitForCPU(t, oneCore/3) // They share one run of make dist.
	for _, program := range programs {
		if _, err := exec.LookPath(program); err == nil && runtime.GOOS == "linux" {
			continue
		}
		if os.Getenv("CI") == "true" {
			t.Fatalf("this takes Linux and %s; with CI=true no test may be left out", program)
		}
		t.Skipf("this takes Linux and %s", program)
	}
	return &rig{t: t}
}

// here runs a program on this machine, which must succeed.
func (r *rig) here(program string, args ...string) string {
	r.t.Helper()
	got := finish(exec.Command(program, args...))
	if got.status != 0 {
		r.t.Fatalf("%s %q ended with %d:\n%s", program, args, got.status, got.all())
	}
	return got.stdout
}

func (r *rig) content(path string) []byte {
	r.t.Helper()
	content, err := os.ReadFile(path)
	r.check(err)
	return content
}

func TestReleaseHasAStaticBinaryAndChecksums(t *testing.T) {
	r := withTools(t, "make")
	binary := released(t, "reckon_"+packageVersion+"_linux_"+runtime.GOARCH)
	r.says(r.here(binary, "version"), "reckon "+releaseVersion+" (")
	file, err := elf.Open(binary)
	r.check(err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic linker")
	}
	r.checksumsCover(filepath.Dir(binary), 3)
}

// checksumsCover wants so many files in the folder, and the checksum of each beside them.
func (r *rig) checksumsCover(dir string, files int) {
	r.t.Helper()
	names := slices.DeleteFunc(r.filesIn(dir), func(name string) bool { return name == "SHA256SUMS" })
	if len(names) != files {
		r.t.Fatalf("the release has %q, want %d files", names, files)
	}
	sums := string(r.content(dir + "/SHA256SUMS"))
	for _, name := range names {
		r.says(sums, fmt.Sprintf("%x  %s\n", sha256.Sum256(r.content(dir+"/"+name)), name))
	}
}

// PLATFORMS narrows this test as it does make dist, since each compiles every library anew.
func TestSoakReleaseCoversEveryPlatform(t *testing.T) {
	r, dir := withTools(t, "make", "dpkg-deb", "rpm"), t.TempDir()
	r.here("make", "-C", "..", "dist", "DIST="+dir, "VERSION="+releaseVersion)
	files := 0
	for platform := range strings.FieldsSeq(cmp.Or(os.Getenv("PLATFORMS"), "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64")) {
		system, arch, _ := strings.Cut(platform, "/")
		binary := fmt.Sprintf("%s/reckon_%s_%s_%s", dir, packageVersion, system, arch)
		r.says(r.here("go", "version", "-m", binary), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
		if !bytes.Contains(r.content(binary), []byte(releaseVersion+"\x00")) {
			t.Errorf("the binary for %s does not know its version", platform)
		}
		if files++; system != "linux" {
			continue
		}
		files += 2
		sum := fmt.Sprintf("%x", sha256.Sum256(r.content(binary)))
		deb := fmt.Sprintf("%s/reckon_%s-1_%s.deb", dir, packageVersion, arch)
		r.says(r.here("sh", "-c", `dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/bin/reckon | sha256sum`, deb), sum)
		rpm := fmt.Sprintf("%s/reckon-%s-1.%s.rpm", dir, packageVersion, map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch])
		r.says(r.here("rpm", "--dbpath", t.TempDir(), "-qp", "--dump", rpm), sum)
	}
	r.checksumsCover(dir, files)
}

func TestRPMHoldsTheServiceAndOwnsNoState(t *testing.T) {
	r := withTools(t, "make", "rpm")
	database, path := t.TempDir(), released(t, "*.rpm")
	rpm := func(args ...string) string {
		return r.here("rpm", slices.Concat([]string{"--dbpath", database}, args, []string{path})...)
	}
	r.says(rpm("--checksig"), "digests OK")
	r.says(rpm("-qp", "--scripts"), "preset reckon.service", "systemctl stop reckon.service", "systemctl try-restart reckon.service")
	listing := rpm("-qp", "--queryformat", "%{NEVR}\n[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]")
	r.says(listing, "reckon-"+packageVersion+"-1\n",
		"-rwxr-xr-x root /usr/bin/reckon \n",
		"-rw-r--r-- root /usr/lib/systemd/system/reckon.service \n",
		"drwx------ root /etc/reckon/clusters \n",
		"-rw------- root /etc/reckon/environment cn\n", // configuration, which no upgrade replaces
		"-rw------- root /etc/reckon/settings.yaml cn\n",
		"/usr/share/man/man1/reckon-serve.1.gz", "/usr/share/bash-completion/completions/reckon",
		"/usr/share/zsh/site-functions/_reckon", "/usr/share/fish/vendor_completions.d/reckon.fish")
	if strings.Contains(listing, "/var/") {
		t.Errorf("a removal would take away something under /var:\n%s", listing)
	}
}

func TestPackageVersionsAreInTheOrderOfTheirCommits(t *testing.T) {
	r := withTools(t, "dpkg", "rpm")
	var last string
	for i, version := range []string{
		"fedcba9", "1234567", "1234567-dirty", "v1.2.0-rc.1", "v1.2.0-rc.1-2-gfedcba9", "v1.2.0-rc.2",
		"v1.2.0", "v1.2.0-dirty", "v1.2.0-9-gfedcba9", "v1.2.0-9-gfedcba9-dirty", "v1.2.0-10-g1234567", "v1.2.1",
	} {
		next := strings.TrimSpace(r.here("../deploy/package/version.sh", version, fmt.Sprint(1700000000+i)))
		if last != "" {
			r.here("dpkg", "--compare-versions", last+"-1", "lt", next+"-1")
			if order := r.here("rpm", "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp(%q, %q))}", last, next)); order != "-1\n" {
				t.Errorf("to rpm, %s does not come before %s", last, next)
			}
		}
		last = next
	}
}

func TestMakeRefusesAnUnknownPlatformAndARelativePrefix(t *testing.T) {
	r, dir := withTools(t, "make"), t.TempDir()
	// The release has built the packager, which two runs of make would race to do.
	released(t, "SHA256SUMS")
	r.says(runMake("dist", "DIST="+dir+"/dist", "PLATFORMS=linux/amd64 linux").stderr, `"linux" is not a platform`, "Error 2")
	r.says(runMake("install", "DESTDIR="+dir+"/", "PREFIX=local").stderr, "needs an absolute path", "Error 2")
	if left := r.filesIn(dir); len(left) > 0 {
		t.Errorf("make wrote %q", left)
	}
}

func (r *rig) filesIn(dir string) (paths []string) {
	r.t.Helper()
	r.check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestSoakMakeInstallsUnderAPrefixAndUninstallsAllOfIt(t *testing.T) {
	r, root := withTools(t, "make"), filepath.Join(t.TempDir(), "a folder")
	r.here("make", "-C", "..", "install", "DESTDIR="+root, "PREFIX=/opt/reckon")
	prefix := root + "/opt/reckon"
	r.says(r.here(prefix+"/bin/reckon", "version"), "reckon "+strings.TrimSpace(r.here("sh", "-c", "cd .. && deploy/version.sh")))
	r.says(strings.Join(r.filesIn(prefix), " "), "share/man/man1/reckon-status.1", "completions/reckon", "_reckon", "reckon.fish")
	if unit := r.content(prefix + "/lib/systemd/system/reckon.service"); !bytes.Contains(unit, []byte("\nExecStart=/opt/reckon/bin/reckon serve ")) {
		t.Errorf("the unit starts another binary:\n%s", unit)
	}

	r.here("make", "-C", "..", "uninstall", "DESTDIR="+root, "PREFIX=/opt/reckon")
	if left := r.filesIn(root); len(left) > 0 {
		t.Errorf("make uninstall left %q", left)
	}
}
