package main

import (
	"os"
	"strconv"
	"strings"

	"basalt/pkg/job"
)

// jobScript is every job: it sleeps for $1 and exits with about $2. All append to one
// diary, which is on no node's disk, so the order of its lines needs nobody's clock.
const jobScript = `say() { echo "$1 $LSB_JOBNAME ${BASALT_RUN##*/} $BASALT_EXEC_HOST ${CUDA_VISIBLE_DEVICES:--} $2" >>diary; }
say start 0
[ "$1" = 0 ] || sleep "$1"
if [ -n "$CUDA_VISIBLE_DEVICES" ]; then
	grep -q "$CUDA_VISIBLE_DEVICES" "cluster/work/$BASALT_EXEC_HOST` + hardwareSuffix + `"
	[ $? != 1 ] || say robbed 0
fi
code=$(($2 > 0 && $2 < 100 ? $2 + LSB_JOBINDEX : $2))
say end $code
case $code in 137 | 143) kill -$((code - 128)) $$ ;; esac
exit $code
`

// life is one start of a job, in its own words.
type life struct {
	name, run    string // the job's with any index, and the RunID
	host, device string
	first, last  int  // its lines in the diary
	code         int  // job.NoCode unless it got to its end
	robbed       bool // its device was destroyed under it
}

// readDiary returns the lives in the order of their starts.
func readDiary(path string) (lives []*life) {
	latest := map[[3]string]*life{}
	content, _ := os.ReadFile(path) // there is none if no job has started
	number := 0
	for line := range strings.Lines(string(content)) {
		words := strings.Fields(line)
		if number++; len(words) != 6 {
			fatalf("%s:%d is not a job's line", path, number)
		}
		key := [3]string(words[1:4])
		switch words[0] {
		case "start":
			latest[key] = &life{name: words[1], run: words[2], host: words[3], device: strings.Trim(words[4], "-"), first: number, code: job.NoCode}
			lives = append(lives, latest[key])
		case "robbed":
			latest[key].robbed = true
		case "end":
			latest[key].code = must(strconv.Atoi(words[5]))
		}
		latest[key].last = number
	}
	return lives
}
