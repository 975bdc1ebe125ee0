package lsf

import (
	"errors"

	"basalt/pkg/cli/option"
)

type lshosts struct {
	listing
	gpu, mig bool
}

func (l *lshosts) options() []option.Option {
	return append([]option.Option{
		option.Flag("gpu", &l.gpu, "a row for each GPU; -w marks simulated ones"),
		option.Flag("mig", &l.mig, "with -gpu, a row for each MIG device"),
	}, l.listing.options()...)
}

func (l *lshosts) run(c *console, names []string) error {
	if l.mig && !l.gpu {
		return errors.New("-mig goes with -gpu; write lshosts -gpu -mig")
	}
	found, list, err := hosts(c, names, !l.gpu)
	if err != nil {
		return err
	}
	if !l.gpu {
		return show(c, &l.listing, staticFields(list.Policy.Masters),
			"host_name:11| type=type:-7| model=model:-8| cpuf=cpuf:-5 ncpus=ncpus:-5 maxmem=maxmem:-6 maxswp=maxswp:-6 server=server:-6 resources",
			"", "HOSTS", found)
	}
	format := ".host_name:11 gpu_id=gpu_id:-6 gpu_model=gpu_model:" + either(l.wide, "-20", "-15|") +
		" gpu_driver=gpu_driver:-12 gpu_factor=gpu_factor:-12 numa_id=numa_id:-12 vendor=vendor:" + either(l.wide, "-17", "-12")
	rows := gpuRows(found...)
	if l.mig {
		format, rows = format+" devid=devid:-6 gid=gid:-6 cid=cid:-6 inst_name=inst_name:-12", deviceRows(rows)
	} else {
		format += " mig=mig:-12"
	}
	return showGPUs(c, &l.listing, format, "", found, rows, len(names) > 0)
}

// deviceRows repeats each GPU for each of its MIG devices.
func deviceRows(gpus []gpuRow) (rows []gpuRow) {
	for _, g := range gpus {
		for i := range g.Instances {
			for _, g.compute = range g.Instances[i].Computes {
				g.instance = &g.Instances[i]
				rows = append(rows, g)
				g.first, g.device = false, g.device+1
			}
		}
		if g.instance == nil {
			rows = append(rows, g)
		}
	}
	return rows
}
