package scyllaoperatormodel

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// The operator's own snapshots.
const (
	systemSnapshot = "snapshots?tag=so_system"
	dataSnapshot   = "snapshots?tag=so_data"
)

func (o *Operator) container(set *appsv1.StatefulSet) *corev1.Container {
	containers := set.Spec.Template.Spec.Containers
	return &containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == o.Container })]
}

func (r rack) partition() int32 {
	if update := r.Spec.UpdateStrategy.RollingUpdate; update != nil && update.Partition != nil {
		return *update.Partition
	}
	return 0
}

func (r rack) setPartition(partition int32) {
	r.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
}

// update takes one step towards the image, in racks that are all rolled out. A new patch version
// is an ordinary rolling update, rack by rack. Any other version runs the upgrade's hooks.
func (o *Operator) update(ctx context.Context, racks []rack, image string) (progressing bool, err error) {
	if o.Upgrading.Load() {
		return true, o.upgradeNextMember(ctx, racks)
	}
	for _, r := range racks {
		current := o.container(r.StatefulSet)
		if current.Image == image {
			continue
		}
		from, errFrom := versionOf(current.Image)
		to, errTo := versionOf(image)
		if err := errors.Join(errFrom, errTo); err != nil {
			return true, err
		}
		if from.Major() != to.Major() || from.Minor() != to.Minor() {
			return true, o.beginUpgrade(ctx, racks, image)
		}
		return true, o.patch(ctx, r.StatefulSet, func() { current.Image = image })
	}
	return false, nil
}

func versionOf(image string) (*version.Version, error) {
	image, _, _ = strings.Cut(image, "@")
	return version.ParseSemantic(image[strings.LastIndexByte(image, ':')+1:])
}

// beginUpgrade takes the system snapshots, and gives all racks the image under a partition that restarts no pod.
func (o *Operator) beginUpgrade(ctx context.Context, racks []rack, image string) error {
	if err := eachMember(racks, func(member string) error { return o.snapshot(member, systemSnapshot) }); err != nil {
		return err
	}
	for _, r := range slices.Backward(racks) {
		err := o.patch(ctx, r.StatefulSet, func() {
			o.container(r.StatefulSet).Image = image
			r.setPartition(*r.Spec.Replicas)
		})
		if err != nil {
			return err
		}
	}
	o.Upgrading.Store(true)
	return nil
}

// upgradeNextMember deletes the data snapshot of the member that was upgraded last, and restarts the next, highest ordinal first.
func (o *Operator) upgradeNextMember(ctx context.Context, racks []rack) error {
	for _, r := range racks {
		partition := r.partition()
		if partition < *r.Spec.Replicas {
			if err := o.deleteSnapshot(r.member(partition), dataSnapshot); err != nil {
				return err
			}
		}
		if partition == 0 {
			continue
		}
		member := r.member(partition - 1)
		if err := o.setLabel(ctx, member, maintenanceLabel, new("")); err != nil {
			return err
		}
		if err := errors.Join(o.post(member, "drain"), o.snapshot(member, dataSnapshot), o.setLabel(ctx, member, maintenanceLabel, nil)); err != nil {
			return err
		}
		// The real operator also deletes the pod, because its StatefulSets would wait for a drained pod to be Ready.
		return o.patch(ctx, r.StatefulSet, func() { r.setPartition(partition - 1) })
	}
	err := eachMember(racks, func(member string) error { return o.deleteSnapshot(member, systemSnapshot) })
	o.Upgrading.Store(err != nil)
	return err
}

func (o *Operator) snapshot(member, target string) error {
	if err := o.post(member, target); err != nil && !strings.Contains(err.Error(), "already exists") {
		return err
	}
	return nil
}

func (o *Operator) deleteSnapshot(member, target string) error {
	return o.Call(member, http.MethodDelete, "/storage_service/"+target)
}

func eachMember(racks []rack, do func(member string) error) (err error) {
	for _, r := range racks {
		for ordinal := range *r.Spec.Replicas {
			err = errors.Join(err, do(r.member(ordinal)))
		}
	}
	return err
}
