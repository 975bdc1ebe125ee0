package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// tryNodes lists the driver's nodes that the fence lets through. No driver serves them, so those give ENXIO, and the others EPERM.
const tryNodes = `(cd cluster/work/host1/*/dev && for node in nvidia[0-9]* nvidiactl nvidia-caps/*; do
	case $( (: <$node) 2>&1) in *"not permitted"*) ;; *) printf '%s ' "${node#*/}" ;; esac; done; echo)`

func TestAJobOpensOnlyItsOwnDevices(t *testing.T) {
	t.Parallel()
	for name, unified := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			root := ownCgroup(t, unified)
			c := startCluster(t, "--slots", "8", "--gpus", "H100-80GB:1", "--gpus", "H100-80GB:2:whole", "--set", "BASALT_CGROUP_ROOT="+root)
			c.needFence()
			// The driver's own nodes have gone missing, and GPU 0's minor number is not its index.
			c.must("basalt", "down", "--dir", c.top)
			c.fault("minor-5")
			c.fault("missing-nodes")
			c.up()
			c.fault("clear")
			hold := func(name string, options ...string) {
				show := `echo "$CUDA_VISIBLE_DEVICES" >` + name + `.cvd; until [ -e look ]; do sleep 0.02; done; ` + tryNodes + ` >` + name + "; "
				c.awaitJob(c.submit(append(options, show+untilFinish)...), "stat", "RUN")
			}
			hold("first", "-gpu", "mig=4/4")
			hold("second", "-gpu", "mig=3/3", "-env", "all,BASALT_CUDA_NUMBERS=Y")
			hold("one", "-gpu", "num=1")
			hold("other", "-gpu", "num=1")
			hold("none")
			c.signal(syscall.SIGKILL, "host1/lim")
			c.awaitGone("host1", "lim")
			c.up()
			c.touch("look")

			// Each GPU has 135 capabilities after the first 3, and each GPU instance 9.
			c.expect("a 4g", c.awaitLine("first"), "nvidia5 nvidiactl nvidia-cap687 nvidia-cap688")
			c.expect("its neighbour", c.awaitLine("second"), "nvidia5 nvidiactl nvidia-cap696 nvidia-cap697")
			c.expect("a whole GPU", c.awaitLine("one"), "nvidia1 nvidiactl")
			c.expect("its neighbour", c.awaitLine("other"), "nvidia2 nvidiactl")
			c.expect("no GPU", c.awaitLine("none"), "")
			c.expect("numbers behind the fence", c.awaitLine("second.cvd")+c.awaitLine("one.cvd")+c.awaitLine("other.cvd"), "000")
			c.expect("a slice's name", c.awaitLine("first.cvd")[:4], "MIG-")
		})
	}
}

func TestADetachedChildIsDeadBeforeItsSliceIsReused(t *testing.T) {
	c := startCluster(t, "--slots", "2", "--gpus", "A100-80GB:1")
	c.submit("-gpu", "mig=7/7", detachedChild+untilFinish)
	child := c.awaitLine("child")
	c.submit("-gpu", "mig=7/7", "if [ -e /proc/"+child+" ]; then echo alive; else echo dead; fi >verdict")
	c.touch("finish")
	c.expect("the child", c.awaitLine("verdict"), "dead")
}

func TestTheKernelHoldsAJobToItsMemoryAndCPUs(t *testing.T) {
	needRoot(t, "to make cgroups")
	c := startCluster(t, "--slots", "4", "--set", "LSB_JOB_MEMLIMIT=Y")
	if report := c.must("basalt", "doctor"); strings.Contains(report, "not enforced") {
		t.Skip("needs root and every controller:\n" + report)
	}
	id := c.submit("-M", "20MB", "head -c 2000000000 /dev/zero | tail -n 1 >/dev/null")
	c.awaitShown(`^EXIT TERM_MEMLIMIT.* 2\d Mbytes$`, "bjobs", "-noheader", "-o", "stat exit_reason max_mem", id)

	cpus := c.must("bsub", "-I", "-R", "affinity[thread(1)]", "taskset -c 0-1023 grep Cpus_allowed_list /proc/self/status")
	if !regexp.MustCompile(`:\s+\d+$`).MatchString(cpus) {
		t.Errorf("a job with one CPU has %q", cpus)
	}

	id = c.submit("-n", "2", "echo $$ >pid; "+untilFinish)
	pid := c.awaitLine("pid")
	control := func(controller string, files ...string) (content string) {
		table, _ := os.ReadFile("/proc/" + pid + "/cgroup")
		for line := range strings.Lines(string(table)) {
			fields := strings.Split(strings.TrimSpace(line), ":")
			for _, file := range files {
				if strings.Contains(fields[2], "/job."+id) && (fields[1] == "" || strings.Contains(","+fields[1]+",", ","+controller+",")) {
					found, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", fields[1], fields[2], file))
					value, _ := os.ReadFile(append(found, "")[0])
					content += strings.TrimSpace(string(value))
				}
			}
		}
		return content
	}
	if weight := control("cpu", "cpu.shares", "cpu.weight"); weight != "256" && weight != "20" {
		t.Errorf("two slots weigh %q", weight)
	}
	c.must("bstop", id)
	c.await("the freezer", func() error {
		return differs(strings.Replace(control("freezer", "freezer.state", "cgroup.freeze"), "FROZEN", "1", 1), "1")
	})
	c.must("bresume", id)
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
}

// needFence skips a test on a host whose kernel does not fence GPUs for this user.
func (c *cluster) needFence() {
	c.t.Helper()
	if report := c.must("basalt", "doctor"); !strings.Contains(report, "GPU fence          enforced") {
		c.t.Skip("needs root with the right to fence devices:\n" + report)
	}
}
