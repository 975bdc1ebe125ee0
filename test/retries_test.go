package test

import (
	"fmt"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

func TestARetryRepeatsTheRefusalsOfTheFirstTry(t *testing.T) {
	c := startCluster(t)
	c.submit("-H", "-J", "wanted", "true")
	c.submit("-H", "-J", "other", "true")
	kill := api.JobControl{
		Action:    job.Action{Verb: job.Terminate},
		Selection: api.Selection{Filter: api.Filter{Name: "wanted", Targets: []job.Target{{ID: 1}, {ID: 2}}}},
	}
	request := api.Request{Version: api.Version, Method: string(api.Control), ID: "once", Args: codec.Marshal(kill)}
	for _, try := range []string{"the first try", "the retry"} {
		var outcomes []job.Outcome
		noError(t, codec.Unmarshal(c.tellLim(request).Result, &outcomes))
		var said string
		for _, o := range outcomes {
			said += fmt.Sprintf("%v: %q;", o.Job, o.Refusal)
		}
		c.expect(try, said, `1: "";2: "No matching job found";`)
	}
}
