package compat_test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeops-dev/nodeops/internal/crdschema"
	"github.com/nodeops-dev/nodeops/internal/plugin"
	"github.com/nodeops-dev/nodeops/internal/surface"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const (
	baselinePath = "testdata/baseline.json"
	harmlessPath = "testdata/harmless.yaml"
	harmlessHead = "# Findings against baseline.json that break nobody, each as FINDING: why. A release empties this file.\n"
)

func TestNothingInTheBaselineHasNarrowed(t *testing.T) {
	t.Setenv("NODEOPS_NAMESPACE", "") // It would become a flag's default.
	now := currentSurface(t)
	if *update {
		encoded, err := now.Encode()
		must(t, err)
		must(t, errors.Join(os.WriteFile(baselinePath, encoded, 0o644), os.WriteFile(harmlessPath, []byte(harmlessHead), 0o644)))
	}
	var harmless map[string]string
	content, err := os.ReadFile(harmlessPath)
	must(t, errors.Join(err, yaml.UnmarshalStrict(content, &harmless)))

	findings := surface.Narrowings(readBaseline(t), now)
	for _, finding := range findings {
		if harmless[finding] == "" {
			t.Error(finding)
		}
	}
	for finding := range harmless {
		if !slices.Contains(findings, finding) {
			t.Errorf("%s excuses what is no longer found: %s", harmlessPath, finding)
		}
	}
	if t.Failed() {
		t.Log("docs/compatibility.md says what to do")
	}
}

func currentSurface(t *testing.T) surface.Surface {
	controller, err := rig.Build("nodeops")
	must(t, err)
	flags, flagsErr := surface.ControllerFlags(t.Context(), controller)
	crds, crdsErr := crdschema.Read(rig.Path("config", "crd"))
	metrics, metricsErr := surface.Metrics()
	phases, phasesErr := surface.Phases()
	must(t, errors.Join(flagsErr, crdsErr, metricsErr, phasesErr))

	s := surface.Surface{}
	for _, crd := range crds {
		s.AddCRD(crd)
	}
	s.AddFlags(flags)
	s.AddCommand(plugin.Commands())
	s.AddMetrics(metrics)
	s.AddPhases(phases)
	must(t, s.AddPackages(os.DirFS(rig.Path())))
	return s
}

func readBaseline(t *testing.T) (baseline surface.Surface) {
	content, err := os.ReadFile(baselinePath)
	must(t, err)
	must(t, json.Unmarshal(content, &baseline))
	return baseline
}
