// Package slurm is Slurm's everyday commands, a file for each. A partition is a queue, a node is a host, and a CPU is a job slot.
package slurm

import (
	"errors"
	"fmt"
	"strings"

	"basalt/pkg/cli/compat"
)

const (
	absentOfJobs = "B F M O S acctg-freq bb bbf cluster-constraint clusters container contiguous core-spec cores-per-socket cpu-freq delay-boot extra-node-info " +
		"gid gpu-freq gpus-per-socket gres-flags k mcs-label mem-bind mincpus network nice no-kill nodefile ntasks-per-core ntasks-per-gpu ntasks-per-socket overcommit " +
		"oversubscribe power prefer priority profile propagate q qos reboot reservation s sockets-per-node spread-job switches thread-spec threads-per-core " +
		"time-min uid use-min-nodes v verbose wckey x11"
	absentOfListings = "M clusters federation i iterate json noconvert v verbose yaml"
	errorMark        = "error: "
)

// Commands returns them all.
func Commands() []compat.Command {
	return []compat.Command{
		{
			Name: "sbatch", Operands: "[script [argument ...]]", Summary: "submit a script; with none, it is read from stdin",
			Absent: absentOfJobs + " batch export-file test-only", TakesCommand: true, UsageCode: 255, ErrorMark: errorMark, New: newSbatch,
		},
		{
			Name: "srun", Operands: "command [argument ...]", Summary: "run tasks: as a step of the job that it is in, or else as a job of their own",
			Absent: absentOfJobs + " I T W X Z bcast compress disable-status epilog het-group immediate multi-prog no-allocate prolog r relative " +
				"resv-ports slurmd-debug task-epilog task-prolog test-only threads wait",
			TakesCommand: true, UsageCode: 255, ErrorMark: errorMark, New: newSrun,
		},
		{
			Name: "squeue", Operands: "[job_ID,...]", Summary: "show jobs",
			Absent: absentOfListings + " L R array-unique licenses q qos reservation s sibling steps", UsageCode: 1, ErrorMark: errorMark, New: newSqueue,
		},
		{
			Name: "scancel", Operands: "[job_ID[_index] ...]", Summary: "kill or signal jobs",
			Absent: "H M R b batch clusters hurry i interactive q qos reservation sibling wckey", UsageCode: 1, ErrorMark: errorMark, New: newScancel,
		},
		{Name: "sinfo", Summary: "show the partitions and their nodes", Absent: absentOfListings + " T reservation", UsageCode: 1, ErrorMark: errorMark, New: newSinfo},
		{
			Name: "scontrol", Operands: "show hostnames [list] | hold job_ID,... | release job_ID,... | requeue job_ID,...",
			Summary: "spell out a list of nodes, or hold, release or requeue jobs", UsageCode: 1, ErrorMark: errorMark, New: newScontrol,
		},
	}
}

// parseRefs reads jobs such as 12, 12_3 and 12_[1-5,8], with commas or blanks between them.
func parseRefs(words ...string) (refs []compat.Ref, _ error) {
	inList := false
	for written := range strings.FieldsFuncSeq(strings.Join(words, " "), func(r rune) bool {
		inList = r == '[' || inList && r != ']'
		return !inList && (r == ',' || r == ' ' || r == '\n')
	}) {
		id, indices, indexed := strings.Cut(written, "_")
		indices, _, _ = strings.Cut(strings.Trim(indices, "[]"), "%") // as squeue shows an array
		ref, err := compat.NewRef(written, id, strings.TrimSuffix(indices, "*"))
		if strings.Contains(written, ".") {
			err = errors.New("a step cannot be named; name its job")
		} else if indexed && indices == "" {
			err = errors.New("want an index after the _")
		}
		if err != nil {
			return nil, fmt.Errorf("Invalid job id %s: %w", written, err) //nolint:staticcheck // Slurm's sentence
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
