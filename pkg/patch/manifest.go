package patch

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	product       = "Basalt"
	layoutVersion = 1 // of a package; fields may be added without raising it

	manifestFile  = "manifest.json"
	signatureFile = "manifest.sig"

	maxManifest = 1 << 20
	maxContent  = 2 << 30

	// MaxPackage allows for the archive's headers, and for content that does not compress.
	MaxPackage = maxContent + 64<<20
)

// Programs are the files of bin that every build has.
var Programs = []string{"basalt", "lsfcmd", "lim", "mbatchd", "res"}

// Manifest says what a build is and holds.
type Manifest struct {
	Product  string    `json:"product"`
	Layout   int       `json:"layout"`
	Build    string    `json:"build"`
	Built    time.Time `json:"built"`
	Platform string    `json:"platform"`
	Formats  Formats   `json:"formats"`
	Files    []File    `json:"files"`
}

// Formats is the versions of the replicated state that a build can read.
type Formats struct {
	Oldest int `json:"oldest"`
	Newest int `json:"newest"`
}

// File is a plain file, or a link to one in the same directory.
type File struct {
	Path    string `json:"path"`
	Link    string `json:"link,omitempty"`
	Program bool   `json:"program,omitempty"`
	Size    int64  `json:"size,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
}

func (f File) mode() fs.FileMode {
	if f.Program {
		return 0o755
	}
	return 0o644
}

// copy fails unless from is exactly this file.
func (f File) copy(to io.Writer, from io.Reader) error {
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, sum), io.LimitReader(from, f.Size+1))
	if err == nil && (size != f.Size || hex.EncodeToString(sum.Sum(nil)) != f.SHA256) {
		err = errors.New("its checksum is not the manifest's")
	}
	return err
}

// CheckReads refuses a build that could not open state of that format.
func (m *Manifest) CheckReads(format int) error {
	if format < m.Formats.Oldest || format > m.Formats.Newest {
		return fmt.Errorf("build %s reads state in formats %d to %d, and the cluster's is stored in format %d; use a build that reads it",
			m.Build, m.Formats.Oldest, m.Formats.Newest, format)
	}
	return nil
}

// Package is a manifest as it was written, with its signature if it has one.
type Package struct {
	Manifest
	raw, signature []byte
}

// ID tells apart even two builds with one number.
func (p *Package) ID() string { return fmt.Sprintf("%s-%.4x", p.Build, sha256.Sum256(p.raw)) }

// safeName cannot be . or .., nor be taken for an option.
const safeName = `[A-Za-z0-9][A-Za-z0-9._+-]{0,63}`

func parseManifest(raw []byte) (*Package, error) {
	p := &Package{raw: raw}
	switch err := json.Unmarshal(raw, &p.Manifest); {
	case p.Product == product && p.Layout > layoutVersion:
		return nil, fmt.Errorf("it has layout %d, and this build knows %d; unpack it and use its own bin/patchinstall", p.Layout, layoutVersion)
	case err != nil:
		return nil, fmt.Errorf("its manifest is damaged: %w", err)
	case p.Product != product:
		return nil, fmt.Errorf("it is a package of %q, not of Basalt", p.Product)
	case p.Platform != Platform():
		return nil, fmt.Errorf("it is for %q, and this is %s; get the package for this binary type", p.Platform, Platform())
	case !regexp.MustCompile(`^` + safeName + `$`).MatchString(p.Build):
		return nil, fmt.Errorf("its build number is %q; want up to 64 letters, digits and ._+-", p.Build)
	}
	return p, p.checkFiles()
}

// checkFiles leaves no way for a file to land outside its build's directory.
func (m *Manifest) checkFiles() error {
	allowed := regexp.MustCompile(`^(bin|man|misc)(/` + safeName + `){1,3}$`)
	files, room := map[string]File{}, int64(maxContent)
	for _, f := range m.Files {
		if _, twice := files[f.Path]; twice {
			return fmt.Errorf("it lists %q twice", f.Path)
		} else if !allowed.MatchString(f.Path) {
			return fmt.Errorf("it holds %q, which is no plain path in bin, man or misc", f.Path)
		} else if f.Size < 0 || f.Size > room {
			return fmt.Errorf("it unpacks to more than %d GiB", maxContent>>30)
		}
		files[f.Path], room = f, room-f.Size
	}
	for _, f := range m.Files {
		for dir := path.Dir(f.Path); dir != "."; dir = path.Dir(dir) {
			if _, isFile := files[dir]; isFile {
				return fmt.Errorf("it holds %q below %q, which is no directory", f.Path, dir)
			}
		}
		if target, listed := files[path.Join(path.Dir(f.Path), f.Link)]; f.Link != "" && (strings.Contains(f.Link, "/") || !listed || target.Link != "") {
			return fmt.Errorf("it links %q to %q, which is no file beside it", f.Path, f.Link)
		}
	}
	if i := slices.IndexFunc(Programs, func(name string) bool { return !files["bin/"+name].Program }); i >= 0 {
		return fmt.Errorf("it lacks the program bin/%s", Programs[i])
	}
	return nil
}
