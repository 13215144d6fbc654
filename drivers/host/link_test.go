package host

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/ssh"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parcelOf(t *testing.T, content []byte, origin *artifact.Origin) File {
	path := filepath.Join(t.TempDir(), "tool")
	check(t, os.WriteFile(path, content, 0o600))
	parcel := artifact.NewCache(t.TempDir()).Parcel(artifact.File{Path: path, SHA256: config.Digest(content), Size: int64(len(content))})
	parcel.Origin = origin
	return File{Path: filepath.Join(t.TempDir(), "tool")}.WithParcel(parcel)
}

// hanging ends the URL of a server that a test does not wait long for.
const hanging = "/hanging"

// receive runs parcel.sh here, with those tools beside coreutils, and returns its complaint. It fails if more than the file is written.
func receive(t *testing.T, s *shipment, file File, tools ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("hosts run Linux")
	}
	bin, folder := t.TempDir(), filepath.Dir(file.Path)
	for _, tool := range append(tools, "sh", "dd", "rm", "stat", "timeout", "sha256sum") {
		path, err := exec.LookPath(tool)
		if err != nil {
			t.Skip(err)
		}
		check(t, os.Symlink(path, filepath.Join(bin, tool)))
	}
	input, err := s.open(file)
	check(t, err)
	vars := Vars{"path": file.Path, "size": fmt.Sprint(file.size), "digest": file.sha256, "suffix": ""}
	if origin := file.parcel.Origin; origin != nil && strings.HasSuffix(origin.URL, hanging) {
		vars["step_seconds"] = "2"
	}
	command := exec.Command("sh", "-euc", commonScript+s.prelude()+vars.assignments()+"trap '' PIPE; receive_parcel")
	command.Env, command.Dir, command.Stdin = []string{"PATH=" + bin}, folder, input
	output, err := command.CombinedOutput()
	content, _ := os.ReadFile(file.Path)
	if entries, _ := os.ReadDir(folder); len(entries) != 1 || int64(len(content)) > file.size || err == nil && config.Digest(content) != file.sha256 {
		t.Fatalf("it left %v with %d bytes, and said %q: %v", entries, len(content), output, err)
	}
	if err != nil {
		return fmt.Sprintf("%d %s", command.ProcessState.ExitCode(), bytes.TrimSpace(output))
	}
	return string(output)
}

func TestHostTakesOnlyTheDaemonsBytesFromAServer(t *testing.T) {
	program := bytes.Repeat([]byte("program "), 500_000)
	pack := func(names ...string) []byte {
		var packed bytes.Buffer
		compressor := gzip.NewWriter(&packed)
		members := tar.NewWriter(compressor)
		for _, name := range names {
			check(t, members.WriteHeader(&tar.Header{Name: name, Size: int64(len(program))}))
			_, _ = members.Write(program)
		}
		check(t, errors.Join(members.Close(), compressor.Close()))
		return packed.Bytes()
	}
	archive := pack("escaped", "v1/toolctl", "v1/tool")
	serve := func(content []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }
	}
	hangAfter := func(size int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(program[:size])
			<-r.Context().Done()
		}
	}
	hangUpAfter := func(size int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(program[:size])
			panic(http.ErrAbortHandler)
		}
	}
	endless := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, rand.Reader) }
	for name, c := range map[string]struct {
		serve            http.HandlerFunc
		member           string
		tls, down, hangs bool
		want             string
	}{
		"a program":       {serve: serve(program)},
		"an archive":      {serve: serve(archive), member: "tool"},
		"another archive": {serve: serve(pack("v1/tool")), member: "tool", want: "its checksum is wrong"},
		"no such member":  {serve: serve(archive), member: "other", want: "other cannot be unpacked from it"},
		"too few bytes":   {serve: serve(program[:100]), want: "its checksum is wrong"},
		"endless bytes":   {serve: endless, want: "its checksum is wrong"},
		"endless archive": {serve: endless, member: "tool", want: "its checksum is wrong"},
		"404":             {serve: http.NotFound, want: "the server answers with an error, such as 404, 403 or 500"},
		"silence":         {serve: hangAfter(0), hangs: true, want: "the server did not deliver within 2 s"},
		"a stall":         {serve: hangAfter(1 << 20), hangs: true, want: "it is slower than 1 MB/s"},
		"a private CA":    {serve: serve(program), tls: true, want: "the server's certificate is not trusted"},
		"no server":       {down: true, want: "the server cannot be reached, or hangs up"},
		"no answer":       {serve: hangUpAfter(0), want: "the server cannot be reached, or hangs up"},
		"half an answer":  {serve: hangUpAfter(1 << 20), want: "the server cannot be reached, or hangs up"},
	} {
		for _, downloader := range []string{"curl", "wget"} {
			t.Run(name+" with "+downloader, func(t *testing.T) {
				t.Parallel()
				server := httptest.NewUnstartedServer(c.serve)
				if server.Config.ErrorLog = log.New(io.Discard, "", 0); c.tls {
					server.StartTLS()
				} else {
					server.Start()
				}
				defer server.Close()
				download := program
				if c.member != "" {
					download = archive
				}
				origin := &artifact.Origin{URL: server.URL + "/tool", SHA256: config.Digest(download), Size: int64(len(download)), Member: c.member}
				if c.down {
					server.Close()
				}
				if c.hangs {
					origin.URL += hanging
				}
				want := c.want
				if want != "" {
					want = fmt.Sprintf("%d %s from %s: %s", exitNoDownload, path.Base(origin.URL), strings.Split(origin.URL, "/")[2], want)
				}
				if got := receive(t, &shipment{}, parcelOf(t, program, origin), downloader, "tar", "gzip"); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		}
	}
}

func slowLink() *Link { return &Link{plain: throughput{1, time.Second}, slowParts: 2} }

func TestHostSaysWhichToolItLacks(t *testing.T) {
	content := make([]byte, 1000)
	got := []string{
		receive(t, &shipment{}, parcelOf(t, content, &artifact.Origin{})),
		receive(t, &shipment{}, parcelOf(t, content, &artifact.Origin{Member: "tool"}), "gzip"),
		receive(t, &shipment{link: slowLink()}, parcelOf(t, content, nil)),
		receive(t, &shipment{link: slowLink(), noGzip: true}, parcelOf(t, content, nil)),
	}
	if want := []string{"69 it has neither curl nor wget", "69 it lacks tar or gzip", "68 ", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCompressedAndPlainPartsMakeOneFile(t *testing.T) {
	content := make([]byte, 2*artifact.BlockSize+1000)
	_, _ = rand.Read(content[artifact.BlockSize : 2*artifact.BlockSize])
	s := &shipment{link: slowLink()}
	if complaint := receive(t, s, parcelOf(t, content, nil), "gzip"); complaint != "" || s.saved.Load() < artifact.BlockSize*9/10 {
		t.Errorf("%d bytes were saved, and the host said %q", s.saved.Load(), complaint)
	}
}

func TestSlowStartOfAScriptIsNotTakenForASlowLink(t *testing.T) {
	s := &shipment{link: new(Link)}
	input, err := s.open(parcelOf(t, make([]byte, 2*artifact.BlockSize), nil))
	check(t, err)
	defer input.Close()
	_, err = input.Read(make([]byte, 1))
	check(t, err)
	time.Sleep(sampleTime)
	if _, err := io.Copy(io.Discard, input); err != nil || s.saved.Load() > 0 {
		t.Errorf("compression saved %d bytes: %v", s.saved.Load(), err)
	}
}

func TestOnePauseIsNotTakenForASlowLink(t *testing.T) {
	var link Link
	link.record(false, artifact.BlockSize, time.Minute)
	link.record(false, artifact.BlockSize, time.Millisecond)
	if compress, _ := link.nextPart(); compress {
		t.Error("the next part is compressed")
	}
}

func TestOnlyALinkThatIsSlowerThanUnpackingIsCompressed(t *testing.T) {
	const total = 300e6
	for name, c := range map[string]struct{ plain, atFirst, compressed, least, most float64 }{
		"a gigabit":     {110e6, 150e6, 150e6, 0, 0},
		"100 Mbit/s":    {12e6, 38e6, 38e6, 0.95 * total, total},
		"a busy host":   {20e6, 15e6, 15e6, 0, 0.3 * total},
		"a busy moment": {12e6, 5e6, 38e6, 0.75 * total, total},
	} {
		var link Link
		var sent, got float64
		for sent < total {
			compress, size := link.nextPart()
			rate := c.plain
			if compress {
				if rate, got = c.compressed, got+float64(size); sent < 30e6 {
					rate = c.atFirst
				}
			}
			sent += float64(size)
			link.record(compress, size, time.Duration(float64(size)/rate*float64(time.Second)))
		}
		if got < c.least || got > c.most {
			t.Errorf("%s: %.0f bytes were compressed", name, got)
		}
	}
}

// exits is a host whose scripts end with these statuses. It notes which were to download.
type exits struct {
	statuses  []int
	downloads []bool
}

func (e *exits) Run(_ context.Context, command ssh.Command) (ssh.Result, error) {
	e.downloads = append(e.downloads, strings.Contains(command.Script, "mirror.invalid"))
	return ssh.Result{Exit: e.statuses[len(e.downloads)-1], Stderr: []byte("why\n")}, nil
}

func TestFailedMethodIsTriedOnce(t *testing.T) {
	var link Link
	script := Script{Files: []File{parcelOf(t, []byte("tool"), &artifact.Origin{URL: "http://mirror.invalid"})}}
	host := &exits{statuses: []int{exitNoDownload, exitNoGzip, 0, 0, exitNoDownload, exitNoGzip}}
	for _, fails := range []bool{false, false, true, true} {
		traffic, err := link.Act(t.Context(), host, Preconditions{}, script, nil)
		if (err != nil) != fails || traffic != (Traffic{Sent: 4, OverSSH: 4, Fallback: "why"}) {
			t.Fatalf("got %+v: %v", traffic, err)
		}
	}
	if want := []bool{true, false, false, false, false, false}; !slices.Equal(host.downloads, want) {
		t.Errorf("downloads: got %v, want %v", host.downloads, want)
	}
}
