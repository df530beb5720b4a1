package marks

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// FieldManager is the name under which nodeops writes.
const FieldManager = "nodeops"

// editAttempts bounds the races with a kubelet's status updates that one edit runs.
const editAttempts = 5

// ErrGone means that the node has been deleted, or that its name now belongs to another.
var ErrGone = errors.New("the node is gone")

// Get reads the node with the given identity.
func Get(ctx context.Context, reader client.Reader, id v1alpha1.NodeIdentity) (*corev1.Node, error) {
	node := &corev1.Node{}
	err := reader.Get(ctx, client.ObjectKey{Name: string(id.Name)}, node)
	if apierrors.IsNotFound(err) || (err == nil && node.UID != id.UID) {
		return nil, ErrGone
	}
	if err != nil {
		return nil, fmt.Errorf("get node %s: %w", id.Name, err)
	}
	return node, nil
}

// Edit changes a node in one patch, or in none if nothing changes. The client
// must be uncached: "nothing to undo" cannot be concluded from a stale copy.
func Edit(ctx context.Context, live client.Client, id v1alpha1.NodeIdentity, change func(*corev1.Node)) error {
	for attempt := 1; ; attempt++ {
		before, err := Get(ctx, live, id)
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		if cordonedByAnother(after) {
			disown(after, Cordon)
		}
		change(after)
		if equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		// The resource version pins the UID too: a namesake cannot have it.
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		err = live.Patch(ctx, after, patch, client.FieldOwner(FieldManager))
		if err == nil {
			return nil
		}
		if raced := apierrors.IsConflict(err) || apierrors.IsNotFound(err); !raced || attempt == editAttempts {
			return fmt.Errorf("patch node %s: %w", id.Name, err)
		}
	}
}

// cordonedByAnother catches a cordon of ours that someone has lifted and later
// set again for a reason of their own.
func cordonedByAnother(node *corev1.Node) bool {
	for _, entry := range node.ManagedFields {
		if entry.Manager != FieldManager && entry.FieldsV1 != nil &&
			strings.Contains(entry.FieldsV1.GetRawString(), `"f:unschedulable"`) {
			return true
		}
	}
	return false
}
