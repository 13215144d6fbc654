package metrics

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/reconciler/status"
)

const prometheusDir = "../../deploy/prometheus"

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is missing; to install it: .ci/packages.sh prometheus")
	}
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Dir = prometheusDir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

type alert struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	if err := yaml.Unmarshal([]byte(read(t, prometheusDir+"/alerts.yml")), &file); err != nil {
		t.Fatal(err)
	}
	var all []alert
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("there are no alerts")
	}
	return all
}

// dashboardQueries returns those of the panels, the annotations and the variables, with Grafana's own variables filled in.
func dashboardQueries(t *testing.T) []string {
	type target struct{ Expr string }
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []target
		}
		Annotations struct{ List []target }
		Templating  struct{ List []struct{ Query string } }
	}
	if err := json.Unmarshal([]byte(read(t, "../../deploy/grafana/reckon.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	targets := dashboard.Annotations.List
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		targets = append(targets, panel.Targets...)
	}
	var queries []string
	for _, target := range targets {
		if !strings.Contains(target.Expr, `cluster="$cluster"`) {
			t.Errorf("this query mixes clusters: %s", target.Expr)
		}
		queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
	}
	for _, variable := range dashboard.Templating.List {
		if match := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query); match != nil {
			queries = append(queries, fmt.Sprintf("group by (%s) (%s)", match[2], match[1]))
		}
	}
	return queries
}

// labelsByMetric returns all that a collector can export.
func labelsByMetric() map[string][]string {
	descriptions := make(chan *prometheus.Desc, 100)
	collectorOf(status.Report{}).Describe(descriptions)
	close(descriptions)
	metrics := map[string][]string{}
	for description := range descriptions {
		match := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*?)\}`).FindStringSubmatch(description.String())
		metrics[match[1]] = strings.Split(match[2], ",")
	}
	return metrics
}

var (
	quoted = regexp.MustCompile(`"[^"]*"`)
	// labelList is a selector's matchers, or the labels of a grouping or a join.
	labelList = regexp.MustCompile(`\{[^}]*\}|\b(?:by|on) \([^)]*\)`)
	// notAMetric is a function, a range or a keyword.
	notAMetric = regexp.MustCompile(`\w+ *\(|\[[^\]]*\]|\b(?:and|or|unless|group_left)\b`)
	identifier = regexp.MustCompile(`\b[a-zA-Z_]\w*`)
)

// namesOnlyWhatExists fails unless a query's metrics are exported, and each of its labels belongs to one of them.
func namesOnlyWhatExists(t *testing.T, query string) {
	t.Helper()
	metrics, text := labelsByMetric(), quoted.ReplaceAllString(query, "")
	metrics["up"] = nil
	metrics["reckon_action_duration_seconds_sum"] = metrics["reckon_action_duration_seconds"]

	names := identifier.FindAllString(notAMetric.ReplaceAllString(labelList.ReplaceAllString(text, " "), " "), -1)
	if len(names) == 0 {
		t.Errorf("there is no metric in: %s", query)
	}
	known := []string{"by", "on", "job", "instance"}
	for _, name := range names {
		labels, exists := metrics[name]
		if !exists {
			t.Errorf("%s is no metric, in: %s", name, query)
		}
		known = append(known, labels...)
	}
	for _, label := range identifier.FindAllString(strings.Join(labelList.FindAllString(text, -1), " "), -1) {
		if !slices.Contains(known, label) {
			t.Errorf("%s is no label of %v, in: %s", label, names, query)
		}
	}
}

func TestAlertsAndDashboardNameOnlyRealMetrics(t *testing.T) {
	for _, alert := range alerts(t) {
		namesOnlyWhatExists(t, alert.Expr)
	}
	for _, query := range dashboardQueries(t) {
		namesOnlyWhatExists(t, query)
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", path)
}

func TestAlertsFireAndStayQuietAsTheyShould(t *testing.T) {
	promtool(t, "check", "config", "--lint-fatal", "prometheus.yml")
	promtool(t, "test", "rules", "alerts_test.yml")
}

func TestEveryAlertHasARunbookAndATest(t *testing.T) {
	page, tests := read(t, "../../docs/alerts.md"), read(t, prometheusDir+"/alerts_test.yml")
	for _, alert := range alerts(t) {
		lead := "At once"
		if alert.For != "" {
			lead = "After " + alert.For
		}
		if section := fmt.Sprintf("\n### %s\n\n*%s, %s.*", alert.Alert, lead, alert.Labels["severity"]); !strings.Contains(page, section) {
			t.Errorf("docs/alerts.md lacks %q", section)
		}
		if link := alert.Annotations["runbook_url"]; !strings.HasSuffix(link, "/docs/alerts.md#"+strings.ToLower(alert.Alert)) {
			t.Errorf("%s links to %s", alert.Alert, link)
		}
		if !strings.Contains(tests, `alertname="`+alert.Alert+`"`) {
			t.Errorf("no test has %s fire", alert.Alert)
		}
	}
}
