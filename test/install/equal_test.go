package install_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// objects holds Kubernetes objects by KIND/NAME.
type objects map[string]map[string]any

func parse(t *testing.T, streams ...string) objects {
	t.Helper()
	parsed := objects{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.Join(streams, "\n---\n")))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return parsed
		} else if err != nil {
			t.Fatal(err)
		}
		key := object.GetKind() + "/" + object.GetName()
		if parsed[key] != nil {
			t.Fatalf("%s is there twice", key)
		}
		if object.Object != nil {
			parsed[key] = object.Object
		}
	}
}

func equal(t *testing.T, want, got objects) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("they differ; has make generate been run? (-want +got):\n%s", diff)
	}
}

func withNamespace(t *testing.T, name, text string) string {
	t.Helper()
	return strings.ReplaceAll(read(t, "config/deployment/namespace.yaml"), rig.Namespace, name) + "---\n" + text
}

// chart renders the chart, with the namespace that its user makes, and without Helm's own annotation.
func chart(t *testing.T, namespace string, args ...string) objects {
	t.Helper()
	rendered := parse(t, withNamespace(t, namespace, helm(t, append([]string{"template", "nodeops", "charts/nodeops", "--kube-version=1.32.0", "--namespace", namespace}, args...)...)))
	for _, object := range rendered {
		unstructured.RemoveNestedField(object, "metadata", "annotations", "helm.sh/resource-policy")
	}
	return rendered
}

// overlay builds a kustomization, in which nodeops/ is the checkout.
func overlay(t *testing.T, kustomization string) objects {
	t.Helper()
	dir := t.TempDir()
	if err := errors.Join(os.Symlink(rig.Path(), filepath.Join(dir, "nodeops")), os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(kustomization), 0o600)); err != nil {
		t.Fatal(err)
	}
	return parse(t, run(t, programs.Kustomize.Require(t, "kustomize"), "build", dir))
}

func TestTheManifestContainsEverySourceFile(t *testing.T) {
	var sources []string
	for _, dir := range []string{"crd", "admission", "rbac", "deployment"} {
		files, err := os.ReadDir(rig.Path("config", dir))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			sources = append(sources, read(t, filepath.Join("config", dir, file.Name())))
		}
	}
	equal(t, parse(t, sources...), parse(t, read(t, manifest)))
}

func TestTheBaseEqualsTheManifest(t *testing.T) {
	equal(t, parse(t, read(t, manifest)), parse(t, kubectl(t, "kustomize", "config")))
}

func TestTheChartEqualsTheManifest(t *testing.T) {
	helm(t, "lint", "--strict", "charts/nodeops")
	equal(t, parse(t, read(t, manifest)), chart(t, rig.Namespace))
}

func TestTheDocumentedOverlayEqualsTheChart(t *testing.T) {
	got := chart(t, rig.Namespace, "--set=image.repository=registry.example.com/nodeops,image.tag=v0.2.0,args={--max-unavailable=3}",
		"--set=serviceMonitor.enabled=true,prometheusRule.enabled=true")
	equal(t, overlay(t, documented(t, "## Kustomize", "yaml")), got)
	if got["ServiceMonitor/nodeops"] == nil || got["PrometheusRule/nodeops"] == nil {
		t.Error("the options are missing")
	}
}

func TestAnotherNamespaceReachesEveryObject(t *testing.T) {
	want := parse(t, strings.ReplaceAll(read(t, manifest), rig.Namespace, "ops"))
	equal(t, want, chart(t, "ops"))
	got := overlay(t, "{namespace: ops, resources: [nodeops/config]}")
	for key, object := range got {
		// kustomize does not know that these kinds are cluster-scoped. The API server drops the namespace.
		if strings.HasPrefix(key, "ValidatingAdmissionPolicy") || strings.HasPrefix(key, "FlowSchema") {
			unstructured.RemoveNestedField(object, "metadata", "namespace")
		}
	}
	equal(t, want, got)
}

func TestTheServiceMonitorFindsTheMetricsPort(t *testing.T) {
	all := chart(t, rig.Namespace, "--set=serviceMonitor.enabled=true")
	for _, link := range [][2]string{
		{"ServiceMonitor/nodeops spec selector matchLabels", "Service/nodeops-metrics metadata labels"},
		{"ServiceMonitor/nodeops spec endpoints port", "Service/nodeops-metrics spec ports name"},
		{"Service/nodeops-metrics spec selector", "Deployment/nodeops spec template metadata labels"},
		{"Service/nodeops-metrics spec ports targetPort", "Deployment/nodeops spec template spec containers ports name"},
	} {
		if from, to := all.at(link[0]), all.at(link[1]); from == nil || !cmp.Equal(from, to) {
			t.Errorf("%s is %v, but %s is %v", link[0], from, link[1], to)
		}
	}
}

// at follows an object's key and then its fields, and takes the first item of each list on the way.
func (o objects) at(path string) any {
	fields := strings.Fields(path)
	var value any = o[fields[0]]
	for _, field := range fields[1:] {
		parent, _ := value.(map[string]any)
		value = parent[field]
		if list, _ := value.([]any); len(list) > 0 {
			value = list[0]
		}
	}
	return value
}

func TestTheOptionalPartsOfTheChartEqualTheirManifests(t *testing.T) {
	switches := []string{"rebootReporter.enabled=true", "rebootReporter.needsRestarting.enabled=true", "serviceMonitor.enabled=true", "serviceMonitor.createToken=true"}
	sources := []string{read(t, "config/reboot-reporter/needs-restarting.yaml")}
	for dir, format := range map[string]string{"config/templates": "templates.%s=true", "config/gates": "readyMadeGates.%s.enabled=true"} {
		files, err := os.ReadDir(rig.Path(dir))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			sources = append(sources, read(t, filepath.Join(dir, file.Name())))
			switches = append(switches, fmt.Sprintf(format, strings.TrimSuffix(file.Name(), ".yaml")))
		}
	}
	want := overlay(t, "resources: [nodeops/config, nodeops/config/reboot-reporter, nodeops/config/monitoring-token]")
	maps.Copy(want, parse(t, sources...))
	equal(t, want, chart(t, rig.Namespace, "--set="+strings.Join(switches, ",")))
}
