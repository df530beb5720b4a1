package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// epoch is the time of every packed file. Zip knows none earlier.
var epoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// entry is a file to pack.
type entry struct {
	name string
	mode fs.FileMode
	data []byte
}

// contents returns the program and the licence.
func (b build) contents(p platform, program string) ([]entry, error) {
	binary, err := os.ReadFile(b.path(p, program))
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile(b.license)
	return []entry{{p.file(program), 0o755, binary}, {"LICENSE", 0o644, license}}, err
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		// A name that ends in a slash makes a directory.
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: int64(e.mode), Size: int64(len(e.data)), ModTime: epoch}); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packTarGz(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	err := errors.Join(writeTar(compressor, entries), compressor.Close())
	return packed.Bytes(), err
}

func packZip(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(e.mode)
		w, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}
