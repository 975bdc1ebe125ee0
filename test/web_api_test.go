package test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"basalt/pkg/api"
)

func TestTheDescriptionIsPublished(t *testing.T) {
	c := startCluster(t)
	request := door{cluster: c, url: c.webURLs()[0], token: c.must("basalt", "web", "token")}.request("GET /openapi.json", "")
	response := sure(http.DefaultClient.Do(request))(t)
	defer response.Body.Close()
	var raw json.RawMessage
	var served bytes.Buffer
	noError(t, json.NewDecoder(response.Body).Decode(&raw), json.Indent(&served, raw, "", " "))
	if served.WriteByte('\n'); *update {
		noError(t, os.WriteFile(descriptionFile, served.Bytes(), 0o644))
	} else if served.String() != readText(t, descriptionFile) {
		t.Error("docs/openapi.json is out of date; run go test ./test -run DescriptionIsPublished -update")
	}
}

func TestEveryOperationWorksAsDescribed(t *testing.T) {
	c := startCluster(t, "--slots", "8", "--gpus", "A100-80GB:1")
	d := c.door()
	stream := d.events("")
	stream.tells("ready")
	d.shows("/gpus", "slices/idle models/0/room/7g.80gb models/0/room/1g.10gb drawn/0/gpus/0/blocks/*/state", "7 1 7 idle,idle,idle,idle,idle,idle,idle,spare")

	body := fmt.Sprintf(`{"script": "#!/bin/sh\r\necho $WORD $(umask) >said\r\n%s\r\n", "dir": %q, "env": {"WORD": "héllo"}, "umask": "027",
		"options": {"J": "first", "gpu": "num=1:mig=4/4", "W": 30, "R": ["rusage[mem=10]", "span[hosts=1]"], "H": false}}`, untilFinish, c.work)
	c.expect("the answer", d.works("POST /jobs", body, "id queue", "Idempotency-Key: k"), "1 normal")
	c.expect("the same again", d.works("POST /jobs", body, "id", "Idempotency-Key: k"), "1")
	c.expect("the job's words", c.awaitLine("said"), "héllo 0027")
	stream.tells("1 PEND", "1 RUN")
	d.shows("/jobs/1", "status name from_host run_limit_seconds hosts/0/host hosts/0/gpus/0/slices hosts/0/gpus/0/devices/0", "RUN first host1 1800 host1 4 "+c.hardware()[0].UUID)

	d.submitJSON("true", `"gpu": "num=1:mig=7/7"`)
	d.shows("/reservations", "jobs/*/job jobs/0/plan/reserved jobs/0/plan/blockers blockers/*/name", "2 true [1] first")
	d.shows("/gpus", "slices/used slices/reserved slices/idle drawn/0/gpus/0/blocks/0/profile drawn/0/gpus/0/blocks/*/jobs/0/job", "4 3 0 4g.40gb 1,2,2,2,2")
	reason := d.works("GET /jobs/2", "", "reasons/0")
	if pending := c.must("bjobs", "-p", "2"); !strings.Contains(pending, reason) {
		t.Errorf("the reason %q is not that of bjobs:\n%s", reason, pending)
	}
	d.shows("/waits", "waits/*/jobs waits/0/reason", "1 "+reason)

	c.expect("an array with that key", d.works("POST /jobs", `{"command": "true", "dir": "/", "options": {"J": "many[1-5]", "H": true}}`, "id", "Idempotency-Key: k"), "3")
	d.works("POST /jobs/3%5B2%5D/kill", `{"reason": "not needed"}`, "")
	stream.tells("2 PEND", "3[1-5] PSUSP", "3[2] EXIT")
	d.shows("/jobs/3", "job status count elements/held elements/exited", "3 PSUSP 5 4 1")
	d.shows("/jobs/3%5B4%5D", "job status name", "3[4] PSUSP many[4]")
	d.shows("/jobs?limit=2&explain=true", "jobs/*/job more jobs/1/plan/reserved", "1,2 true true")
	d.shows("/jobs?job=2&job=99&order=id", "jobs/*/job more missing", "2 false [99]")
	d.shows("/jobs?status=EXIT&status=RUN&order=latest", "jobs/*/job", "3[2],1")
	d.shows("/cluster", "leader jobs/running jobs/pending jobs/held", "master1 1 1 4")
	d.shows("/masters", "masters/*/role", "leader")
	if queues := d.works("GET /queues", "", "queues/*/name queues/*/pending_jobs"); !strings.Contains(queues, "normal") || !strings.Contains(queues, "5") {
		t.Errorf("the queues are %s", queues)
	}

	d.works("PATCH /jobs/2", `{"options": {"P": "physics"}}`, "")
	c.expect("the project", c.show("2", "proj_name"), "physics")
	d.works("POST /jobs/2/bottom", `{"position": 1}`, "")
	d.works("POST /jobs/1/signal", `{"signal": "STOP"}`, "")
	d.works("POST /jobs/1/resume", "{}", "")
	d.works("POST /jobs/1/requeue", `{"hold": true}`, "")
	stream.tells("1 USUSP", "1 RUN", "1 PSUSP")
	d.shows("/jobs/2", "status exit_code", "DONE 0")
	d.shows("/jobs/1", "status earlier_runs/*/hosts/0/host", "PSUSP host1")
	d.fails(http.StatusConflict, "Job has already finished", "POST /jobs/2/kill", "")
	d.fails(http.StatusConflict, "Job has already finished", "POST /jobs/2/requeue", "")
	d.shows("/usage?ended_from=2020-01-01T00:00:00Z", "users/# users/0/jobs/held users/0/ended_jobs", "1 5 3")
	d.shows("/usage?ended_before=2020-01-01T00:00:00Z", "users/0/ended_jobs", "0")
	d.shows("/openapi.json", "openapi", "3.0.3")

	d.works("DELETE /token", "", "")
	d.fails(http.StatusUnauthorized, "revoked", "GET /jobs", "")
	for _, path := range sure(description())(t).Paths.Map() {
		for _, operation := range path.Operations() {
			if !d.worked[operation.OperationID] {
				t.Errorf("%s has not been tried", operation.OperationID)
			}
		}
	}
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	c := startCluster(t)
	d := c.door()
	for body, why := range map[string]string{
		``:                                            "No dir is given",
		`{"dir": "/"}`:                                "No command is specified",
		`{"command": "true", "dir": "."}`:             "not an absolute path",
		`{"command": "true", "user": "root"}`:         `unknown field \"user\"`,
		`{"command": 1}`:                              "command cannot be of the type number",
		"{\n“command”: 1}":                            "typographic quotes",
		`{"command": "true"} {}`:                      "more follows",
		"{\"command\": \"rm caf\xe9\"}":               "not UTF-8",
		`{"command": "rm caf\udce9"}`:                 "not UTF-8",
		strings.Repeat("[", 1<<20):                    "exceeded max depth",
		`{"command": "a", "script": "b", "dir": "/"}`: "More than one",
		`{"script": "#!/bin/sh\n#BSUB -q idle\ntrue", "dir": "/"}`: "Line 2 of the script is a directive",
		`{"command": "a", "dir": "/", "umask": "9"}`:               "want octal digits",
		`{"command": "a", "dir": "/", "env": {"A": "\u0000B=1"}}`:  "NUL",
		`{"command": "a", "dir": "/", "options": {"q": "none"}}`:   "none: No such queue",
		`{"command": "a", "dir": "/", "options": {"n": "x"}}`:      `"option":"n"`,
		`{"command": "a", "dir": "/", "options": {"n": null}}`:     "has no string",
		`{"command": "a", "dir": "/", "options": {"queue": "x"}}`:  `"option":"queue"`,
		`{"command": "a", "dir": "/", "options": {"Is": true}}`:    "use bsub",
		`{"command": "a", "dir": "/", "options": {"x": 0}}`:        "true or false for a flag",
		`{"command": "a", "dir": "/", "options": {"J": true}}`:     "true or false for a flag",
	} {
		d.fails(http.StatusBadRequest, why, "POST /jobs", body)
	}
	for line, why := range map[string]string{
		"GET /jobs?usr=all": "no parameter", "GET /jobs?limit=-1": "whole number", "GET /jobs?status=gone": "want one of PEND", "GET /jobs?user=a&user=b": "give it once",
		"GET /jobs?queue=none": "No such queue", "GET /jobs?order=latest&limit=1001": "1 to 1000", "GET /usage?ended_from=today": "want a time", "GET /jobs/x": "want a job ID",
		"POST /jobs/0/kill": "begin at 1", "POST /jobs/1/signal": "signal", "POST /jobs/1/kill?force=true": "no parameter", "PATCH /jobs/1": "Nothing is to be changed",
		"GET /events?after=7": "no event's ID",
	} {
		d.fails(http.StatusBadRequest, why, line, "")
	}
	d.fails(http.StatusBadRequest, "has no use", "POST /jobs/1/kill", `{"signal": "USR1"}`)
	for _, line := range []string{"GET /jobs/9", "POST /jobs/9/kill", "POST /jobs/9/post", "GET /events?job=9", "PUT /jobs", "GET //page/none.js"} {
		d.fails(http.StatusNotFound, "", line, "")
	}
	d.fails(http.StatusRequestEntityTooLarge, "send less", "POST /jobs", strings.Repeat(" ", api.MaxRequest+1), "Expect: 100-continue")
	d.shows("/jobs", "jobs/#", "0")

	script := base64.StdEncoding.EncodeToString([]byte("echo caf\xe9 >bytes\n"))
	d.works("POST /jobs", fmt.Sprintf(`{"script_base64": %q, "dir": %q, "options": {"J": "\ud83d\ude00 \\udce9"}}`, script, c.work), "")
	c.expect("a script's bytes", c.awaitLine("bytes"), "caf\xe9")
	d.shows("/jobs/1", "name", `😀 \udce9`)
	d.shows("/jobs/"+c.submit("-H", "-J", "caf\xe9", "true"), "name", `caf\xe9`)
}

func TestALongListingComesWhole(t *testing.T) {
	c := startCluster(t)
	d := c.door()
	c.write("pack", strings.Repeat("-H true\n", 1536), 0o644)
	c.must("bsub", "-pack", "pack")
	d.shows("/jobs", "jobs/# jobs/1535/id more", "1536 1536 false")
	for _, limit := range []int{10, 1024, 1536} {
		d.shows(fmt.Sprint("/jobs?limit=", limit), "jobs/# jobs/0/id more", fmt.Sprint(limit, " 1 ", limit < 1536))
	}
}

func TestAShortListingIsTheStartOfTheWholeOne(t *testing.T) {
	c := startCluster(t)
	d := c.door()
	c.must("badmin", "qinact", "all")
	c.write("pack", strings.Repeat("-q idle true\n-J a true\n-H true\n-sp 90 true\n-q priority -J b[1-2] true\n-J b true\n", 9), 0o644)
	c.must("bsub", "-pack", "pack")
	c.must("btop", "44")
	c.must("bkill", "2")
	for _, query := range []string{"", "&order=id", "&name=b", "&status=PEND", "&status=PEND&status=EXIT&order=id", "&queue=idle", "&order=latest&status=PEND&status=EXIT"} {
		whole := strings.Split(d.works("GET /jobs?user=all"+query, "", "jobs/*/id"), ",")
		for _, limit := range []int{1, 4, len(whole) - 1, len(whole)} {
			got := d.works(fmt.Sprint("GET /jobs?limit=", limit, query), "", "jobs/*/id more")
			c.expect(query, got, fmt.Sprint(strings.Join(whole[:limit], ","), " ", limit < len(whole)))
		}
	}
	d.shows("/jobs?order=latest&status=PEND&status=EXIT&limit=3", "jobs/*/id", "2,54,53")
}

func TestEverySliceIsAccountedFor(t *testing.T) {
	const counts = "slices/used slices/idle slices/stranded slices/unavailable"
	t.Run("managed", func(t *testing.T) {
		c := startCluster(t, "--slots", "3", "--gpus", "A100-80GB:1", "--gpus", "A30:1:whole")
		d := c.door()
		d.shows("/gpus", counts+" models/*/room/whole", "0 14 0 0 -,1")
		c.submit("-gpu", "num=2:mig=3/3", untilFinish)
		d.shows("/gpus", counts+" drawn/0/gpus/0/blocks/*/span", "6 7 1 0 4,4")
		c.submit("-n", "2", untilFinish)
		d.shows("/gpus?only=stranded", counts+" hosts/0/status matched", "6 0 8 0 closed_Full 1")
		d.shows("/gpus?only=idle", "matched drawn", "0 -")
		d.shows("/gpus?match=1&only=trouble", "matched", "0")
		c.must("basalt", "sim", "fault", "--dir", c.top, "host1", "1", "lost")
		d.shows("/gpus?match=a30&only=trouble", counts+" drawn/0/gpus/*/status", "6 0 1 7 ok,error")
		metrics := d.send("GET //metrics", "").body
		for _, want := range []string{`state="stranded"} 1`, `basalt_gpu_trouble{gpu="1",host="host1",status="error"`, `basalt_jobs_submitted_total{queue="normal"} 2`, "basalt_leader 1"} {
			if !strings.Contains(metrics, want) {
				t.Errorf("the metrics lack %s:\n%s", want, metrics)
			}
		}
	})
	t.Run("as they stand", func(t *testing.T) {
		c := startCluster(t, "--slots", "3", "--gpus", "A100-80GB:1:3g+2g", "--set", "LSF_MANAGE_MIG=N")
		d := c.door()
		d.shows("/gpus", counts+" models/0/room", "0 5 2 0 map[2g.20gb:1 3g.40gb:1]")
		c.must("badmin", "hclose", "-C", "a new fan", "host1")
		d.shows("/gpus", "slices/idle drawn/0/problem", "0 closed by an administrator: a new fan")
	})
}

func TestTheGoExamplesRun(t *testing.T) {
	c := startCluster(t, "--gpus", "A100-80GB:1")
	cmd := exec.Command("go", "test", "-count=1", "-v", "-run", "^Example", "../pkg/client")
	cmd.Env = append(os.Environ(), "BASALT_EXAMPLES=Y", "LSF_ENVDIR="+c.path("conf"))
	out, err := cmd.CombinedOutput()
	if want := strings.Count(readText(t, "../pkg/client/example_test.go"), "\nfunc Example"); err != nil || strings.Count(string(out), "--- PASS: Example") != want {
		t.Errorf("want %d examples to pass: %v\n%s", want, err, out)
	}
}
