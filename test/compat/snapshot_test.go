package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/devtools/crdschema"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel/aws"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel/webhook"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllaoperatormodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// snapshot is everything that one scope has stored: in the API server, at the provider and in its database.
type snapshot struct {
	// Objects are by kind and name.
	Objects  map[string]*unstructured.Unstructured `json:"objects,omitempty"`
	Machines map[string]webhook.Saved              `json:"machines,omitempty"`
	AWS      *aws.Saved                            `json:"aws,omitempty"`
	Database *sandboxdb.Saved                      `json:"database,omitempty"`
}

// storedKinds lists the kinds in a snapshot, in the order to restore them. Pods are last, because they start at once.
var storedKinds = sync.OnceValues(func() ([]schema.GroupVersionKind, error) {
	crds, err := crdschema.Read(rig.Path("config", "crd"))
	var kinds []schema.GroupVersionKind
	add := func(version schema.GroupVersion, names ...string) {
		for _, name := range names {
			kinds = append(kinds, version.WithKind(name))
		}
	}
	add(corev1.SchemeGroupVersion, "Namespace", "Node", "ConfigMap", "Secret", "Service", "PodTemplate", "PersistentVolumeClaim")
	add(rbacv1.SchemeGroupVersion, "RoleBinding")
	add(storagev1.SchemeGroupVersion, "VolumeAttachment")
	add(policyv1.SchemeGroupVersion, "PodDisruptionBudget")
	add(appsv1.SchemeGroupVersion, "Deployment", "ReplicaSet", "StatefulSet", "ControllerRevision")
	add(batchv1.SchemeGroupVersion, "Job")
	for _, crd := range crds {
		add(api.GroupVersion, crd.Spec.Names.Kind)
	}
	kinds = append(kinds, scyllaoperatormodel.Cluster, scyllaoperatormodel.Datacenter)
	add(clusterAPIVersion, clusterAPIKinds...)
	add(corev1.SchemeGroupVersion, "Pod")
	return kinds, err
})

// inControllerNamespace are the kinds of which a scope also has objects in the controller's namespace.
var inControllerNamespace = []string{"ConfigMap", "PodTemplate", "Job", "Pod"}

// A lister fills a list with objects that may be shared, and must not be changed.
type lister func(context.Context, *unstructured.UnstructuredList) error

// atOneRevision makes every list at the revision of the first, because
// Kubernetes' own controllers keep writing between the lists.
func atOneRevision(live client.Client, scope string) lister {
	var pinned metav1.ListOptions
	return func(ctx context.Context, list *unstructured.UnstructuredList) error {
		kind := list.GroupVersionKind()
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
		namespaced, err := apiutil.IsGVKNamespaced(kind, live.RESTMapper())
		if err != nil {
			return err
		}
		namespaces := []string{""}
		switch {
		case slices.Contains(inControllerNamespace, kind.Kind):
			namespaces = []string{scope, rig.Namespace}
		case kind.Group == clusterAPIVersion.Group:
			namespaces = []string{managementNamespace}
		case namespaced:
			namespaces = []string{scope}
		}
		for _, namespace := range namespaces {
			part := list.NewEmptyInstance().(*unstructured.UnstructuredList)
			if err := live.List(ctx, part, &client.ListOptions{Namespace: namespace, Raw: pinned.DeepCopy()}); err != nil {
				return err
			}
			pinned = metav1.ListOptions{ResourceVersion: part.GetResourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchExact}
			list.Items = append(list.Items, part.Items...)
		}
		return nil
	}
}

// capture takes a snapshot of the scope. It reads the models before the API server, because
// a pod that a model does not know yet is harmless: it starts when it is restored.
func (s *environment) capture(ctx context.Context, scope string, db sandboxdb.Model, list lister) (snapshot, error) {
	w := snapshot{Objects: map[string]*unstructured.Unstructured{}}
	s.provider.save(scope, &w)
	if db != nil {
		w.Database = db.Save()
	}
	kinds, err := storedKinds()
	if err != nil {
		return w, err
	}
	for _, kind := range kinds {
		if kind.Group == clusterAPIVersion.Group && s.providerName != onClusterAPI {
			continue
		}
		all := &unstructured.UnstructuredList{}
		all.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := list(ctx, all); err != nil {
			return w, fmt.Errorf("list %s: %w", kind.Kind, err)
		}
		for i := range all.Items {
			if object := partInScope(scope, &all.Items[i]); object != nil {
				w.Objects[kind.Kind+"/"+object.GetName()] = trimForStorage(object)
			}
		}
	}
	return w, nil
}

// partInScope returns a copy of the object if it belongs to the scope, only the scope's entries if it is shared, and otherwise nil.
func partInScope(scope string, object *unstructured.Unstructured) *unstructured.Unstructured {
	if object.GetNamespace() == scope || strings.Contains(object.GetName(), scope) {
		return object.DeepCopy()
	}
	if !shared(object) {
		return nil
	}
	part := object.DeepCopy()
	data, _ := part.Object["data"].(map[string]any)
	maps.DeleteFunc(data, func(key string, value any) bool { return !strings.Contains(fmt.Sprint(key, value), scope) })
	if len(data) == 0 {
		return nil
	}
	return part
}

// shared reports whether the controller keeps entries for many operations in the object, as it does their locks.
func shared(object *unstructured.Unstructured) bool {
	return object.GetKind() == "ConfigMap" && object.GetNamespace() == rig.Namespace
}

// trimForStorage drops what etcd does not store, what the kubelets will write again, and what nobody reads.
func trimForStorage(object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetResourceVersion("")
	kind := object.GetKind()
	// On nodes and pods, the field managers show which marks are ours.
	object.SetManagedFields(slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return (kind != "Node" && kind != "Pod") || (entry.Subresource != "" && kind == "Pod")
	}))
	if len(object.GetManagedFields()) == 0 {
		object.SetManagedFields(nil)
	}
	if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); kind == "Pod" && phase != "Succeeded" && phase != "Failed" {
		object.Object["status"] = map[string]any{"phase": "Pending"}
	}
	return object
}

// objectsOf returns the objects of a kind, sorted by name. Like any client, it ignores fields that it does not know.
func objectsOf[T any](w snapshot, kind string) []*T {
	var typed []*T
	for _, key := range slices.Sorted(maps.Keys(w.Objects)) {
		if strings.HasPrefix(key, kind+"/") {
			typed = append(typed, decode[T](w.Objects[key]))
		}
	}
	return typed
}

func decode[T any](object *unstructured.Unstructured) *T {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		panic(fmt.Sprintf("this build cannot decode the stored %s %s: %v", object.GetKind(), object.GetName(), err))
	}
	return typed
}

func parseSnapshot(encoded []byte) (w snapshot, err error) {
	err = json.Unmarshal(encoded, &w)
	return w, err
}
