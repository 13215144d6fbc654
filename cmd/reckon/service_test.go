package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/reckon/reckon/config"
)

func serviceWith(t *testing.T, files map[string]string) string {
	t.Setenv("RECKON_SETTINGS", "")
	t.Setenv("RECKON_STATE_DIR", "")
	folder := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func commonFlags(t *testing.T, args ...string) *pflag.FlagSet {
	flags := pflag.NewFlagSet("reckon", pflag.ContinueOnError)
	config.AddCommonFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags
}

func TestServiceLendsItsSettingsAndItsVariablesAsTheyStand(t *testing.T) {
	folder := serviceWith(t, map[string]string{
		"settings.yaml": "state-dir: /srv/reckon\n",
		"environment":   "# a comment\n\nPLAIN=a$HOME\\n#b=c\r\nDOUBLE=\" two \"\nSINGLE='it's'\nHALF=\"open\nOWN=the service's",
	})
	want := map[string]string{"PLAIN": `a$HOME\n#b=c`, "DOUBLE": " two ", "SINGLE": "it's", "HALF": `"open`, "OWN": "the caller's"}
	for name := range want {
		t.Setenv(name, "")
	}
	t.Setenv("OWN", want["OWN"])
	if err := takeEnvironment(folder); err != nil {
		t.Fatal(err)
	}
	for name, value := range want {
		if got := os.Getenv(name); got != value {
			t.Errorf("%s is %q, want %q", name, got, value)
		}
	}
	if settings, err := config.LoadSettings(commonFlags(t)); err != nil || settings.StateDir != "/srv/reckon" {
		t.Errorf("the state folder is %q (%v), want the service's", settings.StateDir, err)
	}
}

func TestServiceNeedsNeitherFile(t *testing.T) {
	if err := takeEnvironment(filepath.Join(serviceWith(t, nil), "absent")); err != nil {
		t.Fatal(err)
	}
	if _, err := config.LoadSettings(commonFlags(t)); err != nil {
		t.Fatal(err)
	}
}

func TestBadVariablesAreNamedByLineAndNotShown(t *testing.T) {
	err := takeEnvironment(serviceWith(t, map[string]string{"environment": "# fine\nexport A=hunter2\nhunter2\n"}))
	if err == nil || !strings.Contains(err.Error(), "environment:2: ") || !strings.Contains(err.Error(), "environment:3: ") ||
		strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("the error is: %v", err)
	}
}

func TestAnotherStateFolderOrSettingsFileIsNotTheService(t *testing.T) {
	serviceWith(t, nil)
	if !meansService(commonFlags(t, "--cluster", "prod")) {
		t.Error("a command that names only a cluster does not mean the service")
	}
	for flag, variable := range map[string]string{"--state-dir": "RECKON_STATE_DIR", "--settings": "RECKON_SETTINGS"} {
		if meansService(commonFlags(t, flag, "other")) {
			t.Errorf("a command with %s means the service", flag)
		}
		t.Setenv(variable, "other")
		if meansService(commonFlags(t)) {
			t.Errorf("a command with %s means the service", variable)
		}
		t.Setenv(variable, "")
	}
}
