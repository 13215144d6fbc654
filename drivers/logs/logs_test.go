package logs

import (
	"compress/gzip"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestContainersRunsAreReadInOrderWithinTheRange(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script needs a host's programs")
	}
	source := Source{Pod: "haproxy", Node: "h1", PodLogs: t.TempDir()}
	start := time.Date(2026, 1, 31, 14, 0, 0, 0, time.UTC)
	for i, name := range []string{"9.log", "10.log.20260131-140100.gz", "10.log"} {
		path, at := filepath.Join(source.PodLogs, "kube-system_haproxy-h1_uid/haproxy", name), start.Add(time.Duration(i)*time.Minute)
		var text strings.Builder
		content := at.Format(time.RFC3339) + " a\n" + at.Add(time.Second).Format(time.RFC3339) + " b\n"
		if packer := gzip.NewWriter(&text); strings.HasSuffix(name, ".gz") {
			_, _ = packer.Write([]byte(content))
			_ = packer.Close()
			content = text.String()
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, at, at.Add(2*time.Second))); err != nil {
			t.Fatal(err)
		}
	}
	short := strings.NewReplacer("2026-01-31T14:", "", "-- run ", "", " of haproxy --", "")
	for part, want := range map[Range]string{
		{}:                                  "9|00:00Z a|00:01Z b|10|01:00Z a|01:01Z b|02:00Z a|02:01Z b|",
		{Lines: 1}:                          "9|00:01Z b|10|02:01Z b|",
		{Since: start.Add(2 * time.Second)}: "10|01:00Z a|01:01Z b|02:00Z a|02:01Z b|",
		{Bytes: 40}:                         "02:01Z b|",
	} {
		output, err := exec.Command("sh", "-c", script(source, part)).CombinedOutput()
		got := ""
		handle := since(part.Since, func(line string) error {
			got += short.Replace(line) + "|"
			return nil
		})
		for line := range strings.Lines(string(output)) {
			err = errors.Join(err, handle(strings.TrimSuffix(line, "\n")))
		}
		if err != nil || got != want {
			t.Errorf("%+v gives %s, %v", part, got, err)
		}
	}
}
