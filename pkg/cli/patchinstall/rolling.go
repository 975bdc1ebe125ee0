package patchinstall

import (
	"context"
	"errors"

	"basalt/pkg/patch"
	"basalt/pkg/state"
)

var errNotBuilt = errors.New("this build cannot patch a running cluster; install the patch, and restart the daemons")

func (p *installer) storedFormat(context.Context) (int, error) { return state.FormatVersion, nil }

func (p *installer) rollOut(context.Context, *patch.Installation, *patch.Tree) error {
	return errNotBuilt
}

func (p *installer) rollBackLive(context.Context, *patch.Installation, string) error {
	return errNotBuilt
}

func (p *installer) finalizeFormats(context.Context) error { return errNotBuilt }
