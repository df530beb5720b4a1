package phases

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	hookdriver "github.com/nodeops-dev/nodeops/drivers/hook"
	"github.com/nodeops-dev/nodeops/drivers/job"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func hasHooks(at v1alpha1.HookPoint) func(context.Context, *Operation) bool {
	return func(_ context.Context, op *Operation) bool { return len(op.hooksDue(at)) > 0 }
}

// hooksDue returns the hooks at a point that have yet to pass.
func (op *Operation) hooksDue(at v1alpha1.HookPoint) []v1alpha1.Hook {
	return slices.DeleteFunc(slices.Clone(op.Spec.Hooks), func(hook v1alpha1.Hook) bool {
		return hook.At != at || op.hookRecord(hook).Passed
	})
}

func (op *Operation) hookRecord(hook v1alpha1.Hook) v1alpha1.HookRecord {
	for _, record := range op.Hooks {
		if record.Name == hook.Name {
			return record
		}
	}
	return v1alpha1.HookRecord{Name: hook.Name}
}

func (op *Operation) noteHook(record v1alpha1.HookRecord) {
	op.Hooks = append(slices.DeleteFunc(op.Hooks, func(r v1alpha1.HookRecord) bool { return r.Name == record.Name }), record)
}

// hookNode is the node that a hook is about. It may be nil.
func (op *Operation) hookNode(hook v1alpha1.Hook) *v1alpha1.NodeIdentity {
	if hook.At == v1alpha1.BeforeService || hook.At == v1alpha1.AfterService || op.Target == nil {
		return op.entrant()
	}
	return op.Target
}

func (op *Operation) hookNodeName(hook v1alpha1.Hook) string {
	if node := op.hookNode(hook); node != nil {
		return string(node.Name)
	}
	return string(op.Spec.Node)
}

func (op *Operation) hookOrder(hook v1alpha1.Hook) job.Order {
	order := op.jobOrder(hook.Job.Template, op.hookNodeName(hook))
	order.Hook = hook.Name
	return order
}

// checkHooks finds a hook that could never pass before anything has been touched.
func (h *handlers) checkHooks(ctx context.Context, op *Operation) error {
	for _, hook := range op.Spec.Hooks {
		var err error
		switch {
		case hook.HTTP != nil:
			_, err = regexp.Compile(hook.HTTP.BodyPattern)
		case hook.Job != nil:
			if err := h.checkTemplate(ctx, hook.Job.Template); err != nil {
				return err
			}
		case hook.Prometheus != nil:
			// A Prometheus that is down is the hook's to wait for, when its time comes.
			if _, err = h.query(ctx, op, hook); !errors.Is(err, hookdriver.ErrBadQuery) && !errors.Is(err, hookdriver.ErrNoPrometheus) {
				err = nil
			}
		}
		if err != nil {
			return refuse(v1alpha1.ReasonInvalidSpec, "hook %s: %v", hook.Name, err)
		}
	}
	return nil
}

func (h *handlers) hooks(at v1alpha1.HookPoint) handler {
	return func(ctx context.Context, op *Operation) (fsm.Outcome, error) {
		due := op.hooksDue(at)
		if len(due) == 0 {
			return fsm.Fire(fsm.Done, op.remark()), nil
		}
		obstacle, err := h.runHook(ctx, op, due[0])
		if err != nil || obstacle == nil {
			// Saved at once, so that a hook that has passed is never run again.
			return fsm.Checkpoint(), err
		}
		return op.waitFor(*obstacle), nil
	}
}

// runHook returns what keeps the hook from passing, or nil if it has advanced the hook's record.
func (h *handlers) runHook(ctx context.Context, op *Operation, hook v1alpha1.Hook) (obstacle *v1alpha1.Blocker, err error) {
	record := op.hookRecord(hook)
	switch {
	case hook.Job != nil && record.Job == nil:
		if record.Job, err = h.Jobs.Prepare(ctx, op.hookOrder(hook)); err == nil {
			op.noteHook(record)
		}
		return nil, refuseBadTemplate(err)
	case hook.Job != nil:
		obstacle, err = h.jobHook(ctx, hook, *record.Job)
	case hook.HTTP != nil:
		obstacle, err = h.httpHook(ctx, op, hook)
	case hook.Prometheus != nil:
		obstacle = h.prometheusHook(ctx, op, hook)
	default:
		obstacle = approvalHook(op, hook)
	}
	if obstacle == nil && err == nil {
		record.Passed = true
		op.noteHook(record)
	}
	return obstacle, err
}

func hookBlocker(hook v1alpha1.Hook, reason v1alpha1.Reason, format string, args ...any) *v1alpha1.Blocker {
	return ptr.To(blocker("Hook", hook.Name, reason, "hook "+hook.Name+": "+format, args...))
}

func (h *handlers) jobHook(ctx context.Context, hook v1alpha1.Hook, record v1alpha1.JobRecord) (*v1alpha1.Blocker, error) {
	status, err := h.Jobs.Run(ctx, record)
	switch {
	case err != nil || status.State == job.Succeeded:
		return nil, err
	case status.State == job.Running:
		return hookBlocker(hook, v1alpha1.ReasonJobRunning, "its Job is running; see %s", h.Jobs.Logs(record.Name)), nil
	case status.State == job.Vanished:
		return nil, refuse(v1alpha1.ReasonJobFailed, "hook %s: Job %s was deleted, and is never run twice", hook.Name, record.Name)
	}
	return nil, refuse(v1alpha1.ReasonJobFailed, "hook %s: its Job failed; see %s", hook.Name, h.Jobs.Logs(record.Name))
}

func (h *handlers) httpHook(ctx context.Context, op *Operation, hook v1alpha1.Hook) (*v1alpha1.Blocker, error) {
	if op.Replacement == nil {
		if err := h.pinTargetIfPresent(ctx, op); err != nil {
			return nil, err
		}
	}
	id := op.hookNode(hook)
	if id == nil || id.UID == "" {
		if hook.At == v1alpha1.OnRollback {
			return nil, nil
		}
		return hookBlocker(hook, v1alpha1.ReasonNodeNotRegistered, "the node has not registered"), nil
	}
	node, err := h.node(ctx, *id)
	if errors.Is(err, marks.ErrGone) && (hook.At == v1alpha1.OnRollback || (id == op.Target && op.Spec.Type.Removes())) {
		// There is nobody left to call, and the address may be another machine's by now.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := h.HTTP.Call(ctx, node, hook.HTTP, string(op.UID)+"/"+hook.Name); err != nil {
		return hookBlocker(hook, v1alpha1.ReasonHookFailing, "%v", err), nil
	}
	return nil, nil
}

func (h *handlers) prometheusHook(ctx context.Context, op *Operation, hook v1alpha1.Hook) *v1alpha1.Blocker {
	series, err := h.query(ctx, op, hook)
	switch {
	case err != nil:
		return hookBlocker(hook, v1alpha1.ReasonHookFailing, "%v", err)
	case series > 0:
		return hookBlocker(hook, v1alpha1.ReasonHookFailing, "the query returns %s", text.Count(series, "series", "series"))
	}
	return nil
}

// query can paste the name in, since a node's name holds nothing that PromQL would read as more than text.
func (h *handlers) query(ctx context.Context, op *Operation, hook v1alpha1.Hook) (int, error) {
	return h.Prometheus.Series(ctx, strings.ReplaceAll(hook.Prometheus.Query, "$NODE", op.hookNodeName(hook)))
}

func approvalHook(op *Operation, hook v1alpha1.Hook) *v1alpha1.Blocker {
	key := v1alpha1.ApprovalAnnotationPrefix + hook.Name
	if value, approved := op.Annotations[key]; approved && value != "false" {
		return nil
	}
	return hookBlocker(hook, v1alpha1.ReasonAwaitingApproval, "to approve, kubectl annotate nodeoperation %s %s=true", op.Name, key)
}
