package basalt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/disk"
	"basalt/pkg/patch"
	"basalt/pkg/text"
	"basalt/pkg/trust"
)

func joinCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "token", Usage: "on a master: print a token with which a host can get its keys, once, within a day", ArgsUsage: "HOST", Action: makeToken,
			Flags: []cli.Flag{&cli.BoolFlag{Name: "master", Usage: "the host is to be a master"}},
		},
		{
			Name: "join", Usage: "read a token from stdin, and get this host's keys with it; any earlier ones are revoked", Action: join,
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "first", Usage: "on the first master of a new cluster: make the cluster's keys, with no token"},
				&cli.BoolFlag{Name: "own-disk", Usage: "also lay out LSF_TOP here, with this program's build and the leader's configuration"},
			},
		},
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
	syscall.Umask(0o022)
	if err := checkOperands(c); err != nil {
		return err
	} else if c.Bool("first") && c.Bool("own-disk") {
		return errors.New("--first and --own-disk cannot be combined; basalt install lays out the first master's LSF_TOP")
	} else if c.Bool("first") {
		return found(c.Context)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "Paste what basalt token printed on a master, then press Enter and Ctrl-D.")
	}
	token, err := io.ReadAll(io.LimitReader(os.Stdin, 4096))
	if err != nil {
		return err
	}
	applicant, err := trust.NewApplicant(text.Decode(token))
	if err != nil {
		return err
	}
	// A host that is not set up for any cluster takes the token's.
	if _, err := client.New(); err != nil && os.Getenv("LSF_ENVDIR") == "" || c.Bool("own-disk") {
		if err := os.Setenv("LSF_ENVDIR", applicant.EnvDir); err != nil {
			return err
		}
	}
	t := top{patch.TopOf(client.EnvDir())}
	if c.Bool("own-disk") && !t.exists() {
		return t.joinWithOwnDisk(c.Context, applicant)
	}
	cluster, err := client.New()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no cluster; mount it here, or give --own-disk to lay it out on this host", t)
	} else if err != nil {
		return err
	}
	// The token is spent only once there is a place for the keys.
	if written, _, err := conf.ReadSettings(os.ReadFile, cluster.Settings.EnvDir); err != nil {
		return err
	} else if written.Host == "" && cluster.Settings.Host != applicant.Host { // a local cluster has all its hosts here
		return errOtherHost(applicant.Host, cluster.Settings.Host)
	} else if err := makeKeysDir(cluster.Settings.Dirs(applicant.Host)); err != nil {
		return err
	}
	membership, err := apply(c.Context, cluster.Settings, applicant)
	if err != nil {
		return err
	}
	return saveKeys(cluster.Settings, applicant, membership)
}

func errOtherHost(invited, own string) error {
	return fmt.Errorf("the token is for %s, and this host is %s; use it there, or make one for this host", invited, own)
}

func makeKeysDir(dirs conf.Dirs) error {
	if err := cmp.Or(os.MkdirAll(dirs.Local, 0o755), os.MkdirAll(dirs.Keys(), 0o700), os.Chmod(dirs.Keys(), 0o700)); err != nil {
		return fmt.Errorf("%w; run this as the user who runs the daemons", err)
	}
	return nil
}

// syncKeys makes them outlast a power cut, since a token works only once.
func syncKeys(dirs conf.Dirs) error {
	return cmp.Or(disk.SyncAll(dirs.Keys()), disk.Sync(filepath.Dir(dirs.Local)))
}

func apply(ctx context.Context, settings *conf.Settings, applicant *trust.Applicant) (membership trust.Membership, err error) {
	conn, err := askLeader(ctx, settings, applicant.Dial, applicant.Application, &membership)
	if err != nil {
		return membership, err
	}
	return membership, conn.Close()
}

func saveKeys(settings *conf.Settings, applicant *trust.Applicant, membership trust.Membership) error {
	dirs := settings.Dirs(applicant.Host)
	// After a mistaken join --first, a master would else begin a second raft log with this cluster's keys.
	if err := cmp.Or(makeKeysDir(dirs), os.RemoveAll(dirs.Founder())); err != nil {
		return err
	} else if err := cmp.Or(applicant.Save(dirs.Keys(), membership), syncKeys(dirs)); err != nil {
		return err
	}
	fmt.Printf("%s has its keys, in %s. Start or restart its daemons.\n", applicant.Host, dirs.Keys())
	return nil
}

// joinWithOwnDisk lays out the programs first, so that the token is spent only if there is room.
func (t top) joinWithOwnDisk(ctx context.Context, applicant *trust.Applicant) error {
	if own, err := hostName(); err != nil {
		return err
	} else if own != applicant.Host {
		return errOtherHost(applicant.Host, own)
	} else if !filepath.IsAbs(applicant.EnvDir) || t.EnvDir() != applicant.EnvDir {
		return fmt.Errorf("the masters' LSF_ENVDIR, %q, is no LSF_TOP/conf; copy their files here, and join without --own-disk", applicant.EnvDir)
	} else if err := t.checkGuarded(); err != nil { // or the host's patch keys would guard nothing
		return err
	} else if err := t.make(); err != nil {
		return err
	} else if err := t.installPrograms(); err != nil {
		return err
	}
	applicant.Application.OwnDisk = true
	masters := &conf.Settings{Policy: conf.Policy{Masters: slices.Sorted(maps.Keys(applicant.Masters))}, Addresses: applicant.Masters, Retry: time.Minute}
	membership, err := apply(ctx, masters, applicant)
	if err != nil {
		return err
	}
	f := files{content: map[string]string{}}
	for name, content := range membership.Files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the leader sent %q, which is not in LSF_ENVDIR", name)
		}
		f.content[t.Path("conf", name)] = string(content)
	}
	settings, _, err := conf.ReadSettings(f.read, t.EnvDir())
	if err != nil {
		return fmt.Errorf("the leader sent no lsf.conf: %w", err)
	} else if err := cmp.Or(t.writeConfiguration(f.content), t.Sync()); err != nil {
		return err
	}
	return saveKeys(settings, applicant, membership)
}

// found makes a cluster's authority, which only ever one host may do.
func found(ctx context.Context) error {
	settings, _, err := client.ReadSettings(client.EnvDir())
	if err != nil {
		return err
	}
	config, problems := conf.Load(os.ReadFile, settings.EnvDir)
	if err := report(problems); err != nil {
		return err
	}
	name, dirs, masters := settings.Host, settings.Dirs(settings.Host), settings.Policy.Masters
	if slices.Index(masters, name) != 0 {
		return fmt.Errorf("this host, %s, is not the first of LSF_MASTER_LIST, %v; give it a token from a master", name, masters)
	}
	// Nothing rests on the keys until mbatchd has run.
	if entries, _ := os.ReadDir(dirs.Local); slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "raft" || e.Name() == "history" }) {
		return fmt.Errorf("%s belongs to a cluster already, as %s shows; start its daemons, or move that away to begin afresh", name, dirs.Local)
	}
	for _, other := range masters[1:] {
		if conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", settings.MasterAddress(other)); err == nil {
			return errors.Join(fmt.Errorf("%s answers, so the cluster exists; run basalt token %s there, and join with that", other, name), conn.Close())
		}
	}
	if err := makeKeysDir(dirs); err != nil {
		return err
	}
	authority, err := trust.NewAuthority(config.Cluster)
	if err != nil {
		return err
	}
	// Its own name in the founder's file lets it lead alone, until the others have keys.
	if err := cmp.Or(authority.Enrol(dirs.Keys(), name, trust.Host), authority.Enrol(dirs.Keys(), name, trust.Master), os.WriteFile(dirs.Founder(), []byte(name), 0o600)); err != nil {
		return err
	} else if err := cmp.Or(disk.Sync(dirs.Founder()), syncKeys(dirs)); err != nil {
		return err
	}
	fmt.Printf("%s has the keys of the new cluster %s, in %s. Start its daemons.\n", name, config.Cluster, dirs.Keys())
	return nil
}
