package gates

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// Observation is what the controller knows of one gate.
type Observation struct {
	// Questions and Answers are the state of the gate's check.
	Questions []Question
	Answers   []Answer
	Queue     admission.GateQueue
	// LastStart is when an operation last started under the gate, if one has since the controller started.
	LastStart time.Time
}

// Status returns the gate's next status, and when time alone next changes it. That time is zero if it never does.
func (g *Gate) Status(object *v1alpha1.NodeOperationGate, seen Observation, now time.Time) (status v1alpha1.NodeOperationGateStatus, changesAt time.Time) {
	closed, changesAt := g.Closed(now)
	status = v1alpha1.NodeOperationGateStatus{
		ObservedGeneration: object.Generation, Waiting: int32(seen.Queue.Waiting), Conditions: slices.Clone(object.Status.Conditions),
	}
	for i, answer := range seen.Answers {
		if changesAt = fsm.Earliest(changesAt, answer.OpensAt); !answer.Blocks() {
			continue
		}
		entry := v1alpha1.GateCheckStatus{Group: seen.Questions[i].Group, Reason: answer.Reason, Message: text.Line(answer.Message, v1alpha1.MaxMessageLength)}
		if node := seen.Questions[i].Node; node != nil {
			entry.Node = node.Name
		}
		status.Checks = append(status.Checks, entry)
	}
	slices.SortFunc(status.Checks, func(a, b v1alpha1.GateCheckStatus) int {
		return cmp.Or(moreSevere(a.Reason, b.Reason), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Node, b.Node))
	})
	closed = cmp.Or(closed, summarize(status.Checks), seen.Queue.Full)
	status.Checks = status.Checks[:min(len(status.Checks), v1alpha1.MaxGateChecks)]
	status.Open, status.Reason, status.Message = !closed.Blocks(), closed.Reason, text.Line(closed.Message, v1alpha1.MaxMessageLength)

	if status.Waiting > 0 && status.Reason != v1alpha1.ReasonGateBlackout {
		since := cmp.Or(object.Status.WaitingSince, &metav1.Time{Time: now}).Time
		if seen.LastStart.After(since) {
			since = seen.LastStart
		}
		status.WaitingSince = &metav1.Time{Time: since.Truncate(time.Second)}
	}
	setConditions(&status, now)
	return status, changesAt
}

func summarize(checks []v1alpha1.GateCheckStatus) admission.Wait {
	if len(checks) == 0 {
		return admission.Wait{}
	}
	wait := admission.Wait{Reason: checks[0].Reason, Message: checks[0].Message}
	if more := len(checks) - 1; more > 0 {
		wait.Message += fmt.Sprintf(" (and %d more)", more)
	}
	return wait
}

func setConditions(status *v1alpha1.NodeOperationGateStatus, now time.Time) {
	set := func(kind string, isTrue bool, reason, message string) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message,
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		}
		if isTrue {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set(v1alpha1.ConditionOpen, status.Open, cmp.Or(string(status.Reason), v1alpha1.ConditionOpen), status.Message)
	invalid, reason, message := status.Reason == v1alpha1.ReasonGateInvalid, "Valid", ""
	if invalid {
		reason, message = string(status.Reason), status.Message
	}
	set(v1alpha1.ConditionReady, !invalid, reason, message)
	set(v1alpha1.ConditionStalled, invalid, reason, message)
}
