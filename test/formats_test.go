package test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// fixtures has a directory for each stored format, which the build that brought it in wrote:
//
//	stored.zip  a cluster's files less its keys, the specimens, and the facts that the build read from both
//	            and, from format 2 on, the members of a backup
//	answers     what its commands said once it had opened those files
const fixtures = "testdata/formats"

var (
	fixtureFlags = []string{"--hosts", "3", "--gpus", "A100-80GB:1", "--gpus", "H100-80GB:1:whole"}
	fixtureHosts = []string{"master1", "host1", "host2", "host3"}
)

func eachFixture(t *testing.T, test func(t *testing.T, name string)) {
	t.Parallel()
	for _, file := range sure(filepath.Glob(filepath.Join(fixtures, "*/stored.zip")))(t) {
		name := filepath.Base(filepath.Dir(file))
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

func stored(t *testing.T, fixture, dir string) fs.FS {
	archive := sure(zip.OpenReader(filepath.Join(fixtures, fixture, "stored.zip")))(t)
	t.Cleanup(func() { archive.Close() })
	return sure(fs.Sub(archive, dir))(t)
}

// copyTree keeps modes. It leaves out sockets, and the directories that are named.
func copyTree(t *testing.T, from fs.FS, to string, skip ...string) {
	noError(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		noError(t, err)
		switch mode := sure(entry.Info())(t).Mode(); {
		case mode.IsDir() && slices.Contains(skip, entry.Name()):
			return fs.SkipDir
		case mode.IsDir():
			return os.MkdirAll(filepath.Join(to, name), mode.Perm()|0o700)
		case mode.IsRegular():
			return os.WriteFile(filepath.Join(to, name), sure(fs.ReadFile(from, name))(t), mode.Perm())
		}
		return nil
	}))
}

func zipTree(t *testing.T, dir, to string) {
	file := sure(os.Create(to))(t)
	archive := zip.NewWriter(file)
	noError(t, archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close())
}

// clusterOf returns a cluster that is down, with new keys and a fixture's files.
func clusterOf(t *testing.T, fixture string) *cluster {
	c := startCluster(t, fixtureFlags...)
	c.must("basalt", "down", "--dir", c.top)
	for _, name := range sure(filepath.Glob(c.path("work/*/*")))(t) {
		if filepath.Base(name) != "keys" {
			noError(t, os.RemoveAll(name))
		}
	}
	copyTree(t, stored(t, fixture, "work"), c.path("work"))
	name := filepath.Base(sure(filepath.Glob(c.path("conf/lsbatch/*")))(t)[0])
	copyTree(t, stored(t, fixture, "logdir"), c.path("work/"+name+"/logdir"))
	return c
}

// awaitAccounts returns lsb.acct once it has a line for each run that bacct counts.
func (c *cluster) awaitAccounts() (content string) {
	c.await("lsb.acct", func() error {
		content = string(sure(os.ReadFile(sure(filepath.Glob(c.path("work/*/logdir/lsb.acct")))(c.t)[0]))(c.t))
		return differs(fmt.Sprint(strings.Count(content, "\n")), fmt.Sprint(strings.Count(c.must("bacct", "-u", "all", "-l"), "Job <")))
	})
	return content
}

// answers starts the cluster, and asks all that depends on neither the time nor the machine.
func (c *cluster) answers() string {
	c.up()
	c.await("the hosts to report what the power cut ended", func() error {
		return differs(c.must("bhosts", "-noheader", "-o", "njobs", "host1", "host2", "host3"), "0\n0\n0")
	})
	const fields = "jobid jobindex stat user user_group queue job_name job_description project app group priority dependency pre_cmd post_cmd " +
		"exit_code exit_reason kill_reason from_host exec_host submit_time start_time specified_start_time runtimelimit memlimit " +
		"combined_resreq gpu_alloc output_file error_file sub_cwd delimiter='|'"
	var all strings.Builder
	for _, words := range [][]string{
		{"bjobs", "-a", "-u", "all", "-noheader", "-o", fields},
		{"bjobs", "-noheader", "-o", fields, "1", "2"},
		{"bhosts", "-noheader", "-o", "host_name status max jl_u comments", "host1", "host2", "host3"},
		{"bqueues", "-noheader", "-o", "queue_name priority status njobs pend"},
		{"bugroup"}, {"bmgroup"}, {"bhosts", "-s", "solver"},
	} {
		lines := strings.Lines(c.must("/usr/bin/env", append([]string{"TZ=UTC"}, words...)...) + "\n")
		fmt.Fprintf(&all, "$ %s\n%s", strings.Join(words, " "), strings.Join(slices.Sorted(lines), "")) // hosts report in any order
	}
	var accounted []string
	for line := range strings.Lines(c.awaitAccounts()) {
		accounted = append(accounted, strings.Fields(line)[3])
	}
	slices.Sort(accounted)
	fmt.Fprintf(&all, "The jobs in lsb.acct: %s\nThe next job: %s\n", strings.Join(accounted, " "), c.submit("-H", "true"))
	return strings.ReplaceAll(all.String(), string(job.TermPeer), string(job.TermReboot)) // whichever host reports first
}

// releasedFormat is the latest that no longer grows. A format gets its fixture when it is released.
const releasedFormat = 3

func TestEachReleasedFormatHasAFixture(t *testing.T) {
	for format := 1; format <= max(releasedFormat, state.FormatVersion-1); format++ {
		if _, err := os.Stat(filepath.Join(fixtures, strconv.Itoa(format), "stored.zip")); err != nil {
			t.Errorf("%v; run go test ./test -run WriteAFixture -fixture %d", err, format)
		}
	}
}

func TestEveryStoredFieldIsRead(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string) {
		dir := t.TempDir()
		copyTree(t, stored(t, name, "."), dir)
		have, want := factsOf(t, dir), strings.Split(string(sure(os.ReadFile(filepath.Join(dir, "facts")))(t)), "\n")
		lost := slices.DeleteFunc(slices.Clone(want), func(fact string) bool {
			_, found := slices.BinarySearch(have, fact)
			return found
		})
		if len(lost) > 0 {
			t.Errorf("%d of %d facts are lost or changed, such as:\n%s", len(lost), len(want), strings.Join(lost[:min(len(lost), 40)], "\n"))
		}
	})
}

func TestTheDaemonsOpenEveryStoredFormat(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string) {
		c := clusterOf(t, name)
		if diff := cmp.Diff(string(sure(os.ReadFile(filepath.Join(fixtures, name, "answers")))(t)), c.answers()); diff != "" {
			t.Fatalf("the answers differ (-then +now):\n%s", diff)
		}
		if before := sure(fs.ReadFile(stored(t, name, "logdir"), "lsb.acct"))(t); !strings.HasPrefix(c.awaitAccounts(), string(before)) {
			t.Error("lsb.acct no longer starts with what it had")
		}
		t.Run("and run its scripts", func(t *testing.T) {
			needRoot(t, "to act as the stored cluster's administrator")
			c := &cluster{t: t, work: c.work, top: c.top}
			c.must("badmin", "qact", "high")
			for i, id := range strings.Fields(c.must("bjobs", "-noheader", "-o", "jobid", "-J", "script")) {
				c.must("bresume", id)
				c.awaitJob(id, "stat", "DONE")
				if out, want := c.must("bpeek", id), fmt.Sprintf("stored caf\xe9 on host%d", i+1); !strings.Contains(out, want) {
					t.Errorf("job %s wrote %q, and not %q", id, out, want)
				}
			}
			c.expect("the scripts' ends", c.must("bjobs", "-a", "-noheader", "-o", "stat", "-J", "script"), "DONE\nDONE")
		})
	})
}

// setAuthority replaces the keys in the manifest of an unpacked backup.
func setAuthority(t *testing.T, members string, secret any) {
	const authorityField = 2
	name, manifest := filepath.Join(members, "manifest"), map[int]codec.Raw{}
	noError(t, codec.Read(bytes.NewReader(sure(os.ReadFile(name))(t)), codec.Unlimited, &manifest))
	manifest[authorityField] = codec.Marshal(secret)
	var changed bytes.Buffer
	noError(t, codec.Write(&changed, manifest))
	noError(t, os.WriteFile(name, changed.Bytes(), 0o600))
}

// everyJob names each by its ID, which finds it at any age.
func (c *cluster) everyJob() string {
	words := []string{"-noheader", "-o", "jobid jobindex user queue job_name project dependency"}
	for id := range 40 {
		words = append(words, strconv.Itoa(id+1))
	}
	return strings.Join(slices.Sorted(strings.Lines(c.must("bjobs", words...)+"\n")), "")
}

func TestAClusterIsRecoveredFromEveryStoredBackup(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string) {
		want, err := fs.ReadFile(stored(t, name, "."), "backup-jobs")
		if err != nil {
			t.Skip("its build made no backups")
		}
		c, members := startCluster(t, slices.Concat(fixtureFlags, []string{"--conf", sure(filepath.Abs(filepath.Join(fixtures, "site")))(t)})...), t.TempDir()
		c.must("basalt", "down", "--dir", c.top)
		copyTree(t, stored(t, name, "backup"), members)
		setAuthority(t, members, sure(trust.LoadAuthority(c.dirs("master1").Keys()))(t).Secret())
		zipTree(t, members, filepath.Join(c.work, "saved"))
		noError(t, os.RemoveAll(c.dirs("master1").Local))
		c.must("basalt", "recover", "--host", "master1", "saved")
		c.up()
		c.expect("the jobs", c.everyJob(), string(want))
	})
}
