package basalt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"basalt/lsfconf"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

// files is a configuration that has not been written yet.
type files struct {
	content map[string]string // by path
	origin  map[string]string // where a site's file came from
}

func (f files) read(path string) ([]byte, error) {
	if content, ok := f.content[path]; ok {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

// configure fills in the default files.
func (r *recipe) configure(t top) (files, error) {
	f := files{map[string]string{}, map[string]string{}}
	batchDir := t.Path("conf", "lsbatch", r.name, "configdir")
	defaults, err := lsfconf.Files.ReadDir(".")
	for _, entry := range defaults {
		content, _ := lsfconf.Files.ReadFile(entry.Name()) // it is embedded
		path := t.Path("conf", strings.Replace(entry.Name(), "lsf.cluster", "lsf.cluster."+r.name, 1))
		if strings.HasPrefix(entry.Name(), "lsb.") {
			path = filepath.Join(batchDir, entry.Name())
		}
		quote := text.Quote
		if entry.Name() == "cshrc.lsf" { // csh expands ! even in quotes
			quote = func(s string) string { return strings.ReplaceAll(text.Quote(s), "!", `\!`) }
		}
		f.content[path] = r.filler(t, quote).Replace(string(content))
	}
	// A setting that has no value here is left to its default.
	settings := t.Path("conf", "lsf.conf")
	f.content[settings] = regexp.MustCompile(`(?m)^(\w+=)''$`).ReplaceAllString(f.content[settings], "#$1")
	if err == nil && r.siteDir != "" {
		err = cmp.Or(f.takeSite(r.siteDir, batchDir), f.takeResources(r.siteDir, t.Path("conf", "lsf.shared")))
	}
	if path := filepath.Join(batchDir, "lsb.hosts"); r.slots != nil {
		rows := ""
		for _, host := range r.hosts {
			rows += fmt.Sprintf("%-10s %d\n", host, *r.slots)
		}
		f.content[path] = text.Decode([]byte(f.content[path])) + "\nBegin Host\nHOST_NAME  MXJ\n" + rows + "End Host\n"
	}
	for _, setting := range r.settings {
		f.content[settings] = withSetting(f.content[settings], setting[0], setting[1])
	}
	return f, err
}

func (r *recipe) filler(t top, quote func(string) string) *strings.Replacer {
	var rows []string
	for _, name := range r.members() {
		rows = append(rows, fmt.Sprintf("%-9s !      !     %d", name, min(slices.Index(r.hosts, name)+1, 1)))
	}
	quoted := func(words ...string) string { return quote(strings.Join(words, " ")) }
	return strings.NewReplacer(
		"@CLUSTER@", r.name, "@ADMIN@", strings.Join(r.admins, " "), "@HOSTROWS@", strings.Join(rows, "\n"), "@HOST@", quoted(r.commandHost),
		"@MASTERS@", quoted(r.masters...), "@ADDRESSES@", quoted(r.addresses...), "@GPUHOSTS@", quoted(r.gpuHosts...),
		"@TOP@", quoted(t.Path()), "@CONF@", quoted(t.EnvDir()), "@BATCHCONF@", quoted(t.Path("conf", "lsbatch")),
		"@LOG@", quoted(r.logDir), "@WORK@", quoted(r.workDir), "@RUN@", quoted(r.runDir),
		"@BIN@", quoted(t.BinDir()), "@SERVER@", quoted(t.ServerDir()),
		"@LIB@", quoted(t.Path("10.1", patch.Platform(), "lib")), "@MAN@", quoted(t.Path("10.1", "man")), "@MISC@", quoted(t.Path("10.1", "misc")),
	)
}

// freeAddresses stays below the ports that the kernel hands out, which any
// connection could take while a master is down. All of 127/8 is loopback, so
// an address of the cluster's own keeps it apart from clusters that are stopped.
func freeAddresses(masters []string) (addresses []string, err error) {
	ip := net.IPv4(127, byte(1+rand.N(254)), byte(rand.N(256)), byte(1+rand.N(254)))
	for tries := 0; len(addresses) < len(masters); tries++ {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: ip, Port: 20000 + rand.N(10000)})
		if err != nil && tries > 100 {
			return nil, fmt.Errorf("finding a free loopback port: %w", err)
		} else if err == nil {
			defer listener.Close()
			addresses = append(addresses, masters[len(addresses)]+"="+listener.Addr().String())
		}
	}
	return addresses, nil
}

func (f files) takeSite(siteDir, batchDir string) error {
	entries, err := os.ReadDir(siteDir)
	if err != nil {
		return fmt.Errorf("--conf: %w", err)
	}
	for _, entry := range entries {
		if from, to := filepath.Join(siteDir, entry.Name()), filepath.Join(batchDir, entry.Name()); strings.HasPrefix(entry.Name(), "lsb.") {
			content, err := os.ReadFile(from)
			if err != nil {
				return fmt.Errorf("--conf: %w", err)
			}
			f.content[to], f.origin[to] = string(content), from
		}
	}
	// The site's queues need not include the usual default.
	if params := filepath.Join(batchDir, "lsb.params"); f.origin[params] == "" && f.origin[filepath.Join(batchDir, "lsb.queues")] != "" {
		f.content[params] = strings.Replace(f.content[params], "\nDEFAULT_QUEUE", "\n#DEFAULT_QUEUE", 1)
	}
	if len(f.origin) == 0 {
		return fmt.Errorf("--conf %s: it holds no lsb.* file; name the directory of the site's lsb.queues", siteDir)
	}
	return nil
}

// takeResources takes all of a site's lsf.shared but the cluster's name, since its queues name those resources.
func (f files) takeResources(siteDir, to string) error {
	from := filepath.Join(siteDir, "lsf.shared")
	if filepath.Base(siteDir) == "configdir" { // it is conf/lsbatch/NAME/configdir
		if _, err := os.Stat(from); err != nil {
			from = filepath.Join(siteDir, "../../../lsf.shared")
		}
	}
	content, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	cluster := regexp.MustCompile(`(?ims)^[ \t]*Begin[ \t]+Cluster\b.*?^[ \t]*End\b[^\n]*`)
	// The lines keep their numbers.
	f.content[to] = cluster.ReplaceAllStringFunc(text.Decode(content), func(section string) string {
		return strings.Repeat("\n", strings.Count(section, "\n"))
	}) + "\n" + f.content[to]
	f.origin[to] = from
	return err
}

// withSetting replaces a key's line, even one that is commented out, or adds one.
func withSetting(file, key, value string) string {
	line := key + "=" + text.Quote(value)
	if at := regexp.MustCompile(`(?m)^#?` + key + `=.*$`).FindStringIndex(file); at != nil {
		return file[:at[0]] + line + file[at[1]:]
	}
	return file + line + "\n"
}
