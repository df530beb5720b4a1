package compat_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// This file simulates the user. Every wait in a story lasts until the user ends it, so no recording
// depends on timing. The user decides from the stored object alone, and so can continue from any
// fixture. Released fixtures rely on these answers: add new ones, but never change one.

// The user approves every approval hook, except those with these names.
const (
	ignoredHook       = "ignore"
	pauseHook         = "pause"
	cancelHook        = "cancel"
	deleteHook        = "delete"
	cancelRequestHook = "cancel-request"
	// closeWindowHook is approved only after the user has closed the request's window, so the operation is requeued.
	closeWindowHook = "close-window"
	// aheadHook is approved only once another operation of the request has been prepared ahead.
	aheadHook = "await-ahead"
)

// closedWindow is open for one millisecond in four years.
const closedWindow = `{"schedule": "0 0 29 2 *", "duration": "1ms"}`

// reserveNode, if a scope has one, is cordoned until a surge needs the room.
const reserveNode = "reserve"

// An answer is what the user does to end a wait.
type answer func(context.Context, client.Client) error

// answerTo returns nil unless the object waits for the user.
func answerTo(object *unstructured.Unstructured) answer {
	switch object.GetKind() {
	case "NodeOperation":
		return answerOperation(decode[api.NodeOperation](object))
	case "NodeOperationRequest":
		return answerRequest(decode[api.NodeOperationRequest](object))
	}
	return nil
}

func answerOperation(op *api.NodeOperation) answer {
	switch status := op.Status; {
	case status.Phase.Finished() || op.Spec.Cancel || op.DeletionTimestamp != nil:
		return nil
	case op.Spec.Paused && status.Reason == api.ReasonPaused && status.Phase.Started():
		return patch(op, `{"spec":{"paused":false},"metadata":{"annotations":{%q:"true"}}}`, api.ApprovalAnnotationPrefix+pauseHook)
	case op.Spec.Paused && status.Reason == api.ReasonPaused:
		return patch(op, `{"spec":{"paused":false}}`)
	case status.Reason == api.ReasonLoadBalancerDelay:
		return skipLoadBalancerDelay(op)
	case status.Reason == api.ReasonGateBlackout:
		return endBlackout(op)
	case status.Reason == api.ReasonPreparedAhead:
		return approveOperationsOf(requestOf(op), aheadHook)
	case status.Phase == api.PhaseRequeued:
		return patch(requestOf(op), `{"spec":{"windows":null}}`)
	case len(status.Blockers) == 0:
		return nil
	}
	switch blocker := op.Status.Blockers[0]; {
	case blocker.Reason == api.ReasonAwaitingApproval:
		return answerHook(op, blocker.Name)
	case blocker.Reason == api.ReasonVolumeAttached:
		return remove(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: blocker.By[0]}})
	case blocker.Reason == api.ReasonSurging:
		return patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: blocker.Namespace + "-" + reserveNode}}, `{"spec":{"unschedulable":false}}`)
	case op.Status.Phase == api.PhaseWaitingPods:
		return remove(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: blocker.Namespace, Name: blocker.Name}})
	}
	return nil
}

func answerHook(op *api.NodeOperation, hook string) answer {
	switch approval := api.ApprovalAnnotationPrefix + hook; {
	case hook == ignoredHook || hook == aheadHook || op.Annotations[approval] != "":
		return nil
	case hook == pauseHook:
		// The resourceVersion stops a stale copy from pausing it a second time.
		return patch(op, `{"spec":{"paused":true},"metadata":{"resourceVersion":%q}}`, op.ResourceVersion)
	case hook == cancelHook:
		return patch(op, `{"spec":{"cancel":true}}`)
	case hook == deleteHook:
		return remove(op)
	case hook == cancelRequestHook:
		return patch(requestOf(op), `{"spec":{"cancel":true}}`)
	case hook == closeWindowHook:
		return patch(requestOf(op), `{"spec":{"windows":[%s]}}`, closedWindow)
	default:
		return patch(op, `{"metadata":{"annotations":{%q:"true"}}}`, approval)
	}
}

// requestOf returns the operation's request, with only its name set.
func requestOf(op *api.NodeOperation) *api.NodeOperationRequest {
	return &api.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: op.Labels[api.RequestLabel]}}
}

// answerRequest unpauses a request, approves its stages, retries it after its first halt, and raises maxFailures after its second.
func answerRequest(request *api.NodeOperationRequest) answer {
	switch spec, status := request.Spec, request.Status; {
	case spec.Paused && status.Reason == api.ReasonPaused:
		return patch(request, `{"spec":{"paused":false}}`)
	case request.StageAwaitingApproval() > 0:
		return patch(request, `{"metadata":{"annotations":{%q:"true"}}}`, api.StageApprovalAnnotation(request.StageAwaitingApproval()))
	case len(spec.Windows) > 0 && status.NextWindow != nil:
		// The controller has seen the closed window, so an approval now leads to Requeued.
		return approveOperationsOf(request, closeWindowHook)
	case status.Phase != api.PhaseHalted || status.ObservedRetry < spec.Retry || status.Running > 0 || spec.MaxFailures > 0:
		return nil
	case spec.Retry == 0:
		return patch(request, `{"spec":{"retry":1}}`)
	default:
		return patch(request, `{"spec":{"maxFailures":2}}`)
	}
}

func approveOperationsOf(request *api.NodeOperationRequest, hook string) answer {
	return func(ctx context.Context, c client.Client) error {
		var ops api.NodeOperationList
		if err := c.List(ctx, &ops, client.MatchingLabels{api.RequestLabel: request.Name}); err != nil {
			return err
		}
		for i := range ops.Items {
			if err := patch(&ops.Items[i], `{"metadata":{"annotations":{%q:"true"}}}`, api.ApprovalAnnotationPrefix+hook)(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
}

// endBlackout removes the blackouts from the gates of the operation's scope.
func endBlackout(op *api.NodeOperation) answer {
	return func(ctx context.Context, c client.Client) error {
		var gates api.NodeOperationGateList
		err := c.List(ctx, &gates, client.MatchingLabels{rig.ScopeLabel: op.Labels[rig.ScopeLabel]})
		for i := range gates.Items {
			err = errors.Join(err, patch(&gates.Items[i], `{"spec":{"blackouts":null}}`)(ctx, c))
		}
		return err
	}
}

// skipLoadBalancerDelay ends a loadBalancerDelay at once, by moving status.drain.cordonedAt into the past.
func skipLoadBalancerDelay(op *api.NodeOperation) answer {
	return func(ctx context.Context, c client.Client) error {
		earlier := op.Status.Drain.CordonedAt.Add(-op.Spec.Drain.LoadBalancerDelay.Value() - time.Minute).UTC().Format(time.RFC3339)
		body := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"drain":{"cordonedAt":%q}}}`, op.ResourceVersion, earlier)
		if err := c.Status().Patch(ctx, op, client.RawPatch(types.MergePatchType, body)); err != nil {
			return err
		}
		// A change of status alone does not wake the controller.
		return patch(op, `{"metadata":{"annotations":{"outwaited":%q}}}`, op.ResourceVersion)(ctx, c)
	}
}

func patch(object client.Object, format string, args ...any) answer {
	return func(ctx context.Context, c client.Client) error {
		return c.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
	}
}

func remove(object client.Object) answer {
	return func(ctx context.Context, c client.Client) error { return c.Delete(ctx, object) }
}
