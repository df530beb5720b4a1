package marks

import (
	"encoding/json"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// PendingChecks lists the checks that a target has not passed since an Upgrade changed it.
// It outlives the hold, which a Join releases without running those checks.
type PendingChecks struct {
	// Hooks are the names of BeforeService and AfterService hooks.
	Hooks []string `json:"hooks,omitempty"`
	// Workloads are those that awaitWorkloads was to wait for.
	Workloads []v1alpha1.Workload `json:"workloads,omitempty"`
	// Members are the database members that were on the node, and have not been seen to serve again.
	Members []v1alpha1.MovedMember `json:"members,omitempty"`
}

// PendingChecksOf reads the annotation with the given key. One that cannot be parsed is found, and lists nothing.
func PendingChecksOf(object metav1.Object, key string) (pending PendingChecks, found bool) {
	encoded, found := object.GetAnnotations()[key]
	if json.Unmarshal([]byte(encoded), &pending) != nil {
		return PendingChecks{}, found
	}
	// The workloads and the members are copied to a status, whose schema would refuse a malformed one.
	workloads := slices.DeleteFunc(pending.Workloads, func(w v1alpha1.Workload) bool {
		return (w.Kind != "ReplicaSet" && w.Kind != "StatefulSet") || w.Namespace == "" || len(w.Namespace) > 63 || w.Name == "" || len(w.Name) > v1alpha1.MaxNameLength
	})
	pending.Workloads = workloads[:min(len(workloads), v1alpha1.MaxDrainNotes)]
	members := slices.DeleteFunc(pending.Members, func(m v1alpha1.MovedMember) bool {
		problems := slices.Concat(validation.IsDNS1123Label(string(m.Namespace)), validation.IsDNS1123Label(m.Name), validation.IsDNS1123Subdomain(string(m.Database)))
		return len(problems) > 0 || !endsInOrdinal.MatchString(m.Name)
	})
	pending.Members = members[:min(len(members), maxMembers)]
	return pending, found
}

// maxMembers is half of what status.moved can hold, which leaves room for the members that are on the node now.
const maxMembers = 128

var endsInOrdinal = regexp.MustCompile(`[^-]-(0|[1-9][0-9]{0,8})$`)

// Store writes the annotation with the given key, or removes it if no check is left.
func (p PendingChecks) Store(object *metav1.ObjectMeta, key string) {
	if len(p.Hooks)+len(p.Workloads)+len(p.Members) == 0 {
		delete(object.Annotations, key)
		return
	}
	p.Hooks = slices.Compact(slices.Sorted(slices.Values(p.Hooks)))
	encoded, _ := json.Marshal(p) // strings always encode
	metav1.SetMetaDataAnnotation(object, key, string(encoded))
}
