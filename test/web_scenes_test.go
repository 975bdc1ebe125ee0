//go:build web

package test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"basalt/pkg/daemon"
)

// pictures is where make test-web leaves its screenshots.
const pictures = "../bin/screenshots"

// photograph saves a view in light and dark, once it shows some text, and checks that it fits a narrow screen too.
func (b browser) photograph(name, place, text string) {
	b.t.Helper()
	sure(b.evaluate(fmt.Sprintf("location.hash = %q", place)))(b.t)
	b.sees("main, dialog[open]", text)
	for _, theme := range []string{"light", "dark"} {
		sure(b.evaluate(fmt.Sprintf("document.documentElement.style.colorScheme = %q", theme)))(b.t)
		picture := sure(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
		noError(b.t, os.MkdirAll(pictures, 0o755), os.WriteFile(filepath.Join(pictures, name+"-"+theme+".png"), picture, 0o644))
	}
	b.do(chromedp.EmulateViewport(400, 800))
	b.finds("document.documentElement.scrollWidth <= 400", "true")
	b.do(chromedp.EmulateViewport(1280, 800))
}

func TestThePageShowsAnIdleABusyAndABrokenCluster(t *testing.T) {
	needRoot(t, "to run the jobs of several users")
	c := startCluster(t, "--masters", "3", "--hosts", "4", "--slots", "32", "--gpus", "A100-80GB:3", "--gpus", "H100-80GB:1:whole", "--set", "BASALT_UNKNOWN_SECONDS=2")
	b := c.browse()
	b.photograph("idle", "gpus", "0% of 112 in use")
	b.photograph("idle-waiting", "waiting", "Nothing waits")

	// The jobs' owners may not write the simulator's file, so root makes their readings.
	submit := func(user, name, gpu, minutes, host string) string {
		return c.as(user).submit("-J", name, "-gpu", "num=1"+gpu, "-W", minutes, "-m", host, "-o", os.DevNull, `echo "$BASALT_EXEC_HOST $CUDA_VISIBLE_DEVICES_ORIG" >$LSB_JOBID.on; exec sleep 900`)
	}
	for i, line := range strings.Split(`daemon llm-finetune 7 240 1|bin resnet-sweep 3 45 1|bin resnet-sweep 3 60 1|sys notebook 1 480 1|sys eval 2 30 1|nobody fold-batch 2 90 1|daemon llm-pretrain 0 600 1|`+
		`nobody fold-batch 4 120 2|sys eval 2 20 2|sys notebook 1 300 2|bin segment 4 75 2|games render 1 50 2|games render 2 40 2|daemon distil 3 150 2|nobody docking 0 200 2|`+
		`daemon llm-finetune 7 180 3|games render 2 35 3|bin segment 3 100 3|sys embed 4 130 3|`+
		`nobody fold-batch 4 95 4|bin resnet-sweep 3 70 4|daemon distil 7 210 4|games render 2 160 4|sys notebook 1 250 4|bin segment 0 320 4|nobody docking 3 80 4`, "|") {
		words, gpu := strings.Fields(line), ""
		if words[2] != "0" {
			gpu = ":mig=" + words[2] + "/" + words[2]
		}
		host, device, _ := strings.Cut(c.awaitLine(submit(words[0], words[1], gpu, words[3], "host"+words[4])+".on"), " ")
		c.sh(fmt.Sprintf("CUDA_VISIBLE_DEVICES_ORIG=%s exec basalt sim use --dir cluster %s %d %d", device, host, cmp.Or(int(words[2][0]-'0'), 7)*(4000+i*1700%5500), 20+i*37%79))
	}
	large := submit("daemon", "llm-eval", ":mig=7/7", "60", "host3")
	submit("nobody", "fold-large", ":mig=7/7", "90", "host2")
	c.as("bin").submit("-J", "ablation[1-40]", "-w", "done(2)", "-gpu", "num=1:mig=2/2", "true")
	c.as("sys").submit("-J", "report", "-H", "true")
	c.as("games").submit("-J", "huge", "-gpu", "num=8", "true")
	c.awaitJob(c.as("sys").submit("-J", "prepare", "-o", os.DevNull, "exit 2"), "stat", "EXIT")
	b.press("1")
	b.sees(".block[data-state=reserved]", large)
	b.counts(".block i", 26)
	b.sees(".stranded", "1 stranded")
	b.photograph("busy", "gpus", "llm-pretrain")
	b.press("2")
	b.sees(".reasons", "dependency")
	b.photograph("busy-waiting", "waiting", large+" starts in")
	b.photograph("busy-jobs", "jobs", "prepare")
	b.photograph("busy-users", "users", "Usage by user")
	b.photograph("busy-job", "gpus?job=2", "Use of its GPUs")

	c.must("basalt", "sim", "fault", "--dir", c.top, "host1", "1", "xid-79")
	c.must("basalt", "sim", "fault", "--dir", c.top, "host3", "3", "lost")
	c.must("badmin", "hclose", "-C", "a fan is being replaced", "host4")
	for _, name := range []string{"master1", "master2"} {
		if name != c.leader() {
			c.kill(daemon.Master, name)
			break
		}
	}
	c.kill(daemon.Lim, "host2")
	b.sees(".notice", "does not answer")
	b.sees("[data-host=host1] .problem", "79")
	b.sees("[data-host=host2]", "UNKWN")
	b.counts("[data-health=error]", 2)
	b.photograph("broken", "gpus", "a fan is being replaced")
}
