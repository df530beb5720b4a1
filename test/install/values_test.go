package install_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestEachValueReachesItsField(t *testing.T) {
	const (
		pod      = "Deployment/nodeops spec template "
		reporter = "DaemonSet/nodeops-reboot-reporter spec template spec "
		endpoint = "ServiceMonitor/nodeops spec endpoints "
		rule     = "PrometheusRule/nodeops spec groups rules "
	)
	all := chart(t, rig.Namespace, "--values=test/install/testdata/values.yaml")
	for path, want := range map[string]any{
		"Deployment/nodeops spec replicas":                             3.0,
		pod + "metadata labels team":                                   "platform",
		pod + "metadata labels app.kubernetes.io/name":                 "nodeops",
		pod + "metadata annotations note":                              "a: b",
		pod + "spec priorityClassName":                                 "system-cluster-critical",
		pod + "spec imagePullSecrets name":                             "registry",
		pod + "spec nodeSelector pool":                                 "system",
		pod + "spec tolerations key":                                   "system",
		pod + "spec affinity":                                          map[string]any{"nodeAffinity": map[string]any{}},
		pod + "spec volumes name":                                      "token",
		pod + "spec containers volumeMounts mountPath":                 "/token",
		pod + "spec containers image":                                  "example.com/nodeops:v1@sha256:00",
		pod + "spec containers imagePullPolicy":                        "Always",
		pod + "spec containers resources limits memory":                "1Gi",
		"ServiceAccount/nodes metadata annotations role":               "nodes",
		"ServiceMonitor/nodeops metadata labels release":               "scrape",
		"PrometheusRule/nodeops metadata labels release":               "rules",
		pod + "spec serviceAccountName":                                "nodes",
		pod + "metadata labels owner":                                  "sre",
		pod + "spec securityContext runAsUser":                         1000650000.0,
		pod + "spec securityContext runAsNonRoot":                      true,
		pod + "spec containers securityContext readOnlyRootFilesystem": false,
		pod + "spec containers securityContext capabilities drop":      "ALL",
		pod + "spec containers envFrom secretRef name":                 "aws",
		pod + "spec topologySpreadConstraints labelSelector":           all.at("Deployment/nodeops spec selector"),
		"Deployment/nodeops spec selector matchLabels owner":           nil,

		reporter + "containers image":                       "example.com/nodeops:v1@sha256:00",
		reporter + "imagePullSecrets name":                  "registry",
		reporter + "nodeSelector pool":                      "metal",
		reporter + "nodeSelector kubernetes.io/os":          "linux",
		reporter + "volumes hostPath path":                  "/var/lib/patches",
		"PodTemplate/reboot template spec containers image": "example.com/busybox",
		"PodTemplate/apt-upgrade kind":                      nil,

		"NodeOperationPolicy/monthly metadata annotations note": "patches",
		"NodeOperationPolicy/monthly spec suspend":              true,
		"NodeOperationPolicy/disabled kind":                     nil,
		"NodeOperationGate/one-at-a-time spec concurrency":      1.0,
		"NodeOperationGate/eck spec pods budgetYields":          false,
		"NodeOperationGate/eck spec objects kind":               "Elasticsearch",
		"ConfigMap/nodeops-map kind":                            "ConfigMap",
		"ConfigMap/second data namespace":                       rig.Namespace,

		"NetworkPolicy/nodeops spec podSelector":                                     all.at("Deployment/nodeops spec selector"),
		"NetworkPolicy/nodeops spec ingress from namespaceSelector matchLabels name": "monitoring",
		"NetworkPolicy/nodeops spec egress ports port":                               443.0,

		"ServiceMonitor/nodeops metadata namespace":                    "monitoring",
		"ServiceMonitor/nodeops spec namespaceSelector matchNames":     rig.Namespace,
		"Secret/nodeops-metrics-reader metadata namespace":             "monitoring",
		"ClusterRoleBinding/nodeops-metrics-reader subjects namespace": "monitoring",
		endpoint + "interval":                       "15s",
		endpoint + "tlsConfig":                      map[string]any{"serverName": "nodeops"},
		endpoint + "bearerTokenFile":                nil,
		endpoint + "authorization credentials name": "nodeops-metrics-reader",
		// The first alert is disabled.
		rule + "alert":                   "NodeopsWorkloadBlocksOperation",
		rule + "labels":                  map[string]any{"severity": "warning", "team": "platform"},
		rule + "annotations runbook_url": "https://wiki.example.com/runbook/alerts.md#nodeopsworkloadblocksoperation",
		"ConfigMap/nodeops-dashboard metadata labels grafana_dashboard": "1",
		"ConfigMap/nodeops-dashboard data nodeops.json": strings.Replace(read(t, "config/dashboard/nodeops.json"),
			"https://github.com/nodeops-dev/nodeops/blob/main/docs/", "https://wiki.example.com/", 1),

		"PriorityClass/nodeops kind": nil,

		"CustomResourceDefinition/nodeoperations.nodeops.dev kind": nil,
	} {
		if got := all.at(path); !cmp.Equal(got, want) {
			t.Errorf("%s is %v; want %v", path, got, want)
		}
	}
	container := all.at(pod + "spec containers").(map[string]any)
	if env := container["env"].([]any); !cmp.Equal(env[len(env)-1], map[string]any{"name": "AWS_REGION", "value": "eu-west-1"}) {
		t.Errorf("env is %v", env)
	}
	if args := all.at(reporter + "containers").(map[string]any)["args"]; !cmp.Equal(args, []any{"reboot-reporter", "--node=$(NODE_NAME)", "--file=/host/run/reboot"}) {
		t.Errorf("the reporter's args are %v", args)
	}
	for key := range all {
		if all.at(key+" metadata labels owner") != "sre" && !strings.HasPrefix(key, "Namespace/") {
			t.Errorf("%s lacks the common label", key)
		}
		if all.at(key+" subjects name") == "nodeops" {
			t.Errorf("%s binds the default service account", key)
		}
	}
}

func TestThePrometheusValuesBecomeFlagsThatTheControllerHas(t *testing.T) {
	const pod = "Deployment/nodeops spec template spec "
	all := chart(t, rig.Namespace, "--values", fileOf(t, `prometheus: {url: "https://mimir", tenantHeader: X-Tenant, tenantSecret: {name: a, key: id},
  usernameSecret: {name: b, key: user}, passwordSecret: {name: b, key: pass}, caSecret: {name: c, key: ca}}`))
	const dir = "/etc/nodeops/prometheus-credentials"
	want := []any{
		"--namespace=$(POD_NAMESPACE)", "--prometheus-tenant-header=X-Tenant", "--prometheus-url=https://mimir",
		"--prometheus-ca-file=" + dir + "/ca", "--prometheus-password-file=" + dir + "/password",
		"--prometheus-tenant-file=" + dir + "/tenant", "--prometheus-username-file=" + dir + "/username",
	}
	if diff := cmp.Diff(want, all.at(pod + "containers").(map[string]any)["args"]); diff != "" {
		t.Error(diff)
	}
	if mount, file := all.at(pod+"containers volumeMounts mountPath"), all.at(pod+"volumes projected sources secret items path"); mount != dir || file != "ca" {
		t.Errorf("the first file is %v/%v", mount, file)
	}
	controller, err := rig.Build("nodeops")
	if err != nil {
		t.Fatal(err)
	}
	stdout, stderr, _ := try(t, controller, "--help")
	for _, arg := range want {
		if flag, _, _ := strings.Cut(arg.(string), "="); !strings.Contains(stdout+stderr, flag[1:]+" ") {
			t.Errorf("the controller has no flag %s", flag)
		}
	}
}

func TestInsecureMetricsAreScrapedWithNoToken(t *testing.T) {
	all := chart(t, rig.Namespace, "--set=serviceMonitor.enabled=true,args={--metrics-secure=false}")
	if diff := cmp.Diff(map[string]any{"port": "metrics", "scheme": "http"}, all.at("ServiceMonitor/nodeops spec endpoints")); diff != "" {
		t.Error(diff)
	}
}

func TestWrongValuesAreRefusedByName(t *testing.T) {
	const secret = "{name: a, key: b}"
	for values, want := range map[string]string{
		"serviceMonitor: {enable: true}":                                                       "enable",
		"templates: {rebot: true}":                                                             "rebot",
		"readyMadeGates: {ceph: {enabled: true}}":                                              "ceph",
		"policies: {a: {triggers: {}}}":                                                        "spec",
		"createNamespace: true":                                                                "set namespaceOverride",
		"extraObjects: [{kind: ConfigMap}]":                                                    "extraObjects: each entry",
		"prometheusRule: {enabled: true, disabled: [NodeopsTypo]}":                             "no alert named NodeopsTypo",
		"{gates: {eck: {spec: {}}}, readyMadeGates: {eck: {enabled: true}}}":                   "NodeOperationGate/eck is defined twice",
		"serviceMonitor: {enabled: true, createToken: true, tokenSecret: " + secret + "}":      "only one of createToken and tokenSecret",
		"prometheus: {tenantSecret: " + secret + "}":                                           "prometheus needs url",
		"prometheus: {usernameSecret: " + secret + "}":                                         "both usernameSecret and passwordSecret",
		"prometheus: {tokenSecret: &s " + secret + ", usernameSecret: *s, passwordSecret: *s}": "only one of tokenSecret and basic auth",
	} {
		_, stderr, err := try(t, programs.Helm.Require(t, "helm"), "template", "charts/nodeops", "--kube-version=1.32.0", "--values", fileOf(t, values))
		if err == nil || !strings.Contains(stderr, want) {
			t.Errorf("%s: got %v: %s; want %q", values, err, stderr, want)
		}
	}
}
