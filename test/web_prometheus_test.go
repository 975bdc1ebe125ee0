//go:build web

package test

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/daemon"
)

const alertsFile = "../docs/alerts.yml"

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "check", "rules", alertsFile)
	promtool(t, "", "test", "rules", "web/alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readText(t, alertsFile), -1) {
		if !strings.Contains(readText(t, "web/alerts_test.yml"), alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// startPrometheus runs the manual's configuration, and returns what waits for a query's values.
func (c *cluster) startPrometheus() func(query, want string) {
	_, config, _ := strings.Cut(readText(c.t, "../docs/monitoring.md"), "```yaml\n")
	config, _, _ = strings.Cut(config, "```")
	targets := strings.ReplaceAll(strings.Join(c.webURLs(), ", "), "http://", "")
	config = regexp.MustCompile(`targets: .*`).ReplaceAllString(strings.Replace(config, "https", "http", 1), "targets: ["+targets+"]")
	c.write("prometheus.yml", "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"+config, 0o644)
	c.write("alerts.yml", readText(c.t, alertsFile), 0o644)
	c.sh("basalt web token --scope metrics >basalt.token")

	free := sure(net.Listen("tcp", "127.0.0.1:0"))(c.t)
	address := free.Addr().String()
	cmd := exec.Command("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=error")
	cmd.Dir, cmd.Stderr = c.work, os.Stderr
	noError(c.t, free.Close(), cmd.Start())
	c.t.Cleanup(func() {
		noError(c.t, cmd.Process.Kill())
		_ = cmd.Wait()
	})
	return func(query, want string) {
		c.t.Helper()
		c.await(query, func() error {
			response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body) // pick says what is wrong with it
			return differs(pick(string(body), "data/result/*/value/1"), want)
		})
	}
}

func TestPrometheusScrapesEveryMaster(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--hosts", "2", "--slots", "8", "--gpus", "A100-80GB:1")
	finds := c.startPrometheus()
	c.submit("-m", "host1", "-gpu", "num=2:mig=3/3", untilFinish)
	c.submit("-m", "host1", "-gpu", "num=1:mig=7/7", "true")
	c.submit("exit 1")
	c.must("basalt", "sim", "fault", "--dir", c.top, "host2", "0", "lost")
	expectations := map[string]string{
		`sum(up)`: "3", `sum(basalt_leader)`: "1", `sum(basalt_raft_has_leader)`: "3", `sum(basalt_scheduler_pass_seconds_count) > bool 0`: "1",
		`basalt_gpu_slices{state="used"}`: "6", `basalt_gpu_slices{state="stranded"}`: "1", `basalt_gpu_slices{state="unavailable"}`: "7", `basalt_gpus{status="error"}`: "1",
		`basalt_queue_pending_jobs{queue="normal"}`: "1", `basalt_queue_longest_wait_seconds{queue="normal"} > bool 0`: "1",
		`basalt_jobs_submitted_total`: "3", `basalt_jobs_ended_total{status="exited"}`: "1", `basalt_job_wait_seconds_count`: "2",
		`ALERTS{alertname="BasaltGPUFailed", host="host2", gpu="0"}`: "1",
	}
	for query, want := range expectations {
		finds(query, want)
	}

	c.kill(daemon.Lim, "host2")
	finds(`basalt_host_trouble{host="host2", status="unavail"}`, "1")
	metrics := c.door().send("GET //metrics", "").body
	promtool(t, metrics, "check", "metrics")
	names, manual := regexp.MustCompile(`basalt_\w+`), readText(t, "../docs/monitoring.md")
	for _, name := range slices.Concat(names.FindAllString(readText(t, alertsFile), -1), names.FindAllString(manual, -1)) {
		if !strings.Contains(metrics, name) && name != "basalt_gpu_trouble" {
			t.Errorf("%s is in the manual or the alerts, and is not served", name)
		}
	}
	for _, served := range regexp.MustCompile(`# TYPE (basalt_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(manual, served[1]) {
			t.Errorf("%s is served, and not in the manual", served[1])
		}
	}

	c.kill(daemon.Master, c.leader())
	finds(`sum(up)`, "2")
	finds(`sum(basalt_leader)`, "1")
	finds(`basalt_gpu_slices{state="used"} and on (instance) up == 1`, "6")
}
