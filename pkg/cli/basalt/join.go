package basalt

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/urfave/cli/v2"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/text"
	"basalt/pkg/trust"
)

func joinCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "token", Usage: "on a master: print a token with which a host can get its keys, once, within a day", ArgsUsage: "HOST", Action: makeToken,
			Flags: []cli.Flag{&cli.BoolFlag{Name: "master", Usage: "the host is to be a master"}},
		},
		{Name: "join", Usage: "read a token from stdin, and get this host's keys with it; any earlier ones are revoked", Action: join},
	}
}

func makeToken(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	var token string
	conn, err := steward(c.Context, api.Stewardship{Task: api.MakeToken, Host: c.Args().First(), Master: c.Bool("master")}, &token)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = fmt.Println(token)
	return err
}

// join takes the token from stdin, since others can read a command's arguments.
func join(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	cluster, err := client.New()
	if err != nil {
		return err
	}
	token, err := io.ReadAll(io.LimitReader(os.Stdin, 4096))
	if err != nil {
		return err
	}
	applicant, err := trust.NewApplicant(text.Decode(token))
	if err != nil {
		return err
	}
	// The token is spent only once there is a place for the keys.
	syscall.Umask(0o022)
	dirs := cluster.Settings.Dirs(applicant.Host)
	if err := cmp.Or(os.MkdirAll(dirs.Local, 0o755), os.MkdirAll(dirs.Keys(), 0o700), os.Chmod(dirs.Keys(), 0o700)); err != nil {
		return fmt.Errorf("%w; run this as the user who runs the daemons", err)
	}
	var membership trust.Membership
	conn, err := askLeader(c.Context, cluster.Settings, applicant.Dial, applicant.Application, &membership)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := applicant.Save(dirs.Keys(), membership); err != nil {
		return err
	}
	fmt.Printf("%s has its keys, in %s. Start or restart its daemons.\n", applicant.Host, dirs.Keys())
	return nil
}
