package scyllaoperatormodel

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const syncInterval = 200 * time.Millisecond

// Operator runs one ring. Each rack has the name of its StatefulSet.
type Operator struct {
	Client    client.Client
	Namespace string
	// Container is the name of the database's container.
	Container string
	// Call sends a member's server a call that is not a GET.
	Call func(member, method, target string) error
	// NewService returns the Service of a new member.
	NewService func(member string) *corev1.Service
	// Upgrading is set from the start of an upgrade until its snapshots are deleted.
	Upgrading atomic.Bool

	// sidecars has the UIDs of the Services whose member has begun a decommission.
	sidecars sync.Map
}

// Adopt creates a ScyllaCluster that describes the StatefulSets as they are, and a ScyllaDBDatacenter that owns them.
func (o *Operator) Adopt(ctx context.Context, sets ...*appsv1.StatefulSet) error {
	var spec clusterSpec
	spec.Repository, spec.Version, _ = strings.Cut(o.container(sets[0]).Image, ":")
	for _, set := range sets {
		spec.Datacenter.Racks = append(spec.Datacenter.Racks, clusterRack{set.Name, *set.Spec.Replicas})
	}
	cluster, datacenter := Object(Cluster, o.Namespace), Object(Datacenter, o.Namespace)
	if err := errors.Join(setSpec(cluster, &spec), setSpec(datacenter, new(spec.datacenter())), o.Client.Create(ctx, cluster)); err != nil {
		return err
	}
	datacenter.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(cluster, Cluster)})
	err := o.Client.Create(ctx, datacenter)
	for _, set := range sets {
		err = errors.Join(err, o.patch(ctx, set, func() {
			metav1.SetMetaDataLabel(&set.ObjectMeta, rackLabel, set.Name)
			set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(datacenter, Datacenter)}
		}))
	}
	return err
}

// Run works until ctx ends. Like any controller, it answers an error by trying again.
func (o *Operator) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = o.sync(ctx) }, syncInterval)
}

func (o *Operator) sync(ctx context.Context) error {
	cluster, datacenter := Object(Cluster, o.Namespace), Object(Datacenter, o.Namespace)
	if err := errors.Join(o.get(ctx, cluster), o.get(ctx, datacenter)); err != nil {
		return err
	}
	var wanted clusterSpec
	fields, _, _ := unstructured.NestedMap(cluster.Object, "spec")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &wanted); err != nil {
		return err
	}
	// Whoever edits the ScyllaDBDatacenter is overwritten.
	spec := wanted.datacenter()
	if err := o.patch(ctx, datacenter, func() { _ = setSpec(datacenter, &spec) }); err != nil {
		return err
	}
	progressing, err := o.syncRacks(ctx, spec)
	if err != nil {
		return err
	}
	return errors.Join(o.report(ctx, datacenter, progressing), o.report(ctx, cluster, progressing))
}

// rack is a StatefulSet, and the size that it should have.
type rack struct {
	*appsv1.StatefulSet
	nodes int32
}

// syncRacks takes one step, and reports whether there is more to do. Scaling comes before any change of the pod template.
func (o *Operator) syncRacks(ctx context.Context, spec datacenterSpec) (progressing bool, err error) {
	var services corev1.ServiceList
	if err := o.Client.List(ctx, &services, client.InNamespace(o.Namespace)); err != nil {
		return false, err
	}
	byName := map[string]*corev1.Service{}
	for i := range services.Items {
		byName[services.Items[i].Name] = &services.Items[i]
	}
	var racks []rack
	for _, wanted := range spec.Racks {
		r := rack{&appsv1.StatefulSet{ObjectMeta: o.meta(wanted.Name)}, wanted.Nodes}
		if err := o.get(ctx, r.StatefulSet); err != nil {
			return false, err
		}
		if err := o.syncServices(ctx, r, byName); err != nil {
			return false, err
		}
		racks = append(racks, r)
	}
	for _, r := range racks {
		if scaling, err := o.scale(ctx, r, byName); scaling || err != nil {
			return true, err
		}
	}
	// A rack that is not rolled out stops everything, even the update that would repair it.
	for _, r := range racks {
		if !r.rolledOut() {
			return true, nil
		}
	}
	return o.update(ctx, racks, spec.ScyllaDB.Image)
}

func (r rack) rolledOut() bool {
	status, replicas := r.Status, *r.Spec.Replicas
	return status.ObservedGeneration >= r.Generation && status.Replicas == replicas && status.AvailableReplicas >= replicas && status.UpdatedReplicas == replicas-r.partition()
}

func (o *Operator) report(ctx context.Context, object *unstructured.Unstructured, progressing bool) error {
	condition := map[string]any{"type": "StatefulSetControllerProgressing", "status": "False"}
	if progressing {
		condition["status"] = "True"
	}
	status := map[string]any{"observedGeneration": object.GetGeneration(), "conditions": []any{condition}}
	if equality.Semantic.DeepEqual(object.Object["status"], status) {
		return nil
	}
	object.Object["status"] = status
	return o.Client.Status().Update(ctx, object)
}

func (o *Operator) post(member, target string) error {
	return o.Call(member, http.MethodPost, "/storage_service/"+target)
}

func (o *Operator) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.Namespace, Name: name}
}

func (o *Operator) get(ctx context.Context, object client.Object) error {
	return o.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
}

// patch applies a change, unless it changes nothing.
func (o *Operator) patch(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object)
	if change(); equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return o.Client.Patch(ctx, object, client.MergeFrom(before))
}

func setSpec[T any](object *unstructured.Unstructured, spec *T) (err error) {
	object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	return err
}
