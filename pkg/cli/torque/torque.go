// Package torque is Torque's everyday commands, a file for each. The server is the cluster, and a processor is a job slot.
package torque

import (
	"fmt"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
)

// Torque's exit codes are the low bytes of its error numbers.
const (
	badUsage     = 2
	unknownJob   = 153
	unauthorized = 159
	badState     = 170
	unknownQueue = 172
)

// Commands returns them all.
func Commands() []compat.Command {
	return []compat.Command{
		{
			Name: "qsub", Operands: "[script]", Summary: "submit a script; with none, it is read from stdin",
			Absent: "C D J K L P T X b c f p u", UsageCode: badUsage, New: newQsub,
		},
		{Name: "qstat", Operands: "[job_ID ... | queue ...]", Summary: "show jobs or queues", Absent: "B E G M R c e l s x", UsageCode: badUsage, New: newQstat},
		{Name: "qdel", Operands: "job_ID ... | all", Summary: "kill jobs", Absent: "W a b c", UsageCode: badUsage, New: newQdel},
	}
}

// parseRef reads 12, 12[] or 12[3], with or without a dot and the server.
func parseRef(written string) (compat.Ref, error) {
	name, _, _ := strings.Cut(written, "@")
	name, _, _ = strings.Cut(name, ".")
	id, indices, _ := strings.Cut(strings.TrimSuffix(name, "]"), "[")
	ref, err := compat.NewRef(written, id, indices)
	if err != nil {
		return ref, fmt.Errorf("illegally formed job identifier: %s; want such as 12, 12[] or 12[3]", written)
	}
	return ref, nil
}

func parseRefs(words []string) (refs []compat.Ref, _ error) {
	for _, word := range words {
		ref, err := parseRef(word)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

func serverOf(s *compat.Session) (string, error) {
	identity, err := lsf.Call(s.Door, api.Identify, api.None{})
	return identity.Cluster, err
}
