package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

// Each host has a wire to the trial's own network namespace, which routes between them and can drop what it likes.

func ip(commands ...string) *exec.Cmd {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return cmd
}

func becomeRouter() {
	for name, value := range map[string]string{"ip_forward": "1", "conf/all/rp_filter": "0", "conf/default/rp_filter": "0"} {
		check(os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0))
	}
	must(output(ip("link set lo up", "route add blackhole 10.0.0.0/8"))) // a host that is off is silent
}

func (n *node) address() string { return fmt.Sprintf("10.0.%d.2", n.number) }

func (n *node) plugIn(b *boot) {
	router := fmt.Sprintf("10.0.%d.1", n.number)
	must(output(ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %d", n.name, b.init.Process.Pid),
		"address add "+router+"/24 dev "+n.name, "link set "+n.name+" up")))
	cmd := ip("link set lo up", "address add "+n.address()+"/24 dev eth0", "link set eth0 up", "route add default via "+router)
	cmd.Stderr = os.Stderr
	check(b.start(cmd))
	check(cmd.Wait())
}

func (n *node) unplug() { must(output(ip("link delete " + n.name))) }

var cuts atomic.Int32

// cut drops every packet from some hosts to others, without a word, until mend is called.
func cut(from, to []*node) (mend func()) {
	var add, remove []string
	priority := 1 + cuts.Add(1)%30000 // keeps apart the rules of cuts that overlap
	for _, a := range from {
		for _, b := range to {
			rule := fmt.Sprintf("priority %d from %s to %s blackhole", priority, a.address(), b.address())
			add, remove = append(add, "rule add "+rule), append(remove, "rule delete "+rule)
		}
	}
	must(output(ip(add...)))
	return func() { must(output(ip(remove...))) }
}
