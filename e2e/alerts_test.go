package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// prometheus is a real one in the lab, with the files of deploy/prometheus.
type prometheus struct {
	r      *rig
	client *http.Client
}

// startPrometheus changes only the cluster's name, and the times that would take minutes.
func (r *rig) startPrometheus() prometheus {
	dir := r.t.TempDir()
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		content, err := os.ReadFile("../deploy/prometheus/" + name)
		r.check(err)
		text := strings.ReplaceAll(string(content), "/clusters/prod/", "/clusters/test/")
		text = regexp.MustCompile(`(_interval|for): \w+`).ReplaceAllString(text, "$1: 1s")
		r.check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	server := r.lab.Command(context.Background(), "prometheus", "--log.level=warn", "--web.listen-address=127.0.0.1:9090",
		"--config.file="+filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))
	server.Stderr = r.t.Output()
	r.check(server.Start())
	r.t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	p := prometheus{r, &http.Client{Transport: &http.Transport{DialContext: r.lab.Dial}, Timeout: patience}}
	r.eventually("Prometheus to start", func() bool { _, err := p.query("up"); return err == nil })
	return p
}

// query returns a line for each series, of the values of its labels in the order of their names.
func (p prometheus) query(expression string) ([]string, error) {
	response, err := p.client.PostForm("http://127.0.0.1:9090/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return nil, fmt.Errorf("%s gave %s: %s", expression, response.Status, answer.Error)
	}
	var lines []string
	for _, series := range answer.Data.Result {
		var values []string
		for _, label := range slices.Sorted(maps.Keys(series.Metric)) {
			values = append(values, series.Metric[label])
		}
		lines = append(lines, strings.Join(values, " "))
	}
	slices.Sort(lines)
	return lines, nil
}

// await waits until a query gives exactly these lines.
func (p prometheus) await(expression string, want ...string) {
	p.r.t.Helper()
	var last []string
	p.r.eventually(fmt.Sprintf("%s to give %q", expression, want), func() bool {
		got, err := p.query(expression)
		if p.r.check(err); !slices.Equal(got, last) {
			p.r.t.Logf("%s gives %q", expression, got)
		}
		last = got
		return slices.Equal(got, want)
	})
}

// catchUp waits until the daemon has been scraped afresh, and the rules have then been evaluated for long enough to fire.
func (p prometheus) catchUp() {
	p.r.t.Helper()
	p.await(fmt.Sprintf(`count(timestamp(up{job="reckon"}) > %d)`, time.Now().Add(4*time.Second).Unix()), "")
}

func TestSoakPrometheusPagesForABrokenMemberAndNotForMaintenance(t *testing.T) {
	needProgram(t, "prometheus", "prometheus")
	const (
		firing  = `group by (alertname, node) (ALERTS{alertstate="firing"})`
		scraped = `group by (member) (etcd_server_has_leader{cluster="test"})`
	)
	r := newRig(t, 3)
	r.file.etcd = `args: {listen-metrics-urls: "http://0.0.0.0:2381"}`
	d := r.members(1, 2, 3).save().serve(observeOften...)
	r.wait()
	p := r.startPrometheus()

	r.step("it finds the members, and a sound cluster is quiet")
	p.await(scraped, "h1", "h2", "h3")
	p.await(`group(reckon_cluster_converged == 1 and reckon_backup_last_success_timestamp_seconds > 0)`, "")
	p.await(firing)

	r.step("a member fails, and comes back")
	r.check(r.host(3).Stop())
	p.await(firing, "ReckonHostUnreachable h3", "ReckonNoFailureTolerance", "ReckonNotConverged")
	p.answersDashboard()
	r.check(r.host(3).Start())
	r.wait()
	p.await(firing)

	r.step("the same host goes down for maintenance")
	r.reckon("drain", "h3")
	r.check(r.host(3).Stop())
	p.await(`group by (node) (reckon_host_reachable == 0)`, "h3")
	p.catchUp()
	p.await(firing)

	r.step("it is dropped, and its series go")
	r.members(1, 2).save().wait()
	p.await(`{node="h3"} or {member="h3"}`)
	p.await(scraped, "h1", "h2")
	p.await(firing)

	r.step("the daemon dies")
	d.kill()
	p.await(firing, "ReckonDaemonDown", "ReckonNoLeader")
}

// answersDashboard runs every panel's queries on a cluster of etcd alone that has a host down.
func (p prometheus) answersDashboard() {
	content, err := os.ReadFile("../deploy/grafana/reckon.json")
	p.r.check(err)
	dashboard := decode[struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}](p.r, string(content))
	mayBeEmpty := []string{"Kubernetes nodes by state", "Hosts in maintenance", "Time in actions", "Drift in the last hour"}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			// One scrape that times out empties them all.
			p.r.eventually("data in the panel "+panel.Title, func() bool {
				series, err := p.query(strings.NewReplacer("$cluster", "test", "$__rate_interval", "1m").Replace(target.Expr))
				p.r.check(err)
				return len(series) > 0 || slices.Contains(mayBeEmpty, panel.Title)
			})
		}
	}
}
