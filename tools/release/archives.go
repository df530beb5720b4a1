package main

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

//go:embed krew.yaml.tmpl
var krewTemplate string

// download is one platform of the krew manifest.
type download struct{ OS, Arch, URI, SHA256, Bin string }

// writeArchives adds to dir the archives, the krew manifest that expects them
// under url, and the checksums of all that is then in dir.
func (b build) writeArchives(dir, url string) error {
	var downloads []download
	for _, p := range b.platforms {
		file, sum, err := b.writeArchive(dir, p, plugin)
		if err != nil {
			return err
		}
		downloads = append(downloads, download{p.os, p.arch, strings.TrimSuffix(url, "/") + "/" + file, sum, p.file(plugin)})
		if p.os == "linux" {
			if _, _, err := b.writeArchive(dir, p, controller); err != nil {
				return err
			}
		}
	}
	var manifest bytes.Buffer
	values := map[string]any{"Version": b.version, "Homepage": homepage, "Downloads": downloads}
	if err := template.Must(template.New("krew").Parse(krewTemplate)).Execute(&manifest, values); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "krew.yaml"), manifest.Bytes(), 0o644); err != nil {
		return err
	}
	return writeChecksums(dir)
}

func (b build) writeArchive(dir string, p platform, program string) (file, sum string, err error) {
	entries, err := b.contents(p, program)
	if err != nil {
		return "", "", err
	}
	pack, extension := packTarGz, "tar.gz"
	if p.os == "windows" {
		pack, extension = packZip, "zip"
	}
	packed, err := pack(entries)
	if err != nil {
		return "", "", err
	}
	file = fmt.Sprintf("%s_%s_%s.%s", program, b.version, p, extension)
	return file, checksum(packed), os.WriteFile(filepath.Join(dir, file), packed, 0o644)
}

// writeChecksums writes what sha256sum --check reads.
func writeChecksums(dir string) error {
	const file = "checksums.txt"
	entries, err := readTree(os.DirFS(dir))
	if err != nil {
		return err
	}
	var lines []byte
	for _, e := range entries {
		if e.name != file {
			lines = fmt.Appendf(lines, "%s  %s\n", checksum(e.data), e.name)
		}
	}
	return os.WriteFile(filepath.Join(dir, file), lines, 0o644)
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
