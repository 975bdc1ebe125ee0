package basalt

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
)

// maxBundledLog is how much of the end of each log goes into a bundle.
const maxBundledLog = 1 << 20

// writeBundle takes only what it names: no key, script, environment or line of a configuration file.
func writeBundle(ctx context.Context, path string, cluster *client.Client, report string) error {
	files := map[string][]byte{"doctor.txt": []byte("Basalt build " + build.Number + "\n\n" + report)}
	for name, source := range map[string]string{
		"kernel.txt": "/proc/version", "driver.txt": "/proc/driver/nvidia/version", "devices.txt": "/proc/devices", "cgroups.txt": "/proc/self/cgroup", "os.txt": "/etc/os-release",
	} {
		if content, err := os.ReadFile(source); err == nil {
			files[name] = content
		}
	}
	if cluster != nil {
		addCluster(ctx, files, cluster)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err = cmp.Or(err, archive.WriteHeader(&tar.Header{Name: "basalt-doctor/" + name, Mode: 0o644, Size: int64(len(files[name])), ModTime: time.Now()})); err == nil {
			_, err = archive.Write(files[name])
		}
	}
	return errors.Join(err, archive.Close(), zipped.Close(), file.Close())
}

// addCluster leaves out what cannot be had, since a bundle is most needed when things are broken.
func addCluster(ctx context.Context, files map[string][]byte, cluster *client.Client) {
	files["settings.json"], _ = json.MarshalIndent(cluster.Settings.Shown(cluster.Settings.Policy), "", " ")
	if list, err := client.Call(ctx, cluster, api.Hosts, api.HostQuery{}); err == nil {
		files["hosts.json"], _ = json.MarshalIndent(list.Hosts, "", " ")
	}
	logs, _ := os.ReadDir(cluster.Settings.LogDir)
	for _, entry := range logs {
		if name := entry.Name(); strings.HasPrefix(name, daemon.Lim+".log") || strings.HasPrefix(name, daemon.Master+".log") {
			if log, err := os.Open(filepath.Join(cluster.Settings.LogDir, name)); err == nil {
				_, _ = log.Seek(-maxBundledLog, io.SeekEnd) // a shorter one is read whole
				files["log/"+name], _ = io.ReadAll(io.LimitReader(log, maxBundledLog))
				log.Close()
			}
		}
	}
}
