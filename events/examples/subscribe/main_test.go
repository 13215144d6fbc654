package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// buildOutside builds the program as a user would: in a module of their own, which requires this one.
func buildOutside(t *testing.T) (program string) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, path := range []string{"main.go", filepath.Join(root, "go.sum")} {
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(path)), content, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	goTool := func(args ...string) string {
		command := exec.CommandContext(t.Context(), "go", args...)
		// All that it needs was fetched to build this test.
		command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, output)
		}
		return string(output)
	}
	const module = "github.com/reckon/reckon"
	goTool("mod", "init", "example.com/subscribe")
	goTool("mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	goTool("build", "-mod=mod", "-o", "subscribe")
	for name := range strings.FieldsSeq(goTool("list", "-deps")) {
		if strings.Contains(name, "nats-server") || strings.Contains(name, "k8s.io") || strings.HasPrefix(name, module) && name != module+"/events" {
			t.Errorf("every subscriber has to build %s", name)
		}
	}
	return filepath.Join(dir, "subscribe")
}

func TestBuildsInAnotherModuleAndResumesByName(t *testing.T) {
	program := buildOutside(t)
	options := store.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"}
	// session starts a daemon's store, appends an event, and returns the first line that the program prints for each of some arguments.
	session := func(sequence events.Sequence, commands ...[]string) (lines []string) {
		daemon, err := store.Open(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		defer daemon.Close()
		log, err := daemon.CreateLog(t.Context(), "prod")
		if err == nil {
			err = log.Append(t.Context(), []events.Event{{
				Source: events.Source("prod"), Sequence: sequence, Type: events.MemberHealthy, Subject: fmt.Sprint("cp", sequence),
				Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
			}})
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, args := range commands {
			command := exec.CommandContext(t.Context(), program, args...)
			command.Env = []string{"RECKON_CLUSTER=prod", "NATS_URL=" + daemon.URL(), "NATS_USER=" + daemon.Reader().User, "NATS_PASSWORD=" + daemon.Reader().Password}
			lines = append(lines, firstLine(t, command))
		}
		return lines
	}
	const first, second = "1 2030-01-02T03:04:05Z reckon.member.healthy cp1\n", "2 2030-01-02T03:04:05Z reckon.member.healthy cp2\n"
	named := []string{"pager"}
	if got := session(1, named); got[0] != first {
		t.Errorf("the first run began with %q, want %q", got[0], first)
	}
	if got := session(2, named, nil); got[0] != second || got[1] != first {
		t.Errorf("after a restart, runs with and without the name began with %q, want %q and %q", got, second, first)
	}
}

// firstLine interrupts the program once it has printed a line.
func firstLine(t *testing.T, command *exec.Cmd) string {
	command.Stderr = t.Output()
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n') // the caller sees what is missing
	_ = command.Process.Signal(os.Interrupt)            // it fails only if the program has ended, which Wait tells
	if err := command.Wait(); err != nil {
		t.Errorf("it ended with %v", err)
	}
	return line
}

func TestSaysHowToSetItsEnvironment(t *testing.T) {
	t.Setenv("NATS_URL", "")
	if err := run(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "reckon env") {
		t.Errorf("got %v, want a pointer to reckon env", err)
	}
}
