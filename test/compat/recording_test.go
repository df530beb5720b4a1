package compat_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
)

const fixtureDir = "testdata/fixtures"

// A recording is one story as a release played it. Its file has a line for the
// heading, and one for each fixture. The last is the end that all must reach.
type recording struct {
	heading
	fixtures []fixture
}

type heading struct {
	Table string `json:"table"`
	Story string `json:"story"`
	Scope string `json:"scope"`
}

// A fixture is the world just after a status was saved.
type fixture struct {
	Phase api.Phase `json:"phase"`
	// Detail tells apart the fixtures of one phase, as in "committed".
	Detail []string  `json:"detail,omitempty"`
	At     time.Time `json:"at"`
	// World is whole in memory. In a file it is a merge patch to the line before.
	World json.RawMessage `json:"world"`
}

func (f fixture) stage() string {
	return strings.Join(append([]string{string(f.Phase)}, f.Detail...), "-")
}

func (h heading) name() string {
	return strings.ToLower(strings.ReplaceAll(h.Table+"-"+h.Story, " ", "-"))
}

func (r *recording) end() fixture { return r.fixtures[len(r.fixtures)-1] }

func (r *recording) write(dir string) error {
	var file bytes.Buffer
	packed := gzip.NewWriter(&file)
	lines := json.NewEncoder(packed)
	if err := lines.Encode(r.heading); err != nil {
		return err
	}
	before := json.RawMessage("{}")
	for _, f := range r.fixtures {
		patch, err := jsonpatch.CreateMergePatch(before, f.World)
		if err != nil {
			return err
		}
		before, f.World = f.World, patch
		if err := lines.Encode(f); err != nil {
			return err
		}
	}
	return errors.Join(packed.Close(), os.WriteFile(filepath.Join(dir, r.name()+".jsonl.gz"), file.Bytes(), 0o644))
}

func readRecordings() ([]*recording, error) {
	paths, _ := filepath.Glob(filepath.Join(fixtureDir, "*.jsonl.gz"))
	var all []*recording
	for _, path := range paths {
		r, err := readRecording(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, r)
	}
	return all, nil
}

func readRecording(path string) (*recording, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	r, lines := &recording{}, json.NewDecoder(unpacked)
	if err := lines.Decode(&r.heading); err != nil {
		return nil, err
	}
	for before := json.RawMessage("{}"); lines.More(); before = r.end().World {
		var f fixture
		if err := lines.Decode(&f); err != nil {
			return nil, err
		}
		if f.World, err = jsonpatch.MergePatch(before, f.World); err != nil {
			return nil, err
		}
		r.fixtures = append(r.fixtures, f)
	}
	if len(r.fixtures) == 0 || !r.end().Phase.Finished() {
		return nil, fmt.Errorf("its %d fixtures do not come to an end", len(r.fixtures))
	}
	return r, nil
}

// unrecorded returns the phases, given by table, that no fixture is in.
func unrecorded(phases map[string][]string, recordings []*recording) (missing []string) {
	for table, names := range phases {
		for _, phase := range names {
			if !slices.ContainsFunc(recordings, func(r *recording) bool {
				return r.Table == table && slices.ContainsFunc(r.fixtures, func(f fixture) bool { return string(f.Phase) == phase })
			}) {
				missing = append(missing, table+": "+phase)
			}
		}
	}
	slices.Sort(missing)
	return missing
}
