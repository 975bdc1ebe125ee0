package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

const masters = 3

// cluster is what basalt up makes, with each master and host moved to a node of its own.
type cluster struct {
	top
	nodes    []*node // the masters first
	programs string  // holds bin and etc
	ownExit  func(*service, error)
}

func newCluster(t top) *cluster {
	c := &cluster{top: t, ownExit: func(s *service, err error) { fatalf("%v ended by itself: %v", s, err) }}
	check(os.Mkdir(t.path("share"), 0o755))
	for i := range masters + *hosts {
		n := &node{cluster: c, name: fmt.Sprint("host", i+1-masters), number: i + 1}
		if n.daemons = map[string]*service{daemon.Lim: {node: n, name: daemon.Lim}}; i < masters {
			n.name, n.daemons[daemon.Master] = fmt.Sprint("master", i+1), &service{node: n, name: daemon.Master}
		}
		n.dirs = conf.Dirs{Run: t.path("cluster", "run", n.name), Local: t.path("cluster", "work", n.name)}
		check(errors.Join(os.MkdirAll(n.dirs.Local, 0o755), os.MkdirAll(t.path("nodes", n.name), 0o755)))
		n.setClock(0)
		n.setUsers(must(os.ReadFile(passwdFile)))
		n.wasFull.Store(new(time.Time))
		c.nodes = append(c.nodes, n)
	}
	return c
}

func (c *cluster) masters() []*node { return c.nodes[:masters] }
func (c *cluster) hosts() []*node   { return c.nodes[masters:] }

func (c *cluster) basalt(args ...string) string {
	return run(c.path("bin", "basalt"), append(args, "--dir", c.path("cluster"))...)
}

// up takes lines for lsb.params, and settings for lsf.conf.
func (c *cluster) up(params []string, settings ...string) {
	var names, addresses []string
	for _, n := range c.nodes {
		if names = append(names, n.name); n.isMaster() {
			addresses = append(addresses, n.name+"="+n.address()+":6881")
		}
	}
	check(errors.Join(os.Mkdir(c.path("site"), 0o755),
		os.WriteFile(c.path("site", "lsb.params"), []byte("Begin Parameters\n"+strings.Join(params, "\n")+"\nEnd Parameters\n"), 0o644)))
	args := []string{"up", "--masters", strconv.Itoa(masters), "--hosts", strconv.Itoa(*hosts), "--slots", "32", "--gpus", "A100-80GB:1", "--gpus", "H100-80GB:1", "--conf", c.path("site")}
	for _, setting := range append(settings, "BASALT_ADMIN_HOSTS="+strings.Join(names, " "), "LSB_SHAREDIR="+c.path("share")) {
		args = append(args, "--set", setting)
	}
	c.basalt(args...)
	c.basalt("down")
	c.programs = must(filepath.Glob(c.path("cluster", "10.1", "linux*")))[0]

	file := c.path("cluster", "conf", "lsf.conf")
	text := withSetting(must(os.ReadFile(file)), "BASALT_MASTER_ADDRESSES", strings.Join(addresses, " "))
	check(os.WriteFile(file, text, 0o644))
	for _, n := range c.nodes {
		check(os.WriteFile(c.path("nodes", n.name, "lsf.conf"), withSetting(text, "BASALT_HOST", n.name), 0o644))
		syncDisk(n.dirs.Local)
		n.powerOn()
	}
	for _, n := range c.nodes {
		must(n.leader(time.Minute))
	}
}

func withSetting(file []byte, key, value string) []byte {
	return regexp.MustCompile(`(?m)^`+key+`=.*$`).ReplaceAllLiteral(file, []byte(key+`="`+value+`"`))
}

func (n *node) client(patience time.Duration) *client.Client {
	return &client.Client{RunDir: n.dirs.Run, Patience: patience}
}

// command is an LSF command that goes through this node's lim.
func (n *node) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(n.programs, "bin", name), args...)
	cmd.Dir, cmd.Env = string(n.top), []string{"PATH=/usr/bin:/bin", "LSF_ENVDIR=" + n.path("nodes", n.name)}
	return cmd
}

func (n *node) leader(patience time.Duration) (*node, error) {
	identity, err := client.Call(context.Background(), n.client(patience), api.Identify, api.None{})
	if err != nil {
		return nil, err
	}
	return n.nodes[slices.IndexFunc(n.nodes, func(other *node) bool { return other.name == identity.Leader })], nil
}

// unfinished returns an error that names some jobs, unless all have ended.
func (c *cluster) unfinished() error {
	list, err := c.nodes[0].client(10*time.Second).Jobs(context.Background(), api.JobQuery{Explain: true})
	if err != nil || len(list.Jobs) == 0 {
		return err
	}
	var some []string
	for _, info := range list.Jobs[:min(len(list.Jobs), 5)] {
		some = append(some, fmt.Sprint(info.Job.RunID(), " ", info.Status, " ", info.Reasons))
	}
	return fmt.Errorf("%d jobs have not ended, such as %s", len(list.Jobs), strings.Join(some, "; "))
}

// jobCgroups counts the cgroups that the node has made for jobs.
func (n *node) jobCgroups() (count int) {
	for _, dir := range n.cgroups(n.name) {
		count += len(subdirectories(dir))
	}
	return count
}
