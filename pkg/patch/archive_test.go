package patch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func acceptAny(*Package) error { return nil }

// packed returns a small build, and its package.
func packed(t *testing.T, number string) (*Tree, []byte) {
	t.Helper()
	dir := t.TempDir()
	succeeds(t, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
	for _, name := range append([]string{"only" + number}, Programs...) {
		succeeds(t, os.WriteFile(filepath.Join(dir, "bin", name), []byte("#!/bin/sh\necho "+name+" version "+number+"\n"), 0o755))
	}
	succeeds(t, os.Symlink("lsfcmd", filepath.Join(dir, "bin/bsub")))
	tree, err := Seal(dir, number, time.Unix(1e9, 0), Formats{1, 2})
	succeeds(t, err)
	var content bytes.Buffer
	succeeds(t, tree.Write(&content, gzip.BestSpeed))
	return tree, content.Bytes()
}

type entry struct {
	tar.Header
	content []byte
}

// repacked returns a package whose manifest and entries have been edited.
func repacked(t *testing.T, original []byte, edit func(m *Manifest, entries []entry) []entry) []byte {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(original))
	succeeds(t, err)
	var entries []entry
	for reader := tar.NewReader(unzipped); ; {
		header, err := reader.Next()
		if err != nil {
			break
		}
		content, err := io.ReadAll(reader)
		succeeds(t, err)
		entries = append(entries, entry{*header, content})
	}
	var m Manifest
	succeeds(t, json.Unmarshal(entries[0].content, &m))
	entries = edit(&m, entries)
	entries[0].content, err = json.Marshal(m)
	succeeds(t, err)
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	writer := tar.NewWriter(zipped)
	for _, e := range entries {
		e.Size, e.Format = int64(len(e.content)), tar.FormatUnknown
		succeeds(t, writer.WriteHeader(&e.Header))
		_, err := writer.Write(e.content)
		succeeds(t, err)
	}
	succeeds(t, writer.Close())
	succeeds(t, zipped.Close())
	return out.Bytes()
}

func TestAPackageIsExactlyWhatItsManifestAllows(t *testing.T) {
	_, good := packed(t, "1")
	type edit = func(*Manifest, []entry) []entry
	listing := func(files ...File) edit {
		return func(m *Manifest, entries []entry) []entry {
			for _, f := range files {
				m.Files, entries = append(m.Files, f), append(entries, entry{Header: tar.Header{Name: "basalt-1/" + f.Path, Typeflag: f.tarType(), Linkname: f.Link}})
			}
			return entries
		}
	}
	holding := func(h tar.Header) edit {
		return func(_ *Manifest, entries []entry) []entry { return append(entries, entry{Header: h}) }
	}
	saying := func(change func(*Manifest)) edit {
		return func(m *Manifest, entries []entry) []entry { change(m); return entries }
	}
	for name, tc := range map[string]struct {
		edit edit
		why  string
	}{
		"a path that climbs":         {listing(File{Path: "bin/../../../conf/lsf.conf"}), "no plain path"},
		"a full path":                {listing(File{Path: "/bin/x"}), "no plain path"},
		"the site's directory":       {listing(File{Path: "etc/esub"}), "no plain path"},
		"a line end in a name":       {listing(File{Path: "bin/x\n"}), "no plain path"},
		"a link that leaves":         {listing(File{Path: "bin/x", Link: "../../../conf"}), "no file beside it"},
		"a link to a directory":      {listing(File{Path: "bin/x", Link: ".."}), "no file beside it"},
		"a link to a link":           {listing(File{Path: "bin/x", Link: "bsub"}), "no file beside it"},
		"a file below a link":        {listing(File{Path: "bin/bsub/x"}), "no directory"},
		"a file listed twice":        {listing(File{Path: "bin/lim"}), "twice"},
		"a huge file":                {listing(File{Path: "bin/x", Size: 1 << 62}), "more than 2 GiB"},
		"an entry that climbs":       {holding(tar.Header{Name: "basalt-1/../x"}), "not as its manifest lists"},
		"an entry that is unlisted":  {holding(tar.Header{Name: "basalt-1/bin/x"}), "not as its manifest lists"},
		"an entry that comes twice":  {holding(tar.Header{Name: "basalt-1/bin/lim"}), "not as its manifest lists"},
		"a link in place of a file":  {saying(func(m *Manifest) { m.Files[1] = File{Path: m.Files[1].Path} }), "not as its manifest lists"},
		"an entry that is missing":   {func(_ *Manifest, entries []entry) []entry { return entries[:len(entries)-1] }, "bin/res is missing"},
		"a program that is missing":  {saying(func(m *Manifest) { m.Files = m.Files[1:] }), "lacks the program bin/basalt"},
		"a number that climbs":       {saying(func(m *Manifest) { m.Build = "../conf" }), "build number"},
		"a number of another folder": {saying(func(m *Manifest) { m.Build = "2" }), "not in basalt-2/"},
		"another product":            {saying(func(m *Manifest) { m.Product = "LSF" }), "not of Basalt"},
		"another platform":           {saying(func(m *Manifest) { m.Platform = "aix" }), "binary type"},
		"a later layout":             {saying(func(m *Manifest) { m.Layout++ }), "its own bin/patchinstall"},
	} {
		t.Run(name, func(t *testing.T) {
			bad, dir := repacked(t, good, tc.edit), t.TempDir()
			_, checked := Check(bytes.NewReader(bad))
			_, unpacked := Unpack(bytes.NewReader(bad), filepath.Join(dir, "tree"), acceptAny)
			if left, _ := os.ReadDir(dir); checked == nil || unpacked == nil || !strings.Contains(checked.Error(), tc.why) || len(left) > 0 {
				t.Errorf("got %v and %v, and %v is left; want %q", checked, unpacked, left, tc.why)
			}
		})
	}
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	tree, good := packed(t, "1")
	rapid.Check(t, func(t *rapid.T) {
		bad, at := slices.Clone(good), rapid.IntRange(0, len(good)-1).Draw(t, "at")
		if bad[at] ^= rapid.Byte().Draw(t, "bits"); bad[at] == good[at] {
			bad = bad[:at]
		}
		// gzip's own header has bytes that mean nothing.
		if p, err := Check(bytes.NewReader(bad)); err == nil && (p.ID() != tree.ID() || len(bad) < len(good)) {
			t.Fatalf("it passes as %s", p.ID())
		}
	})
}
