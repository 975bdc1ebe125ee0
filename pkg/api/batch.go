package api

// SubmitBatch submits jobs in order, with one sync for all. It takes at least the first, or else
// fails with that one's refusal. The caller sends the rest again: it stops before one that would be
// refused, and before one whose -w may name those before it.
const SubmitBatch Method[Batch, []Submitted] = "batch"

// MaxBatch is the most submissions that one call takes.
const MaxBatch = 512

// Batch is submissions that mostly have one environment.
type Batch struct {
	Env  []string   `cbor:"1,keyasint,omitempty"`
	Jobs []BatchJob `cbor:"2,keyasint,omitempty"`
}

// BatchJob is a submission, whose Env is the batch's unless it says otherwise.
type BatchJob struct {
	Submission Submission `cbor:"1,keyasint,omitempty"`
	OwnEnv     bool       `cbor:"2,keyasint,omitempty"`
}
