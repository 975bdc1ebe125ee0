package client

import (
	"context"
	"slices"

	"basalt/pkg/api"
)

// SubmitAll submits jobs in order, many to a sync, and passes each group to taken once it is on disk.
// It stops at the first that is not taken, whose error it returns, or at an error of taken's.
// After an OutageError with MaybeDone, up to api.MaxBatch more may have been submitted.
func (c *Client) SubmitAll(ctx context.Context, jobs []api.Submission, taken func([]api.Submitted) error) error {
	for most := api.MaxBatch; len(jobs) > 0; {
		group, err := Call(ctx, c, api.SubmitBatch, batchOf(jobs[:min(most, len(jobs))]))
		if err != nil {
			return err
		} else if len(group) == 0 || len(group) > len(jobs) {
			return api.Errorf("The answer is for %d jobs", len(group))
		} else if err := taken(group); err != nil {
			return err
		}
		// The leader takes few at a time of jobs that depend on each other.
		jobs, most = jobs[len(group):], min(2*len(group), api.MaxBatch)
	}
	return nil
}

// batchOf takes the first job, and as many more as keep the request well below its limit.
func batchOf(jobs []api.Submission) api.Batch {
	batch := api.Batch{Env: jobs[0].Env, Jobs: make([]api.BatchJob, 0, len(jobs))}
	size := sizeOf(jobs[0])
	for i, s := range jobs {
		own := !slices.Equal(s.Env, batch.Env)
		if !own {
			s.Env = nil
		}
		if size += sizeOf(s); i > 0 && size > api.MaxRequest/2 {
			break
		}
		batch.Jobs = append(batch.Jobs, api.BatchJob{Submission: s, OwnEnv: own})
	}
	return batch
}

func sizeOf(s api.Submission) int {
	const perItem = 16 // more than CBOR adds
	size := len(s.Command) + len(s.Script) + len(s.Dir) + len(s.Arguments) + len(s.Origin)
	for _, variable := range s.Env {
		size += len(variable) + perItem
	}
	for _, o := range s.Options {
		size += len(o.Name) + len(o.Value) + perItem
	}
	return size
}
