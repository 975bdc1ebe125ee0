package basalt

import "github.com/urfave/cli/v2"

func webCommands() []*cli.Command { return nil }
