package client_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

// The examples submit jobs to the cluster of LSF_ENVDIR, so they run only with BASALT_EXAMPLES=Y.
func TestMain(m *testing.M) {
	if flag.Parse(); os.Getenv("BASALT_EXAMPLES") != "Y" {
		check(flag.Set("test.skip", "^Example"))
	}
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Submit a job for a MIG slice, and follow it to its end without polling.
func Example() {
	ctx := context.Background()
	cluster, err := client.New()
	check(err)

	submitted, err := client.Call(ctx, cluster, api.Submit, api.Submission{
		Command: "exit 3", Dir: os.TempDir(), Env: os.Environ(), Umask: 0o022,
		Options: []job.Option{{Name: "gpu", Value: "num=1:mig=3/3"}, {Name: "o", Value: os.DevNull}},
	})
	check(err)

	over := errors.New("the job has ended")
	named := api.Filter{Targets: []job.Target{{ID: submitted.Job}}}
	err = cluster.Watch(ctx, api.Subscription{Filter: named}, func(news api.News) error {
		for _, info := range news.Jobs {
			if j := info.Job; j.End != nil {
				_, slices := j.Allocation.GPUUse()
				fmt.Println(info.Status, "with code", j.End.Code, "on", slices, "slices")
				return over
			}
		}
		return nil
	})
	if !errors.Is(err, over) {
		log.Fatal(err)
	}
	// Output: EXIT with code 3 on 3 slices
}

// A refusal is an *api.Error, in the words that bsub would print.
func ExampleCall() {
	cluster, err := client.New()
	check(err)

	_, err = client.Call(context.Background(), cluster, api.Submit, api.Submission{Command: "true", Dir: "/", Options: []job.Option{{Name: "q", Value: "nightly"}}})
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		fmt.Println(refusal.Message)
	} else if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		fmt.Println("look for the job before submitting it again")
	}
	// Output: nightly: No such queue
}

// Submit many jobs with one sync, ask why they wait, and kill them.
func ExampleClient_SubmitAll() {
	ctx := context.Background()
	cluster, err := client.New()
	check(err)

	var sweep []api.Submission
	for _, rate := range []string{"0.1", "0.01"} {
		sweep = append(sweep, api.Submission{Command: "train --rate " + rate, Dir: "/", Options: []job.Option{{Name: "J", Value: "sweep-" + rate}, {Name: "H"}}})
	}
	var these api.Filter
	check(cluster.SubmitAll(ctx, sweep, func(taken []api.Submitted) error {
		for _, one := range taken {
			these.Targets = append(these.Targets, job.Target{ID: one.Job})
		}
		return nil
	}))

	list, err := cluster.Jobs(ctx, api.JobQuery{Filter: these, Explain: true})
	check(err)
	for info := range list.Elements() {
		fmt.Println(info.Job.Name(), info.Status, info.Reasons)
	}

	outcomes, err := client.Call(ctx, cluster, api.Control, api.JobControl{Action: job.Action{Verb: job.Terminate}, Selection: api.Selection{Filter: these}})
	check(err)
	for _, outcome := range outcomes {
		fmt.Println("killed:", outcome.Refusal == "")
	}
	// Output:
	// sweep-0.1 PSUSP [The job was suspended by the user while pending]
	// sweep-0.01 PSUSP [The job was suspended by the user while pending]
	// killed: true
	// killed: true
}

// See what would fit on the GPUs now.
func ExampleCall_survey() {
	cluster, err := client.New()
	check(err)

	gpus, err := client.Call(context.Background(), cluster, api.Survey, api.SurveyQuery{Only: api.WithTrouble})
	check(err)
	for _, model := range gpus.Models {
		fmt.Println(model.Model, "has room for", model.Room["3g.40gb"], "of 3g.40gb")
	}
	// Output: NVIDIAA100_SXM4_80GB has room for 2 of 3g.40gb
}
