package ssh

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/reckon/reckon/config"
)

func FuzzFrame(f *testing.F) {
	const mark = "f00dfeed"
	f.Add("Welcome!\n", "facts\n", "logout\n")
	f.Add("f00d", "no final line break f00dfee", "")
	f.Add("", "", "")
	f.Fuzz(func(t *testing.T, banner, output, farewell string) {
		text := banner + mark + ":begin\n" + output + mark + ":end 7\n" + farewell
		if strings.Count(text, mark) != 2 {
			t.Skip("a real mark is random, and occurs nowhere else")
		}
		// A byte at a time, so that every mark straddles two reads.
		got := (&stream{source: iotest.OneByteReader(strings.NewReader(text))}).frame(mark, nil)
		if string(got.output) != output || got.status != "7" {
			t.Errorf("got %q with the status %q", got.output, got.status)
		}
	})
}

func FuzzOpenSSHConfig(f *testing.F) {
	f.Add("Host other\n  ProxyCommand nc %h %p\nMatch exec \"true\"\n  Compression yes\n")
	f.Add("Host * !target\nUser = \"a b\" # why\r\nHost [\nPort\n")
	f.Add("Match host target,x originalhost\nHostName %h.%\nUser second")
	include := regexp.MustCompile(`(?i)include`)
	f.Fuzz(func(t *testing.T, rest string) {
		if include.MatchString(rest) {
			t.Skip("it would read other files")
		}
		home := t.TempDir()
		file := filepath.Join(home, "config")
		if err := os.WriteFile(file, []byte("Host target\nUser first\n"+rest), 0o600); err != nil {
			t.Fatal(err)
		}
		read, err := readOpenSSH(config.SSH{ConfigFile: file}, "target", home)
		if err != nil {
			if !strings.Contains(err.Error(), file+":") {
				t.Errorf("the error names no line: %v", err)
			}
			return
		}
		if users := read.found["user"]; len(users) != 1 || users[0].arguments[0] != "first" {
			t.Errorf("the first value did not win: %+v", users)
		}
	})
}
