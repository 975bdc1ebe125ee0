package lsf

import (
	"basalt/pkg/api"
	"basalt/pkg/cli/option"
)

type lsid struct{}

func (*lsid) options() []option.Option { return nil }

func (*lsid) run(c *console, operands []string) error {
	if err := noOperands(c, operands); err != nil {
		return err
	}
	identity, err := call(c, api.Identify, api.None{})
	if err != nil {
		return err
	}
	// Scripts count on the names being on lines 5 and 6.
	c.printf("%s\nCopyright the Basalt authors.\nLicensed under the Apache License, Version 2.0.\n\n", product())
	c.printf("My cluster name is %s\nMy master name is %s\n", identity.Cluster, identity.Leader)
	return nil
}
