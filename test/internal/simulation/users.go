package simulation

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/test/internal/simulation/apimodel"
)

func (r *run) recordUserAction(verb string, object client.Object) {
	r.UserActions[verb]++
	r.tracef("USER %s %s", verb, object.GetName())
}

func change[T client.Object](r *run, verb string, object T, edit func(T)) {
	r.recordUserAction(verb, object)
	apimodel.Edit(r.server, "kubectl", object, edit)
}

// resumeLater has the user resume an operation or a request after a while.
func (r *run) resumeLater(object client.Object) {
	r.after(r.seconds(0, 30), func() {
		switch object := object.(type) {
		case *v1alpha1.NodeOperation:
			change(r, "resume", object, func(op *v1alpha1.NodeOperation) { op.Spec.Paused = false })
		case *v1alpha1.NodeOperationRequest:
			change(r, "resume", object, func(request *v1alpha1.NodeOperationRequest) { request.Spec.Paused = false })
		}
	})
}

func (r *run) remove(object client.Object) {
	r.recordUserAction("delete", object)
	r.world.Remove(object)
}

// randomUserAction does one thing that a user might, to a random object.
func (r *run) randomUserAction() {
	switch roll := r.rng.IntN(20); {
	case len(r.rates) == 0:
	case r.policy() != nil && r.chance(0.15):
		r.userActsOnPolicy(r.policy())
	case roll < 7:
		r.userActsOnOperation(pick(r, pick(r, r.active()...), pick(r, r.operations()...)))
	case roll < 12:
		r.userActsOnRequest(pick(r, r.requests()...))
	case roll < 16:
		r.userActsOnNode(r.pickNode())
	case roll == 16:
		r.setFrozen(true)
		r.after(r.seconds(1, 20), func() { r.setFrozen(false) })
	case roll == 17:
		if job := pick(r, slices.Collect(apimodel.All[*batchv1.Job](r.server))...); job != nil {
			r.remove(job)
		}
	case roll == 18:
		r.userActsOnDeployment(pick(r, slices.Collect(apimodel.All[*appsv1.Deployment](r.server))...))
	default:
		r.submitRandomWork()
	}
}

// userActsOnTask has a user change what a reconcile is working on.
func (r *run) userActsOnTask(t *task) {
	switch op := r.operation(t.Name); {
	case len(r.rates) == 0:
	case op == nil && r.request(t.Name) == nil:
		r.randomUserAction()
	case op == nil:
		r.userActsOnRequest(r.request(t.Name))
	case r.chance(0.3):
		r.userActsOnNode(r.node(string(op.Spec.Node)))
	default:
		r.userActsOnOperation(op)
	}
}

func (r *run) userActsOnOperation(op *v1alpha1.NodeOperation) {
	switch roll := r.rng.IntN(10); {
	case op == nil:
	case roll < 3:
		change(r, "pause", op, func(op *v1alpha1.NodeOperation) { op.Spec.Paused = true })
		r.resumeLater(op)
	case roll < 6:
		r.cancel(op.Name)
	case roll < 8 || op.Request() != nil:
		r.remove(op)
	default:
		again := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{Name: op.Name}, Spec: *op.Spec.DeepCopy()}
		again.Spec.Paused, again.Spec.Cancel, again.Spec.Queued = false, false, false
		r.remove(op)
		r.after(r.seconds(0, 5), func() { r.submit(again) })
	}
}

// userReactsToFailure does what people do about a failure: delete the operation, retry its request, or return its node.
func (r *run) userReactsToFailure(op *v1alpha1.NodeOperation) {
	request := r.requestOf(op)
	switch roll := r.rng.IntN(10); {
	case len(r.rates) == 0:
	case roll < 3 && request != nil:
		r.UserActions["delete a failed child"]++
		r.remove(op)
	case roll < 5 && request != nil:
		change(r, "retry", request, func(q *v1alpha1.NodeOperationRequest) { q.Spec.Retry++ })
	case roll < 7 && op.Status.Committed && op.Spec.Type == v1alpha1.Upgrade && op.Spec.Node != "":
		r.submissionCount++
		r.submit(&v1alpha1.NodeOperation{Spec: v1alpha1.NodeOperationSpec{OperationTemplate: v1alpha1.OperationTemplate{Type: v1alpha1.Join}, Node: op.Spec.Node}})
		r.after(r.seconds(2, 10), func() { r.userReactsToFailure(op) })
	}
}

func (r *run) userActsOnRequest(request *v1alpha1.NodeOperationRequest) {
	type object = *v1alpha1.NodeOperationRequest
	switch roll := r.rng.IntN(10); {
	case request == nil:
	case roll < 3:
		change(r, "pause", request, func(q object) { q.Spec.Paused = true })
		r.resumeLater(request)
	case roll < 6:
		change(r, "retry", request, func(q object) { q.Spec.Retry++ })
	case roll == 6:
		change(r, "set the concurrency of", request, func(q object) { q.Spec.Concurrency = r.randomLimit() })
	case roll < 9:
		r.cancel(request.Name)
	default:
		r.remove(request)
	}
}

// cancel cancels the operation or the request of that name, if there is one.
func (r *run) cancel(name string) {
	if op := r.operation(name); op != nil {
		change(r, "cancel", op, func(op *v1alpha1.NodeOperation) { op.Spec.Cancel = true })
	} else if request := r.request(name); request != nil {
		change(r, "cancel", request, func(q *v1alpha1.NodeOperationRequest) { q.Spec.Cancel = true })
	}
}

func (r *run) userActsOnNode(node *corev1.Node) {
	switch {
	case node == nil:
	case node.Spec.Unschedulable:
		change(r, "uncordon", node, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		if r.chance(0.3) {
			change(r, "cordon", node, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		}
	default:
		r.markNode(node)
	}
}

// markNode has a user cordon or label a node, in the same way as nodeops does.
func (r *run) markNode(node *corev1.Node) {
	if r.chance(0.7) {
		change(r, "cordon", node, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	} else if !marks.ExcludeFromBalancers.On(node) {
		change(r, "label", node, func(node *corev1.Node) { node.Labels[corev1.LabelNodeExcludeBalancers] = "" })
	}
}

func (r *run) userActsOnDeployment(deployment *appsv1.Deployment) {
	switch {
	case deployment == nil:
	case r.chance(0.2):
		r.remove(deployment)
	default:
		change(r, "roll out", deployment, func(d *appsv1.Deployment) { d.Spec.MinReadySeconds++ })
	}
}

func (r *run) setFrozen(frozen bool) {
	verb, annotations := "thaw", map[string]string(nil)
	if frozen {
		verb, annotations = "freeze", map[string]string{v1alpha1.FrozenAnnotation: "true"}
	}
	change(r, verb, apimodel.Find[*corev1.Namespace](r.server, "", namespace), func(n *corev1.Namespace) { n.Annotations = annotations })
}

// approve approves the operation's hook.
func (r *run) approve(op *v1alpha1.NodeOperation) {
	change(r, "approve", op, func(op *v1alpha1.NodeOperation) {
		metav1.SetMetaDataAnnotation(&op.ObjectMeta, v1alpha1.ApprovalAnnotationPrefix+hookName, "true")
	})
}
