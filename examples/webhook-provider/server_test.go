package main

import (
	"errors"
	"flag"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/webhook"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheDriverCyclesAndRevertsAgainstTheExample(t *testing.T) {
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		return must(path, os.WriteFile(path, []byte(content), 0o700))
	}
	s := &server{
		inventoryFile: write(string(must(os.ReadFile("inventory.json")))),
		tokenFile:     write("token\n"),
		powerCommand:  write("#!/bin/sh\necho \"$@\" >>\"$0.log\"\n"),
	}
	running := httptest.NewServer(s.routes())
	defer running.Close()
	driver := func(tokenFile string) machine.Provider {
		fs := flag.NewFlagSet("", flag.PanicOnError)
		build := webhook.Flags(fs)
		_ = fs.Parse([]string{"--provider-url", running.URL, "--provider-token-file", tokenFile, "--provider-timeout=1m"})
		return must(build(t.Context(), nil))
	}
	ctx, p := t.Context(), driver(s.tokenFile)

	cycle := machine.Change{Key: "cycle", Order: machine.LaunchFirst, Pool: "workers", Zone: "rack1", Old: "metal://rack1/host1"}
	if _, err := driver(write("wrong")).Launch(ctx, cycle); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong token got %v, want 401", err)
	}
	join := machine.Change{Key: "join", Order: machine.LaunchOnly, Pool: "workers"}
	for i, step := range []machine.Step{
		must(p.Launch(ctx, cycle)), must(p.Launch(ctx, cycle)),
		must(p.Terminate(ctx, cycle)), must(p.Terminate(ctx, cycle)),
		must(p.Launch(ctx, join)), must(p.Revert(ctx, join, false)),
	} {
		if !step.Done {
			t.Errorf("step %d is not done: %+v", i, step)
		}
	}
	_, err := p.Launch(ctx, join)
	if _, refused := errors.AsType[*machine.Refusal](err); !refused {
		t.Errorf("a retired key got %v, want a refusal", err)
	}
	want := "on metal://rack1/host2\non metal://rack1/host2\noff metal://rack1/host1\non metal://rack2/host1\noff metal://rack2/host1\n"
	if diff := cmp.Diff(want, string(must(os.ReadFile(s.powerCommand+".log")))); diff != "" {
		t.Errorf("power commands (-want +got):\n%s", diff)
	}
}
