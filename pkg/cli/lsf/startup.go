package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/text"
)

// leaderPatience is how long a start waits for the cluster. It may be the first of several.
const leaderPatience = 10 * time.Second

// startLims needs no cluster, and so no administrator: a host lets only the daemons' own user start them.
func startLims(c *console, controller *client.Controller, words []string) error {
	settings := controller.Settings
	names, err := configuredHosts(c, settings, words)
	if err != nil {
		return err
	}
	shell, err := text.Words(cmp.Or(c.setting("LSF_RSH"), "ssh"))
	if err != nil || len(shell) == 0 {
		return fmt.Errorf("LSF_RSH %q: want a command, such as ssh -x", c.setting("LSF_RSH"))
	}
	written, _, err := conf.ReadSettings(os.ReadFile, settings.EnvDir)
	if err != nil {
		return err
	}
	// Only a local cluster names its host in lsf.conf. In any other, a host's keys on this disk do not make this its machine.
	isHere := func(name string) bool {
		_, err := os.Stat(settings.Dirs(name).Keys())
		return name == settings.Host || written.Host != "" && err == nil
	}
	lims, failures := make([]api.Daemon, len(names)), make([]error, len(names))
	client.Each(len(names), func(i int) {
		lims[i].Host, failures[i] = names[i], startLim(settings, shell, names[i], isHere(names[i]))
	})

	// The errand enters the audit trail, and gets through once the host is up.
	brief := *controller
	brief.Client = &client.Client{RunDir: controller.RunDir, Patience: min(leaderPatience, controller.Patience)}
	var unheard error
	if slices.Contains(failures, nil) {
		_, unheard = client.Call(c.ctx, brief.Client, api.Identify, api.None{})
	}
	client.Each(len(names), func(i int) {
		if unheard != nil || failures[i] != nil {
			return
		} else if err := brief.Do(c.ctx, lims[i]); isOutage(err) {
			failures[i] = fmt.Errorf("it runs, and has not reached the leader (%w); see its log", err)
		}
	})
	err = reportControl(c, controller, lims, failures)
	if unheard != nil {
		c.warn("the cluster does not answer here yet: " + unheard.Error())
	}
	return err
}

func configuredHosts(c *console, settings *conf.Settings, words []string) (names []string, _ error) {
	if slices.Equal(words, []string{settings.Host}) { // a host with a disk of its own may have only lsf.conf
		return words, nil
	}
	config, problems := conf.LoadToStart(os.ReadFile, settings.EnvDir)
	if config == nil {
		return nil, showProblems(c, problems, " Nothing was started.")
	}
	for _, word := range words {
		more, err := config.HostsNamed(word)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", word, conf.ErrNoHost)
		}
		names = append(names, more...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func startLim(settings *conf.Settings, shell []string, name string, here bool) error {
	envDir, err := filepath.Abs(settings.EnvDir)
	if err != nil {
		return err
	}
	script := fmt.Sprintf(`. %s && exec "$LSF_SERVERDIR/lim" --host %s --start`, text.Quote(filepath.Join(envDir, "profile.lsf")), text.Quote(name))
	words := []string{"/bin/sh", "-c", script}
	if !here {
		words = append(slices.Clip(shell), name, "/bin/sh -c "+text.Quote(script))
	}
	if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(out)), words[0]+": "+err.Error()))
	}
	return nil
}
