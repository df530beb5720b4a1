package install_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// helm3 patches objects on the client, where Helm 4 uses server-side apply.
var helm3 = programs.Conda("helm-3", "NODEOPS_HELM3_BIN", "kubernetes-helm=3", "helm")

// withoutNodeops returns a scope of a cluster that has none of nodeops' CRDs or other cluster-scoped objects.
// The manifest is back when the test ends.
func withoutNodeops(t *testing.T) *rig.Scope {
	t.Helper()
	s := installed(t)
	shared := []string{
		rig.Path("config/crd"), rig.Path("config/admission"), rig.Path("config/rbac"),
		rig.Path("config/deployment/priorityclass.yaml"), rig.Path("config/deployment/flowschema.yaml"),
	}
	t.Cleanup(func() { s.Must(s.Apply(context.Background(), shared...)) })
	kubectl(t, "delete", "--ignore-not-found", "--filename="+strings.Join(shared, ","))
	sandbox.Eventually(t, func() error {
		groups, err := s.Clientset.Discovery().ServerGroups()
		s.Must(err)
		for _, group := range groups.Groups {
			if group.Name == v1alpha1.GroupVersion.Group {
				return fmt.Errorf("%s is still served", group.Name)
			}
		}
		return nil
	})
	return s
}

// The controller's pods are simulated, so the real controller runs beside them, as the chart's service account.
func TestOneHelmInstallRebootsALabelledNode(t *testing.T) {
	tier.Slow(t)
	programs.Helm.Require(t, "helm")
	s := withoutNodeops(t)
	namespace, node, other := s.Name+"-nodeops", s.Node("a"), s.Node("b")
	bootIDs := func() [2]string {
		return [2]string{s.GetNode(node).Status.NodeInfo.BootID, s.GetNode(other).Status.NodeInfo.BootID}
	}
	before := bootIDs()
	runsReboot := func(pod *corev1.Pod) bool {
		return pod.Namespace == namespace && strings.Contains(strings.Join(pod.Spec.Containers[0].Args, " "), "systemctl reboot")
	}
	s.Kubelets.Handle(runsReboot, func(ctx context.Context, pod *sandbox.Instance) error {
		if rig.RunOf(pod.Pod).Stage == "prepare" {
			return nil
		}
		pod.SetReady(true)
		return s.Reboot(ctx, pod.Pod.Spec.NodeName)
	})

	// This cluster enforces Pod Security, so the chart must create the namespace.
	helm(t, "install", "nodeops", "charts/nodeops", "--namespace", s.Name, "--values", fileOf(t, documented(t, "## Helm", "yaml")),
		"--set=createNamespace=true,serviceAccount.name=nodes,namespaceOverride="+namespace)
	_, kubeconfig, err := s.User("system:serviceaccount:" + namespace + ":nodes")
	s.Must(err)
	controller := s.RunController(t, nil, "--kubeconfig", kubeconfig, "--namespace", namespace, "--leader-elect")
	kubectl(t, "--namespace", namespace, "rollout", "status", "daemonset/nodeops-reboot-reporter")

	kubectl(t, "label", "node", node, v1alpha1.RebootRequiredLabel+"=true")
	var requests v1alpha1.NodeOperationRequestList
	sandbox.Eventually(t, func() error {
		if err := s.Client.List(t.Context(), &requests); err != nil || len(requests.Items) != 1 {
			return fmt.Errorf("there are %d requests: %w", len(requests.Items), err)
		}
		return s.Is(&requests.Items[0], v1alpha1.PhaseSucceeded, "")()
	})
	if after := bootIDs(); after[0] == before[0] || after[1] != before[1] {
		t.Errorf("the boot IDs went from %v to %v; want only the first to change", before, after)
	}
	s.Must(rig.CheckUnmarked(s.GetNode(node)))

	drain := s.CreateOperation("{type: Drain, node: %s}", s.Node("c"))
	s.Await(drain, v1alpha1.PhaseSucceeded, "")
	// The controller removes a finalizer just after its object ends. One left behind would block the deletion of the CRDs.
	sandbox.Eventually(t, func() error {
		if left := kubectl(t, "get", "nodeops", "--all-namespaces", "--output=jsonpath={.items[*].metadata.finalizers}"); strings.TrimSpace(left) != "" {
			return fmt.Errorf("these finalizers are left: %s", left)
		}
		return nil
	})
	controller.Kill()
	helm(t, "uninstall", "nodeops", "--namespace", s.Name)
	wantRules(t, s, nil)
	s.Must(s.Is(drain, v1alpha1.PhaseSucceeded, "")())
	kubectl(t, "delete", "lease", "--all", "--namespace", namespace)
}

// rulesIn returns the policies and gates, each as its UID and a field of its spec.
func rulesIn(t *testing.T, s *rig.Scope) (uids, specs map[string]string) {
	t.Helper()
	uids, specs = map[string]string{}, map[string]string{}
	var policies v1alpha1.NodeOperationPolicyList
	var gates v1alpha1.NodeOperationGateList
	s.Must(s.Client.List(t.Context(), &policies))
	s.Must(s.Client.List(t.Context(), &gates))
	for _, policy := range policies.Items {
		uids[policy.Name], specs[policy.Name] = string(policy.UID), string(policy.Spec.MinNodeAge)
	}
	for _, gate := range gates.Items {
		uids[gate.Name], specs[gate.Name] = string(gate.UID), fmt.Sprint(gate.Spec.Concurrency)
	}
	return uids, specs
}

// wantRules checks every policy's minNodeAge and every gate's concurrency, and returns their UIDs.
func wantRules(t *testing.T, s *rig.Scope, want map[string]string) map[string]string {
	t.Helper()
	uids, specs := rulesIn(t, s)
	if !maps.Equal(want, specs) {
		t.Fatalf("the policies and gates differ (-want +got):\n%s", cmp.Diff(want, specs))
	}
	return uids
}

// valuesFor returns a values file with the rules. A name that starts with "gate" is a gate's.
func valuesFor(t *testing.T, rules map[string]string) string {
	var policies, gates []string
	for name, value := range rules {
		if strings.HasPrefix(name, "gate") {
			gates = append(gates, fmt.Sprintf("%s: {spec: {concurrency: %s}}", name, value))
			continue
		}
		if value != "" {
			value = "minNodeAge: " + value
		}
		policies = append(policies, fmt.Sprintf(
			"%s: {spec: {nodeSelector: {matchLabels: {pool: none}}, triggers: {maxAge: 720h}, request: {template: {type: Cycle, overrideGates: [holidays]}}, %s}}", name, value))
	}
	return fileOf(t, fmt.Sprintf("{replicas: 0, policies: {%s}, gates: {%s}}", strings.Join(policies, ", "), strings.Join(gates, ", ")))
}

func eachHelm(t *testing.T, test func(t *testing.T, s *rig.Scope, helm func(args ...string), serverSide bool)) {
	tier.Slow(t)
	for _, version := range []programs.Package{programs.Helm, helm3} {
		t.Run(version.Name, func(t *testing.T) {
			program := version.Require(t, "helm")
			s := withoutNodeops(t)
			serverSide := !strings.HasPrefix(run(t, program, "version", "--short"), "v3")
			test(t, s, func(args ...string) { run(t, program, append(args, "--namespace", s.Name)...) }, serverSide)
		})
	}
}

func TestHelmUpgradesChangeAndRemovePoliciesAndGates(t *testing.T) {
	eachHelm(t, func(t *testing.T, s *rig.Scope, helm func(...string), serverSide bool) {
		deploy := func(rules map[string]string) map[string]string {
			t.Helper()
			helm("upgrade", "--install", "nodeops", "charts/nodeops", "--values", valuesFor(t, rules))
			return wantRules(t, s, rules)
		}
		original := map[string]string{"same": "1h", "changed": "1h", "unset": "1h", "removed": "1h", "gate-changed": "1", "gate-removed": "1"}
		first := deploy(original)
		second := deploy(map[string]string{"same": "1h", "changed": "2h", "unset": "", "added": "1h", "gate-changed": "2"})
		if first["same"] != second["same"] || serverSide && first["changed"] != second["changed"] {
			t.Errorf("a policy was re-created on adoption: %v, then %v", first, second)
		}
		third := deploy(map[string]string{"changed": "3h", "added": "2h", "gate-changed": "3"})
		for name, uid := range third {
			if uid != second[name] {
				t.Errorf("%s was re-created by a later upgrade", name)
			}
		}
		helm("rollback", "nodeops", "1")
		wantRules(t, s, original)
		helm("uninstall", "nodeops")
		wantRules(t, s, nil)
	})
}

// The released chart has no gate CRD, and its policy CRD has no overrideGates.
func TestHelmUpgradesTheReleasedChartAndItsCRDs(t *testing.T) {
	eachHelm(t, func(t *testing.T, s *rig.Scope, helm func(...string), _ bool) {
		helm("install", "nodeops", "test/install/testdata/chart-d2605f2.tgz", "--set=replicas=0")
		rules := map[string]string{"monthly": "1h", "gate": "1"}
		helm("upgrade", "nodeops", "charts/nodeops", "--reuse-values", "--values", valuesFor(t, rules))
		wantRules(t, s, rules)
		if name := kubectl(t, "get", "nodeoperationpolicy", "monthly", "--output=jsonpath={.spec.request.template.overrideGates[0]}"); name != "holidays" {
			t.Errorf("overrideGates has %q, so the CRD was not upgraded first", name)
		}
		const security = "--output=jsonpath={.spec.template.spec.containers[0].securityContext.readOnlyRootFilesystem}"
		if readOnly := kubectl(t, "--namespace", s.Name, "get", "deployment", "nodeops", security); readOnly != "true" {
			t.Errorf("readOnlyRootFilesystem is %q", readOnly)
		}
		helm("uninstall", "nodeops")
		wantRules(t, s, nil)
	})
}
