package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/providers/posflag"
	"github.com/knadh/koanf/v2"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
)

// Settings are about the process, as opposed to the cluster. Paths are absolute.
type Settings struct {
	// StateDir is the state folder.
	StateDir string
	// KeyFile holds the key that seals private keys, revisions and backups.
	KeyFile string
	// Cluster names the cluster that is meant. It may be empty.
	Cluster string
	// Listen is the host and port of the daemon's HTTP.
	Listen string
	// TLSCertFile and TLSKeyFile, if set, are what the daemon's ports serve TLS with.
	TLSCertFile string
	TLSKeyFile  string
	// TokenFile, if set, holds the bearer token that HTTP clients must send.
	TokenFile string
	// NATSListen is the host and port of the embedded NATS.
	NATSListen string
	// NATS takes the place of the embedded one, if its URL is set.
	NATS NATS
	// LookInterval is the time between observations of each host.
	LookInterval time.Duration
	// LogLevel and LogFormat are for the process's own log, not the cluster's.
	LogLevel  zerolog.Level
	LogFormat LogFormat
}

// NATS says how to reach an outside NATS. Its URL is empty for the embedded server.
type NATS struct {
	// URL names one server or more, with commas between, and holds no credentials.
	URL string
	// A Password without a User is a token.
	User, Password string
	// CredsFile holds NATS credentials, or a user's seed.
	CredsFile string
	// CAFile is for a server whose CA is not among the system's.
	CAFile string
	// CertFile and KeyFile are the client's.
	CertFile, KeyFile string
}

// LogFormat says how log lines are written.
type LogFormat string

// The log formats. LogFormatAuto means console on a terminal, and JSON elsewhere.
const (
	LogFormatAuto    LogFormat = "auto"
	LogFormatJSON    LogFormat = "json"
	LogFormatConsole LogFormat = "console"
)

const (
	envPrefix       = "RECKON_"
	minLookInterval = 10 * time.Millisecond
)

type settingFlag struct{ name, fallback, usage string }

var (
	commonFlags = []settingFlag{
		{"settings", "", "read settings from this YAML `file`; flags and RECKON_* variables override it"},
		{"state-dir", "", "`folder` that holds the log (default /var/lib/reckon for root, else $XDG_STATE_HOME/reckon)"},
		{"key-file", "", "`file` with the key that seals private keys, revisions and backups (default reckon.key in the state folder)"},
		{"cluster", "", "`name` of the cluster, needed only among several"},
		{"nats-url", "", "keep the logs in an outside NATS, at these `URLs` with commas between, and not in the state folder"},
		{"nats-user", "", "`name` to log in to that NATS with"},
		{"nats-password-file", "", "`file` with that user's password, or with a token if there is no user"},
		{"nats-creds-file", "", "`file` with NATS credentials, or with a user's seed"},
		{"nats-ca-file", "", "`file` with the CA of that NATS, if it is not among the system's"},
		{"nats-cert-file", "", "`file` with a client certificate for that NATS"},
		{"nats-key-file", "", "`file` with that certificate's key"},
		{"log-level", "info", "lowest `level` to log: trace, debug, info, warn or error"},
		{"log-format", "auto", "`format` of log lines: json, console, or auto for console on a terminal"},
	}
	serveFlags = []settingFlag{
		{"listen", "127.0.0.1:9440", "`host:port` for the page, metrics and health checks; beyond loopback it needs TLS and a token"},
		{"tls-cert-file", "", "`file` with the certificate for the daemon's ports"},
		{"tls-key-file", "", "`file` with that certificate's key"},
		{"token-file", "", "`file` with the bearer token that HTTP clients must send"},
		{"nats-listen", "127.0.0.1:4222", "`host:port` for NATS clients; beyond loopback it needs TLS"},
		{"look-interval", "10s", "`duration` between observations of each host"},
	}
)

// AddCommonFlags defines the flags for the settings that every command takes.
func AddCommonFlags(flags *pflag.FlagSet) { addFlags(flags, commonFlags) }

// AddServeFlags defines the flags for the settings that only the daemon takes.
func AddServeFlags(flags *pflag.FlagSet) { addFlags(flags, serveFlags) }

// addFlags defines all as strings, so that every source has the same checks and messages.
func addFlags(flags *pflag.FlagSet, group []settingFlag) {
	for _, flag := range group {
		flags.String(flag.name, flag.fallback, flag.usage)
	}
}

// setting is a value's text, which keeps its source through the layers.
type setting struct {
	Text string
	// Source names a flag, a variable, or a key with its place in the file.
	Source string
	// Dir is where a relative path starts. Empty means the working folder.
	Dir string
}

// settingKeys is the shape of the settings file, and of the merged layers.
type settingKeys[T any] struct {
	StateDir     T `json:"state-dir"`
	KeyFile      T `json:"key-file"`
	Cluster      T `json:"cluster"`
	Listen       T `json:"listen"`
	TLSCertFile  T `json:"tls-cert-file"`
	TLSKeyFile   T `json:"tls-key-file"`
	TokenFile    T `json:"token-file"`
	NATSListen   T `json:"nats-listen"`
	LookInterval T `json:"look-interval"`
	LogLevel     T `json:"log-level"`
	LogFormat    T `json:"log-format"`

	NATSURL          T `json:"nats-url"`
	NATSUser         T `json:"nats-user"`
	NATSPasswordFile T `json:"nats-password-file"`
	NATSCredsFile    T `json:"nats-creds-file"`
	NATSCAFile       T `json:"nats-ca-file"`
	NATSCertFile     T `json:"nats-cert-file"`
	NATSKeyFile      T `json:"nats-key-file"`
}

// LoadSettings takes each setting from the first that has it: the parsed flags,
// the RECKON_* variables, the file that the setting "settings" names, the
// defaults. The flag set may lack some settings and hold other flags. An empty
// variable counts as unset. The error names every bad value and its source.
func LoadSettings(flags *pflag.FlagSet) (Settings, error) {
	fromEnv, fromFlags := envLayer(), flagLayer(flags)
	first, err := merge[struct {
		File setting `json:"settings"`
	}](fromEnv, fromFlags)
	if err != nil {
		return Settings{}, fmt.Errorf("gather the settings: %w", err)
	}
	fromFile, err := fileLayer(first.File)
	if err != nil {
		return Settings{}, err
	}
	merged, err := merge[settingKeys[setting]](defaultLayer(), fromFile, fromEnv, fromFlags)
	if err != nil {
		return Settings{}, fmt.Errorf("gather the settings: %w", err)
	}
	return parseSettings(merged)
}

func defaultLayer() layer {
	values := layer{}
	for _, flag := range slices.Concat(commonFlags, serveFlags) {
		if flag.fallback != "" {
			values[flag.name] = setting{Text: flag.fallback, Source: "the default " + flag.name}
		}
	}
	return values
}

// envLayer lets unknown variables pass, since secrets may have the prefix too.
func envLayer() koanf.Provider {
	return env.Provider("", env.Opt{Prefix: envPrefix, TransformFunc: func(name, text string) (string, any) {
		if text == "" {
			return "", nil
		}
		key := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, envPrefix)), "_", "-")
		return key, setting{Text: text, Source: name}
	}})
}

// flagLayer has only the flags that were given, since posflag is shown no other layer.
func flagLayer(flags *pflag.FlagSet) koanf.Provider {
	return posflag.ProviderWithValue(flags, "::", nil, func(name, text string) (string, any) {
		return name, setting{Text: text, Source: "--" + name}
	})
}

func fileLayer(file setting) (layer, error) {
	values := layer{}
	if file.Text == "" {
		return values, nil
	}
	path, err := file.path()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Source, err)
	}
	content, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Source, err)
	}
	r := newReport(file.Text)
	if top := parseYAML(r, content); top != nil {
		for key, text := range readLayer[settingKeys[string]](r, top) {
			source := r.problem(r.place(key).value, "%s", key).String()
			values[key] = setting{Text: fmt.Sprint(text), Source: source, Dir: filepath.Dir(path)}
		}
	}
	return values, r.err()
}

func parseSettings(given settingKeys[setting]) (Settings, error) {
	var problems []error
	check := func(s setting, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", s.Source, err))
		}
	}
	settings := Settings{
		Cluster:    given.Cluster.Text,
		Listen:     given.Listen.Text,
		NATSListen: given.NATSListen.Text,
		LogFormat:  LogFormat(given.LogFormat.Text),
	}
	var err error

	if given.StateDir == (setting{}) {
		settings.StateDir, err = defaultStateDir(os.Geteuid())
		given.StateDir.Source = "state-dir"
	} else {
		settings.StateDir, err = given.StateDir.path()
	}
	check(given.StateDir, err)
	if info, err := os.Stat(settings.StateDir); err == nil && !info.IsDir() {
		check(given.StateDir, fmt.Errorf("%s is a file; name a folder", settings.StateDir))
	}

	settings.KeyFile = filepath.Join(settings.StateDir, "reckon.key")
	if given.KeyFile != (setting{}) {
		settings.KeyFile, err = given.KeyFile.path()
		check(given.KeyFile, err)
	}
	if settings.Cluster != "" {
		check(given.Cluster, checkClusterName(settings.Cluster))
	}

	optionalPath := func(s setting) string {
		if s == (setting{}) {
			return ""
		}
		path, err := s.path()
		check(s, err)
		return path
	}
	settings.TLSCertFile, settings.TLSKeyFile = optionalPath(given.TLSCertFile), optionalPath(given.TLSKeyFile)
	if (settings.TLSCertFile == "") != (settings.TLSKeyFile == "") {
		check(cmp.Or(given.TLSCertFile, given.TLSKeyFile), errors.New("a certificate and its key go together; set both tls-cert-file and tls-key-file"))
	}
	settings.TokenFile = optionalPath(given.TokenFile)

	_, err = listenHost(settings.Listen)
	check(given.Listen, err)
	check(given.NATSListen, checkNATSListen(settings.NATSListen, settings.TLSCertFile != ""))
	settings.NATS = parseNATS(given, optionalPath, check)

	settings.LookInterval, err = parseLookInterval(given.LookInterval.Text)
	check(given.LookInterval, err)
	settings.LogLevel, err = parseLogLevel(given.LogLevel.Text)
	check(given.LogLevel, err)
	check(given.LogFormat, oneOf(settings.LogFormat, LogFormatAuto, LogFormatJSON, LogFormatConsole))

	if len(problems) > 0 {
		return Settings{}, errors.Join(problems...)
	}
	return settings, nil
}

func (s setting) path() (string, error) {
	// An empty path is most often a shell variable that was not set, and the
	// default in its place would be some other cluster's folder.
	if s.Text == "" {
		return "", errors.New("the path is empty; give one, or leave the setting out")
	}
	path, err := absolutePath(s.Dir, s.Text)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func defaultStateDir(uid int) (string, error) {
	if uid == 0 {
		return "/var/lib/reckon", nil
	}
	// The XDG specification says to ignore a relative path.
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "reckon"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default, since %w; set --state-dir", err)
	}
	return filepath.Abs(filepath.Join(home, ".local", "state", "reckon"))
}

// listenHost checks an address to listen on, and returns its host.
func listenHost(address string) (string, error) {
	host, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	_, isIP := parseIP(host)
	_, nameErr := parseHost(host)
	if cmp.Or(splitErr, portErr) != nil || host != "" && !isIP && nameErr != nil {
		return "", fmt.Errorf("%q is not an address to listen on; write a host and a port from 0 to 65535, as in 127.0.0.1:9440 or [::1]:9440", address)
	}
	return host, nil
}

func checkNATSListen(address string, hasTLS bool) error {
	host, err := listenHost(address)
	if err != nil {
		return err
	}
	if ip, _ := parseIP(host); !ip.IsLoopback() && host != "localhost" && !hasTLS {
		return fmt.Errorf("%q is not a loopback address, so the NATS port needs TLS; set tls-cert-file and tls-key-file, or use 127.0.0.1", address)
	}
	return nil
}

func parseLookInterval(text string) (time.Duration, error) {
	var interval Duration
	if err := interval.UnmarshalText([]byte(text)); err != nil {
		return 0, err
	}
	if interval.Duration < minLookInterval {
		return 0, fmt.Errorf("%s is too short; make it at least %s", text, minLookInterval)
	}
	return interval.Duration, nil
}

func parseLogLevel(text string) (zerolog.Level, error) {
	text = strings.ToLower(text)
	if err := oneOf(text, "trace", "debug", "info", "warn", "error"); err != nil {
		return zerolog.NoLevel, err
	}
	return zerolog.ParseLevel(text)
}
