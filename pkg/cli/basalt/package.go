package basalt

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	"basalt/pkg/patch"
)

func packageCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "package", Usage: "pack the programs beside this one, for make patch", ArgsUsage: "PACKAGE", Hidden: true, Action: pack,
			Flags: []cli.Flag{&cli.StringSliceFlag{Name: "document", Usage: "add `FILE` below misc"}},
		},
		{Name: "keygen", Usage: "write a key that signs packages to FILE, and the one that checks them to FILE.pub", ArgsUsage: "FILE", Action: keygen},
		{
			Name: "sign", Usage: "sign a package, so that hosts with their own disk install it", ArgsUsage: "PACKAGE", Action: sign,
			Flags: []cli.Flag{&cli.StringFlag{Name: "key", Usage: "the `FILE` that basalt keygen wrote"}},
		},
	}
}

func pack(c *cli.Context) error {
	return writePackage(c, func(dir string) (*patch.Tree, error) { return assemble(dir, c.StringSlice("document")) })
}

func keygen(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	} else if err := patch.NewKey(c.Args().First()); err != nil {
		return err
	}
	fmt.Printf("Wrote %s, which is to be kept private, and %[1]s.pub for the hosts.\n", c.Args().First())
	return nil
}

func sign(c *cli.Context) error {
	if c.String("key") == "" {
		return errors.New("no key is given; write basalt sign --key FILE PACKAGE")
	}
	return writePackage(c, func(dir string) (*patch.Tree, error) {
		file, err := os.Open(c.Args().First())
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return patch.Unpack(file, dir, func(p *patch.Package) error { return p.Sign(c.String("key")) })
	})
}

// writePackage leaves at the operand what was there, or all of the build that prepare makes.
func writePackage(c *cli.Context, prepare func(dir string) (*patch.Tree, error)) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	syscall.Umask(0o022)
	path := c.Args().First()
	work, err := os.MkdirTemp(filepath.Dir(path), ".package")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	tree, err := prepare(filepath.Join(work, "tree"))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.Create(filepath.Join(work, "package"))
	if err != nil {
		return err
	} else if err := cmp.Or(tree.Write(file, gzip.DefaultCompression), file.Sync(), file.Close()); err != nil {
		return err
	} else if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	fmt.Printf("Wrote %s: build %s for %s.\n", path, tree.Build, tree.Platform)
	return nil
}
