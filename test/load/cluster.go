package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/rpc"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/trust"
)

const (
	// loginHost has the real lim, and takes no jobs.
	loginHost = "login"
	// patience is how long anything is waited for.
	patience = 10 * time.Minute
)

// cluster is the real daemons, and the processes that play the hosts.
type cluster struct {
	ctx      context.Context
	dir, bin string
	settings *conf.Settings
	client   *client.Client
	daemons  map[string]*exec.Cmd // by host
	players  []*exec.Cmd
	fleets   []*rpc.Client
}

func newCluster(ctx context.Context) (c *cluster, err error) {
	c = &cluster{ctx: ctx, daemons: map[string]*exec.Cmd{}}
	if c.bin, err = filepath.Abs(*programs); err != nil {
		return nil, err
	}
	if *workDir == "" {
		c.dir, err = os.MkdirTemp("", "basalt-load-")
	} else if c.dir, err = filepath.Abs(*workDir); err == nil {
		err = os.Mkdir(c.dir, 0o700)
	}
	return c, err
}

func (c *cluster) start() error {
	if err := c.configure(); err != nil {
		return err
	}
	c.client = &client.Client{RunDir: c.settings.Dirs(loginHost).Run, Patience: patience}
	for _, name := range append([]string{loginHost}, c.settings.Policy.Masters...) {
		if err := c.startDaemon(name); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	for i := 0; i < fleetCount() && err == nil; i++ {
		err = c.startFleet(c.command(self, append([]string{"-part", strconv.Itoa(i)}, os.Args[1:]...)...))
	}
	return err
}

// configuration returns the files of a cluster whose daemons keep theirs in a directory.
func configuration(admin, work string) map[string]string {
	// All of 127/8 is loopback, so an address of its own keeps the cluster apart from others.
	name, ip := fmt.Sprintf("load-%08x", rand.Uint32()), fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
	var masterNames, addresses []string
	rows := []string{"HOSTNAME server", loginHost + " 0"}
	for i := range *masters {
		masterNames = append(masterNames, fmt.Sprint("master", i+1))
		addresses, rows = append(addresses, fmt.Sprintf("%s=%s:%d", masterNames[i], ip, 16881+i)), append(rows, masterNames[i]+" 0")
	}
	for number := range hostCount() {
		rows = append(rows, hostName(number)+" 1")
	}
	files := map[string]string{
		"lsf.conf": fmt.Sprintf("LSF_MASTER_LIST=%q\nBASALT_MASTER_ADDRESSES=%q\nBASALT_LOCALDIR=%[3]q\nBASALT_RUNDIR=%[3]q\nLSB_SHAREDIR=%[3]q\n"+
			"BASALT_HOST=%[4]s\nBASALT_ADMIN_HOSTS=%[4]s\nBASALT_GPU_HOSTS=%[5]s\nLSF_LIM_PORT=0\nLSF_ROOT_USER=Y\nLSF_MANAGE_MIG=Y\nLSF_UNIT_FOR_LIMITS=MB\n%[6]s\n",
			strings.Join(masterNames, " "), strings.Join(addresses, " "), work, loginHost, hostName(0), *settings),
		"lsf.shared":          section("Cluster", "ClusterName", name),
		"lsf.cluster." + name: section("ClusterAdmins", "Administrators="+admin) + section("Host", rows...),
	}
	for file, content := range policyFiles() {
		files[filepath.Join("lsbatch", name, "configdir", file)] = content
	}
	return files
}

func (c *cluster) configure() error {
	admin, err := user.Current()
	if err != nil {
		return err
	}
	for file, content := range configuration(admin.Username, filepath.Join(c.dir, "work")) {
		path := filepath.Join(c.dir, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	config, problems := conf.Load(os.ReadFile, c.dir)
	if problems.Fatal() {
		return fmt.Errorf("the configuration has errors: %v", problems)
	} else if c.settings, _, err = client.ReadSettings(c.dir); err != nil {
		return err
	}
	return c.enrol(config)
}

func (c *cluster) enrol(config *conf.Config) error {
	authority, err := trust.NewAuthority(config.Cluster)
	for i := 0; i < len(config.Hosts) && err == nil; i++ {
		name := config.Hosts[i].Name
		dirs := c.settings.Dirs(name)
		if err = authority.Enrol(dirs.Keys(), name, trust.Host); slices.Contains(config.Policy.Masters, name) {
			err = errors.Join(err, authority.Enrol(dirs.Keys(), name, trust.Master), os.WriteFile(filepath.Join(dirs.Local, "found"), nil, 0o600))
		}
	}
	return err
}

// command returns one that is killed when this process ends, however that comes about.
func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir, cmd.Stderr = append(os.Environ(), "LSF_ENVDIR="+c.dir), c.dir, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (c *cluster) program(name string, args ...string) *exec.Cmd {
	return c.command(filepath.Join(c.bin, name), args...)
}

func (c *cluster) startDaemon(host string) error {
	log, err := os.OpenFile(filepath.Join(c.dir, host+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := c.program(daemon.Master, "--host", host)
	if host == loginHost {
		cmd = c.program(daemon.Lim)
	}
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; run make build", err)
	}
	c.daemons[host] = cmd
	return nil
}

func (c *cluster) startFleet(cmd *exec.Cmd) error {
	to, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	from, err := cmd.StdoutPipe()
	if err != nil {
		return err
	} else if err := cmd.Start(); err != nil {
		return err
	}
	c.players, c.fleets = append(c.players, cmd), append(c.fleets, rpc.NewClient(pipes{from, to}))
	return nil
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()
}

func (c *cluster) close() {
	for _, cmd := range c.players {
		kill(cmd)
	}
	for _, cmd := range c.daemons {
		kill(cmd)
	}
	if c.daemons[loginHost] != nil {
		_ = c.program(daemon.Lim, "--end-jobs").Run() // it removes its cgroup, and says why if it cannot
	}
	if *workDir == "" {
		os.RemoveAll(c.dir)
	}
}

// tell calls a method of every fleet at once.
func tell[Result any](c *cluster, method string, args any) (results []Result, err error) {
	results = make([]Result, len(c.fleets))
	done := make(chan *rpc.Call, len(c.fleets))
	for i, fleet := range c.fleets {
		fleet.Go("Fleet."+method, args, &results[i], done)
	}
	for range c.fleets {
		select {
		case call := <-done:
			err = errors.Join(err, call.Error)
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
	}
	return results, err
}

// cpuSeconds returns what a process has used, or 0 once it has gone.
func cpuSeconds(cmd *exec.Cmd) float64 {
	const userTicks, systemTicks, ticksPerSecond = 11, 12, 100 // counted from after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	return (numberAt(strings.Fields(rest), userTicks) + numberAt(strings.Fields(rest), systemTicks)) / ticksPerSecond
}

// memoryMiB reads a line of a process's status, such as VmRSS.
func memoryMiB(cmd *exec.Cmd, key string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	words := strings.Fields(string(status))
	return numberAt(words, slices.Index(words, key+":")+1) / 1024
}

func numberAt(words []string, i int) (n float64) {
	if i < len(words) {
		n, _ = strconv.ParseFloat(words[i], 64)
	}
	return n
}
