package patchinstall

import (
	"context"

	"basalt/pkg/cli/rolling"
	"basalt/pkg/patch"
)

func (p *installer) storedFormat(ctx context.Context) (int, error) {
	return rolling.StoredFormat(ctx, p.settings)
}

func (p *installer) rollOut(ctx context.Context, installation *patch.Installation, tree *patch.Tree) error {
	return rolling.Install(ctx, p.settings, installation, tree)
}

// rollBackLive also takes the patch that has just been removed, since some daemons may still run it.
func (p *installer) rollBackLive(ctx context.Context, installation *patch.Installation, number string) error {
	current, err := p.top.Current()
	if err != nil {
		return err
	}
	from, to := lastRemoved(p.top), current
	if from == nil || from.Build != number || number == current.Build {
		if to, err = p.checkNewest(number); err != nil {
			return err
		}
		from = current
	}
	if err := p.confirm("Roll the cluster back from build %s to build %s?", from.Build, to.Build); err != nil {
		return err
	}
	return rolling.Remove(ctx, p.settings, installation, from, to)
}

// lastRemoved returns nil unless the latest change was a rollback, of a build that is still on disk.
func lastRemoved(top patch.Top) (tree *patch.Tree) {
	if history, _ := top.History(); len(history) > 1 && history[len(history)-1].Rollback {
		tree, _ = patch.OpenTree(top.Path("patch", history[len(history)-2].ID))
	}
	return tree
}

func (p *installer) finalizeFormats(ctx context.Context) error {
	return rolling.Finalize(ctx, p.settings, func(format int) error { return p.confirm("Let the cluster write format %d?", format) })
}
