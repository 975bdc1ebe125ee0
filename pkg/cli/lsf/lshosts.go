package lsf

import (
	"cmp"
	"errors"
	"slices"

	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
)

type lshosts struct {
	listing
	hostChoice
	gpu, mig, long bool
}

func (l *lshosts) options() []option.Option {
	return slices.Concat([]option.Option{
		option.Flag("gpu", &l.gpu, "a row for each GPU; -w marks simulated ones"),
		option.Flag("mig", &l.mig, "with -gpu, a row for each MIG device"),
		option.Flag("l", &l.long, "the long form"),
	}, l.hostChoice.options(), l.listing.options())
}

func (*lshosts) moreManual() string { return fieldsHelp(staticFields(nil)) }

func (l *lshosts) run(c *console, names []string) error {
	if l.mig && !l.gpu {
		return errors.New("-mig goes with -gpu; write lshosts -gpu -mig")
	}
	if l.shared {
		return showShared(c, names, false)
	}
	found, list, err := hosts(c, l.query(names), !l.gpu)
	if err != nil {
		return err
	}
	if l.long && !l.gpu {
		fields := staticFields(list.Policy.Masters)
		for _, h := range found {
			describeHardware(c, fields, h)
		}
		return nil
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

const noLoadThresholds = `LOAD_THRESHOLDS:
  r15s   r1m  r15m   ut    pg    io   ls   it   tmp   swp   mem
     -     -     -    -     -     -    -    -     -     -     -
`

// describeHardware has LSF's ndisks and rexpri, which mean nothing here, so that the other columns are in their places.
func describeHardware(c *console, fields table.Registry[hostInfo], h hostInfo) {
	fields = append(slices.Clip(fields), table.Of("ndisks", 0, func(hostInfo) string { return "" }),
		table.Of("rexpri", 0, func(hostInfo) string { return "0" }))
	const columns = "type:16 model:16 cpuf:-5 ncpus:-5 ndisks:-6 maxmem:-7 maxswp:-7 maxtmp:-7 " +
		"rexpri:-6 server:-6 nprocs:-6 ncores:-6 nthreads:-8"
	c.printf("\nHOST_NAME:  %s\n", h.Conf.Name)
	fields.Fixed(asNamed(columns)).Write(c.out, []hostInfo{h}, true)
	c.printf("\nRESOURCES: %s\n", printable(fields.Fixed("resources").Record(h)[0].Value))
	c.printf("RUN_WINDOWS:  %s\n\n%s", printable(cmp.Or(h.Conf.Window.Text, "(always open)")), noLoadThresholds)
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
