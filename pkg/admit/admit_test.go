package admit

import (
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

func BenchmarkResolve(b *testing.B) {
	context := Context{State: cluster(), Now: 1, Owner: conf.Person{Name: "ann"}}
	for name, list := range map[string]string{
		"plain": "o /dev/null",
		"usual": "J train;q q;n 4;W 1:30;M 8GB;o out.%J;R select[mem>8GB] rusage[mem=8GB] span[hosts=1]",
		"MIG":   "J sweep[1-100];gpu num=1:mig=2/2;W 10",
	} {
		options := optionsOf(list)
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if _, err := Resolve(context, job.Spec{User: "ann", FromHost: "a", Command: "true", Options: options}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
