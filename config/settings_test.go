package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
)

// loadSettings loads from a new working folder, with any file at conf/settings.yaml.
func loadSettings(t *testing.T, file string, env map[string]string, args ...string) (Settings, error) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix) {
			t.Setenv(name, "")
		}
	}
	t.Chdir(t.TempDir())
	if file != "" {
		must(t, os.Mkdir("conf", 0o700))
		writeFile(t, "conf/settings.yaml", file)
		t.Setenv("RECKON_SETTINGS", "conf/settings.yaml")
	}
	for name, value := range env {
		t.Setenv(name, value)
	}
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddCommonFlags(flags)
	AddServeFlags(flags)
	must(t, flags.Parse(args))
	return LoadSettings(flags)
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

func TestSettingsHaveDefaults(t *testing.T) {
	got, err := loadSettings(t, "", nil, "--state-dir=state")
	must(t, err)
	equal(t, got, Settings{
		StateDir: absolute(t, "state"), KeyFile: absolute(t, "state/reckon.key"),
		Listen: "127.0.0.1:9440", NATSListen: "127.0.0.1:4222", LookInterval: 10 * time.Second,
		LogLevel: zerolog.InfoLevel, LogFormat: LogFormatAuto,
	})
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	got, err := loadSettings(t,
		"state-dir: state\ncluster: file\nlisten: :1\nlook-interval: 1m\nlog-level: debug\nlog-format: json\n",
		map[string]string{
			"RECKON_CLUSTER": "env", "RECKON_LISTEN": ":2", "RECKON_LOG_LEVEL": "WARN", "RECKON_KEY_FILE": "key",
			"RECKON_LOG_FORMAT": "", "RECKON_SSH_PASSWORD": "not a setting",
		},
		"--cluster=flag", "--listen=127.0.0.1:9440", "--nats-listen=[::1]:0")
	must(t, err)
	equal(t, got, Settings{
		StateDir: absolute(t, "conf/state"), KeyFile: absolute(t, "key"), Cluster: "flag",
		Listen: "127.0.0.1:9440", NATSListen: "[::1]:0", LookInterval: time.Minute,
		LogLevel: zerolog.WarnLevel, LogFormat: LogFormatJSON,
	})
}

func TestSettingsNeedNoFlagsAndIgnoreOthers(t *testing.T) {
	want, err := loadSettings(t, "listen: :1", nil)
	must(t, err)
	flags := pflag.NewFlagSet("apply", pflag.ContinueOnError)
	flags.Bool("yes", false, "")
	must(t, flags.Parse([]string{"--yes"}))
	got, err := LoadSettings(flags)
	must(t, err)
	equal(t, got, want)
	equal(t, got.Listen, ":1")
}

func TestDefaultStateFolderDependsOnTheUser(t *testing.T) {
	t.Setenv("HOME", "/home/ops")
	for _, c := range []struct {
		uid       int
		xdg, want string
	}{
		{0, "/state", "/var/lib/reckon"},
		{1000, "/state", "/state/reckon"},
		{1000, "", "/home/ops/.local/state/reckon"},
		{1000, "relative", "/home/ops/.local/state/reckon"},
	} {
		t.Setenv("XDG_STATE_HOME", c.xdg)
		got, err := defaultStateDir(c.uid)
		must(t, err)
		equal(t, got, c.want)
	}
}

func TestCredentialsAreTakenOutOfNATSURLs(t *testing.T) {
	for urls, want := range map[string]NATS{
		"tls://ops:secret@a.example:4222, b.example": {URL: "tls://a.example:4222,nats://b.example", User: "ops", Password: "secret"},
		"token@a.example": {URL: "nats://a.example", Password: "token"},
	} {
		got, err := loadSettings(t, "", nil, "--nats-url="+urls)
		must(t, err)
		equal(t, got.NATS, want)
	}
}

func TestBadSettingsNameTheirSourceAndFix(t *testing.T) {
	for name, c := range map[string]struct {
		file string
		env  map[string]string
		args []string
		want string
	}{
		"unknown key":    {file: "stateDir: /x", want: `conf/settings.yaml:1:1: unknown key "stateDir"; did you mean "state-dir"?`},
		"value in file":  {file: "\nlook-interval: 30", want: `conf/settings.yaml:2:16: look-interval: "30" is not a duration`},
		"missing file":   {file: "cluster: a", args: []string{"--settings=gone.yaml"}, want: "--settings: cannot read"},
		"variable":       {env: map[string]string{"RECKON_LOG_LEVEL": "loud"}, want: `RECKON_LOG_LEVEL: unknown value "loud"; use trace, debug, info, warn or error`},
		"open NATS port": {args: []string{"--nats-listen=:4222"}, want: `--nats-listen: ":4222" is not a loopback address`},
		"NATS scheme":    {args: []string{"--nats-url=http://nats.example"}, want: "--nats-url: this is not a list of NATS servers"},
		"login alone":    {args: []string{"--nats-user=ops"}, want: "--nats-user: this is about an outside NATS, and none is named"},
		"both NATS":      {args: []string{"--nats-url=nats.example", "--nats-listen=127.0.0.1:1"}, want: "leave out one of the two"},
		"no NATS CA":     {args: []string{"--nats-url=nats.example", "--nats-ca-file=gone"}, want: "--nats-ca-file: cannot read"},
		"port alone":     {args: []string{"--listen=9440"}, want: `--listen: "9440" is not an address to listen on`},
		"port too large": {args: []string{"--listen=:65536"}, want: "a port from 0 to 65535"},
		"empty folder":   {args: []string{"--state-dir="}, want: "--state-dir: the path is empty"},
		"no interval":    {args: []string{"--look-interval=0s"}, want: "--look-interval: 0s is too short"},
		"all at once":    {args: []string{"--cluster=a.b", "--log-format=jsn"}, want: "inner dashes\n--log-format: unknown value \"jsn\"; did you mean \"json\"?"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := loadSettings(t, c.file, c.env, c.args...); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v\nwant %s", err, c.want)
			}
		})
	}
}
