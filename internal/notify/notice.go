// Package notify tells Slack and webhooks of operations and requests. It reads
// the informers, so it sees only saved status, and no reconciler waits for it.
//
// Each receiver has a Notifier, which compares where a subject stands with what
// the receiver was last told, and keeps the latter in a ConfigMap.
package notify

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// Receiver is where notices go.
type Receiver interface {
	// Name is part of a ConfigMap's name, and the value of a metric's label.
	Name() string
	// Pace is the least time between two messages.
	Pace() time.Duration
	// Send delivers a notice, in the thread if there is one, and returns the
	// thread for the subject's next. Its errors hold no secret.
	Send(ctx context.Context, notice Notice, thread string) (string, error)
}

// Event is the kind of news.
type Event string

// The events.
const (
	Started        Event = "Started"
	Stuck          Event = "Stuck"
	ApprovalNeeded Event = "ApprovalNeeded"
	Halted         Event = "Halted"
	Finished       Event = "Finished"
)

// Notice is one piece of news. Its JSON is the webhook's payload, and so is public.
type Notice struct {
	// ID is the same each time that this news is sent.
	ID      string    `json:"id"`
	Event   Event     `json:"event"`
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster,omitempty"`
	Summary string    `json:"summary"`
	Subject Subject   `json:"subject"`
	Status  Status    `json:"status"`
	// Affected counts the operations that the news is about. Operations is a sample of them.
	Affected   int         `json:"affected,omitempty"`
	Operations []Operation `json:"operations,omitempty"`
}

// Subject is a request, or an operation that belongs to none.
type Subject struct {
	Kind   string                 `json:"kind"`
	Name   string                 `json:"name"`
	UID    types.UID              `json:"uid"`
	Type   v1alpha1.OperationType `json:"type"`
	Target string                 `json:"target,omitempty"`
	Reason string                 `json:"reason,omitempty"`
}

// Status is where the subject stands as the notice is sent.
type Status struct {
	Phase     v1alpha1.Phase  `json:"phase"`
	Reason    v1alpha1.Reason `json:"reason,omitempty"`
	Message   string          `json:"message,omitempty"`
	Counts    Counts          `json:"counts,omitzero"`
	Leftovers int             `json:"leftovers,omitempty"`
}

// Counts are those of a request's status.
type Counts struct {
	Total     int32 `json:"total"`
	Queued    int32 `json:"queued"`
	Running   int32 `json:"running"`
	Succeeded int32 `json:"succeeded"`
	Failed    int32 `json:"failed"`
	Skipped   int32 `json:"skipped"`
}

// Operation is one that needs a person.
type Operation struct {
	Name    string          `json:"name"`
	Target  string          `json:"target"`
	Phase   v1alpha1.Phase  `json:"phase"`
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}

const (
	operationKind = "NodeOperation"
	requestKind   = "NodeOperationRequest"
)

func (s Subject) isRequest() bool { return s.Kind == requestKind }

// needsPerson reports whether the event, in a subject of this status, should not go unseen.
func (e Event) needsPerson(status Status) bool {
	if e == Finished {
		return status.Phase == v1alpha1.PhaseFailed || status.Leftovers > 0
	}
	return e != Started
}

// summarize words the notice in one line.
func (n Notice) summarize() string {
	line := fmt.Sprintf("%s of %s (operation %s)", n.Subject.Type, n.Subject.Target, n.Subject.Name)
	if n.Subject.isRequest() {
		line = fmt.Sprintf("%s request %s", n.Subject.Type, n.Subject.Name)
	}
	if n.Cluster != "" {
		line = "[" + n.Cluster + "] " + line
	}
	return text.Line(line+" "+n.predicate(), v1alpha1.MaxMessageLength)
}

func (n Notice) predicate() string {
	switch request := n.Subject.isRequest(); {
	case n.Event == Started && request:
		return "has started on " + text.Count(n.Status.Counts.Total, "target", "targets")
	case n.Event == Started:
		return "has started"
	case n.Event == Stuck && request:
		return "has " + text.Count(n.Affected, "stuck operation", "stuck operations")
	case n.Event == Stuck:
		return "is stuck"
	case n.Event == ApprovalNeeded && request:
		return "has " + text.Count(n.Affected, "operation that needs", "operations that need") + " approval"
	case n.Event == ApprovalNeeded:
		return "needs approval"
	case n.Event == Halted:
		return "has halted"
	case n.Status.Phase == v1alpha1.PhaseSucceeded:
		return "has succeeded"
	case n.Status.Phase == v1alpha1.PhaseCancelled:
		return "was cancelled"
	}
	return "has failed"
}

// details words the rest of the notice for people, a line each.
func (n Notice) details() (lines []string) {
	switch {
	case n.Event == Started && n.Subject.Reason != "":
		lines = append(lines, "Reason: "+n.Subject.Reason)
	case (n.Event == Halted || n.Event == Finished) && n.Status.Message != "":
		lines = append(lines, n.Status.Message)
	}
	for _, op := range n.Operations {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", op.Target, op.Phase, cmp.Or(op.Message, string(op.Reason), "no progress")))
	}
	if more := n.Affected - len(n.Operations); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	if n.Event == Finished && n.Status.Leftovers > 0 {
		lines = append(lines, "It left "+text.Count(n.Status.Leftovers, "thing", "things")+" behind: see status.leftovers")
	}
	if n.Event.needsPerson(n.Status) {
		kind := "operation"
		if n.Subject.isRequest() {
			kind = "request"
		}
		lines = append(lines, "kubectl nodeops explain "+kind+"/"+n.Subject.Name)
	}
	return lines
}
