package basalt

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

func backupCommands() []*cli.Command {
	return []*cli.Command{
		{Name: "backup", Usage: "on a master: write the jobs, history, keys and configuration to a file", ArgsUsage: "FILE", Action: backup},
		{Name: "restore", Usage: "on a master: bring a backup's jobs and switches back into the running cluster", ArgsUsage: "FILE", Action: restore},
		{
			Name: "recover", Usage: "on a stopped master, when the quorum is lost for good: go on from its own log, or from a backup", ArgsUsage: "[FILE]", Action: recoverQuorum,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "host", Usage: "act as the master `NAME`, not as this machine"},
				&cli.Uint64Flag{Name: "skip", Value: 1_000_000, Usage: "pass over `N` job IDs: more than can have been given out since"},
			},
		},
	}
}

// backup leaves an earlier file of that name until the new one is whole and on disk.
func backup(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	path := c.Args().First()
	if err := checkReplaceable(path); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".backup")
	if err != nil {
		return fmt.Errorf("cannot write beside %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	conn, err := steward(c.Context, api.Stewardship{Task: api.Backup}, &api.None{})
	if err != nil {
		return err
	}
	defer conn.Close()
	size, err := io.Copy(file, conn)
	if _, zipErr := zip.NewReader(file, size); cmp.Or(err, zipErr) != nil {
		return fmt.Errorf("the backup broke off (%w), and %s is unchanged; try again", cmp.Or(err, zipErr), path)
	} else if err := file.Sync(); err != nil {
		return err
	} else if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	fmt.Printf("Wrote %s. It holds the cluster's keys and its users' scripts, so keep it private.\n", path)
	return nil
}

func checkReplaceable(path string) error {
	if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return nil //nolint:nilerr // creating it says what is wrong
	} else if earlier, err := zip.OpenReader(path); err == nil {
		return earlier.Close()
	}
	return fmt.Errorf("%s exists, and is no backup; name another file", path)
}

func restore(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	file, err := os.Open(c.Args().First())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, fmt.Errorf("%s is no plain file; name one that basalt backup wrote", file.Name()))
	}
	conn, err := steward(c.Context, api.Stewardship{Task: api.Restore, Size: info.Size()}, &api.None{})
	if err != nil {
		return err
	}
	defer conn.Close()
	var restored api.Restored
	_, sendErr := io.Copy(conn, file)
	if err := cmp.Or(readReply(conn, &restored), sendErr); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	fmt.Println(restored)
	return nil
}

// recoverQuorum leaves the work to mbatchd, which knows its own files.
func recoverQuorum(c *cli.Context) error {
	if c.NArg() > 1 {
		return fmt.Errorf("%q: want basalt recover [options] [FILE], with the options first", c.Args().Slice())
	}
	cluster, err := client.New()
	if err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(client.ServerDir(cluster.Settings), daemon.Master), "--host", cmp.Or(c.String("host"), cluster.Settings.Host),
		"--recover", c.Args().First(), "--skip", fmt.Sprint(job.ID(c.Uint64("skip"))), "--user", userName())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err = cmd.Run(); errors.As(err, new(*exec.ExitError)) {
		return cli.Exit("", 1)
	}
	return err
}
