package test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// tryOtherNodes lists the IMEX channels and DRM nodes that the fence lets through. It calls that of the job's GPU "own".
const tryOtherNodes = `(cd nodes && for node in *; do
	case $( (: <$node) 2>&1) in *"not permitted"*) ;; *) printf '%s ' "$node" ;; esac; done; echo) |
	sed "s/renderD$((128 + ${CUDA_VISIBLE_DEVICES_ORIG:-9}))/own/"`

func TestIMEXChannelsAndDRMNodesAreFenced(t *testing.T) {
	t.Parallel()
	for name, unified := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			root := ownCgroup(t, unified)
			c := startCluster(t, "--hosts", "2", "--slots", "8", "--gpus", "B200:3:whole", "--set", "BASALT_CGROUP_ROOT="+root)
			c.needFence()
			c.must("basalt", "down", "--dir", c.top)
			for i := range 6 {
				c.must("basalt", "sim", "fault", "--dir", c.top, fmt.Sprint("host", 1+i/3), fmt.Sprint(i%3), "nvlink-domain-7")
			}
			c.up()
			makeSimulatedNodes(t, filepath.Join(c.work, "nodes"))
			if err := os.WriteFile(filepath.Join(c.work, "try"), []byte(tryOtherNodes), 0o644); err != nil {
				t.Fatal(err)
			}
			wide := func(name string) string {
				id := c.submit("-n", "2", "-R", "span[ptile=1]", "-gpu", "num=1",
					fmt.Sprintf("blaunch host1 sh try >%s.1; blaunch host2 sh try >%[1]s.2; %s", name, untilFinish))
				c.awaitJob(id, "stat", "RUN")
				return id
			}
			first := wide("first")
			c.expect("a job over two hosts", c.awaitLine("first.1"), "card0 channel1 own")
			c.expect("its other host", c.awaitLine("first.2"), "card0 channel1 own")
			wide("second")
			c.expect("the next such job", c.awaitLine("second.1")+", "+c.awaitLine("second.2"), "card0 channel2 own, card0 channel2 own")

			c.must("bsub", "-K", "-gpu", "num=1", "sh try >narrow")
			c.expect("a job on one host", c.awaitLine("narrow"), "card0 channel3 own")
			c.must("bsub", "-K", "sh try >none")
			c.expect("a job without GPUs", c.awaitLine("none"), "card0")

			node := filepath.Join(c.dirs("host2").Local, "simulated-gpus/dev/nvidia-caps-imex-channels/channel1")
			noError(t, os.Chown(node, 1, -1)) // as if another user had had it, and had opened it to all
			noError(t, os.Chmod(node, 0o666))
			c.must("bkill", first)
			c.awaitJob(first, "stat", "EXIT")
			wide("third")
			c.expect("a channel that is free again", c.awaitLine("third.2"), "card0 channel1 own")
			info, err := os.Stat(node)
			if err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the channel's node is not its job's owner's alone: %v, %v", info, err)
			}
		})
	}
}

// makeSimulatedNodes uses the simulator's major numbers, which no driver serves.
func makeSimulatedNodes(t *testing.T, dir string) {
	t.Helper()
	const channels, drm = 123, 124
	nodes := map[string]uint64{"card0": unix.Mkdev(drm, 0)}
	for i := range uint32(4) {
		nodes[fmt.Sprint("channel", i)] = unix.Mkdev(channels, i)
		nodes[fmt.Sprint("renderD", 128+i)] = unix.Mkdev(drm, 128+i)
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, device := range nodes {
		if err := syscall.Mknod(filepath.Join(dir, name), syscall.S_IFCHR|0o666, int(device)); err != nil {
			t.Fatal(err)
		}
	}
}
