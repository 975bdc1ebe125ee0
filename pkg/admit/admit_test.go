package admit

import (
	"strings"
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

func BenchmarkResolve(b *testing.B) {
	context := Context{State: cluster(""), Now: 1, Owner: conf.Person{Name: "ann"}}
	for name, lines := range map[string]string{
		"plain": "o /dev/null",
		"usual": "J train\nq q\nn 4\nW 1:30\nM 8GB\no out.%J\nR select[mem>8GB] rusage[mem=8GB] span[hosts=1]",
		"MIG":   "J sweep[1-100]\ngpu num=1:mig=2/2\nW 10",
	} {
		var options []job.Option
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, " ")
			options = append(options, job.Option{Name: name, Value: value})
		}
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if _, err := Resolve(context, job.Spec{User: "ann", FromHost: "a", Command: "true", Options: options}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
