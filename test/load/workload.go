package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

const (
	hostSlots     = 27
	hostMemoryMiB = 192 << 10
	hostGPUs      = 8
	jobsPerHost   = 10 // about so many fill it
)

func hostCount() int { return scaled(10_000) }

func hostName(number int) string { return fmt.Sprintf("h%06d", number) }

// inventoryOf gives every tenth host GPUs with MIG off, for the jobs that want whole ones.
func inventoryOf(number int) *host.Inventory {
	model := mig.Models()[1]
	inventory := &host.Inventory{Type: "X86_64", Model: "generic", CPUs: hostSlots, MemoryMiB: hostMemoryMiB, TmpMiB: 1 << 20}
	for cpu := range hostSlots {
		inventory.Threads = append(inventory.Threads, host.Thread{CPU: cpu, Core: cpu, Socket: 2 * cpu / hostSlots, Node: 2 * cpu / hostSlots})
	}
	for i := range hostGPUs {
		g := host.GPU{
			UUID: fmt.Sprintf("GPU-%08x-0000-0000-0000-%012x", number, i), Index: i, Minor: i, Model: resreq.ModelName(model.Product), Driver: "580.65.06",
			Capability: "8.0", MemoryMiB: model.MemoryMiB, NUMANode: 2 * i / hostGPUs, Simulated: true, MIG: number%10 != 0, Profiles: model.Profiles,
		}
		for cpu := range hostSlots / 2 {
			g.CPUs = append(g.CPUs, g.NUMANode*hostSlots/2+cpu)
		}
		for other := range hostGPUs {
			if other != i && !g.MIG {
				g.Links = append(g.Links, other)
			}
		}
		inventory.GPUs = append(inventory.GPUs, g)
	}
	return inventory
}

func loadOf(inventory *host.Inventory) *host.Load {
	load := &host.Load{Run15s: 9.5, Run1m: 9.5, Run15m: 9.5, Utilization: 0.4, MemoryMiB: hostMemoryMiB, TmpMiB: inventory.TmpMiB, GPUs: map[string]host.GPULoad{}}
	for _, g := range inventory.GPUs {
		load.GPUs[g.UUID] = host.GPULoad{UsedMiB: 20_000, Percent: 70, MemoryPercent: 30, Celsius: 60}
	}
	return load
}

func queueName(number int) string { return "q" + strconv.Itoa(number) }

// requestOf returns the options of one of the different requests: three in five for MIG, one in ten for whole GPUs.
func requestOf(number int) []job.Option {
	random := rand.New(rand.NewPCG(1, uint64(number)))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	slots, gpu, needs := pick("1", "1", "2", "2", "4"), "", "span[hosts=1]"
	switch kind := random.IntN(10); {
	case kind < 6:
		gpu = "mig=" + pick("1/1", "2/2", "3/3", "3/3", "4/4", "7/7", "7/7", "7/7")
	case kind < 7:
		gpu = "num=" + pick("1", "1", "2", "4")
	case kind < 9:
		slots = pick("1", "1", "2", "4", "8")
	default:
		slots, needs = pick("1", "2", "4", "16"), "" // over any hosts
	}
	// No two requests have both the same memory and the same run limit.
	const amounts = 24_000
	options := []job.Option{
		{Name: "q", Value: queueName(random.IntN(*queues))}, {Name: "n", Value: slots}, {Name: "W", Value: strconv.Itoa(240 + number/amounts)},
		{Name: "R", Value: fmt.Sprintf("rusage[mem=%d] %s", 1000+number*7919%amounts, needs)},
	}
	if gpu != "" {
		options = append(options, job.Option{Name: "gpu", Value: gpu})
	}
	return options
}

func jobCount() int { return scaled(*pending) + jobsPerHost*hostCount() }

func userCount() int { return scaled(1000) }

// userOf returns the owner of a job. The users take turns.
func userOf(number int) api.Caller {
	user := number % userCount()
	return api.Caller{User: "user" + strconv.Itoa(user), UID: uint32(100_000 + user)}
}

func environmentOf(c api.Caller) []string {
	return []string{"HOME=/home/" + c.User, "PATH=" + strings.Repeat("/opt/tools/bin:", 200) + "/usr/bin"}
}

// jobOf returns the same job for a number each time.
func jobOf(number int) api.Submission {
	users, kinds := userCount(), scaled(*requests)
	request := (number%users*max(kinds/users, 1) + number/users%*each) % kinds
	return api.Submission{Command: "./train --input part" + strconv.Itoa(number), Dir: "/home/" + userOf(number).User, Umask: 0o022, Options: requestOf(request)}
}

// policyFiles returns lsb.queues and the like, by name.
func policyFiles() map[string]string {
	files := map[string]string{"lsb.params": section("Parameters", "DEFAULT_QUEUE="+queueName(0))}
	var groups []string
	for q := range *queues {
		lines := []string{"QUEUE_NAME=" + queueName(q), "PRIORITY=" + strconv.Itoa(30+q%3), "FAIRSHARE=USER_SHARES[[default,1]]"}
		if q > 0 {
			var members []string
			for h := (q - 1) * hostCount() / *queues; h < (q+1)*hostCount() / *queues; h++ {
				members = append(members, hostName(h))
			}
			groups = append(groups, fmt.Sprintf("part%d (%s)", q, strings.Join(members, " ")))
			lines = append(lines, "HOSTS=part"+strconv.Itoa(q))
		}
		files["lsb.queues"] += section("Queue", lines...)
	}
	if len(groups) > 0 {
		files["lsb.hosts"] = section("HostGroup", append([]string{"GROUP_NAME GROUP_MEMBER"}, groups...)...)
	}
	if *limits { // a little under an equal share, so that most users reach one of them
		files["lsb.resources"] = section("Limit", "PER_USER=all", fmt.Sprint("SLOTS=", 10*hostSlots-10), "RESOURCE=[mig_slices,300]")
	}
	return files
}

func section(name string, lines ...string) string {
	return "Begin " + name + "\n" + strings.Join(lines, "\n") + "\nEnd " + name + "\n"
}
