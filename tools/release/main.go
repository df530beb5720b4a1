// Release packs programs that are already built: the controller into an image,
// and both commands into archives. make/release.mk runs it.
//
// It reads BIN/OS_ARCH/PROGRAM, and gives the same bytes for the same programs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	controller = "nodeops"
	plugin     = "kubectl-nodeops"
	homepage   = "https://github.com/nodeops-dev/nodeops"
)

// build is a set of built programs.
type build struct {
	version   string
	bin       string
	license   string
	platforms []platform
}

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "_" + p.arch }

// file returns the name that a program has on the platform.
func (p platform) file(program string) string {
	if p.os == "windows" {
		return program + ".exe"
	}
	return program
}

func (b build) path(p platform, program string) string {
	return filepath.Join(b.bin, p.String(), p.file(program))
}

func (b *build) addPlatforms(list string) error {
	for name := range strings.FieldsSeq(list) {
		system, arch, found := strings.Cut(name, "/")
		if !found {
			return fmt.Errorf("%q is not OS/ARCH", name)
		}
		b.platforms = append(b.platforms, platform{system, arch})
	}
	return nil
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var b build
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.StringVar(&b.version, "version", "", "Version that the programs were built as.")
	flags.StringVar(&b.bin, "bin", "", "Directory of the built programs.")
	flags.StringVar(&b.license, "license", "", "Licence file to include.")
	flags.Func("platforms", "Platforms, as OS/ARCH, separated by spaces.", b.addPlatforms)
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch args = flags.Args(); {
	case len(args) == 3 && args[0] == "image":
		return b.saveImage(args[1], args[2])
	case len(args) == 2 && args[0] == "push":
		return b.pushImage(args[1])
	case len(args) == 3 && args[0] == "archives":
		return b.writeArchives(args[1], args[2])
	}
	return errors.New("after the flags, say: image NAME FILE, push NAME, or archives DIR URL")
}
