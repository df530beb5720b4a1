package notify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

const (
	// gatherFor lets a wave of a request's operations make one message.
	gatherFor = 10 * time.Second
	// sampleSize is how many operations a notice names.
	sampleSize = 5
)

// digestGaps are the least times after a subject's first, second... message of
// stuck operations, or of approvals, until its next. The last one repeats.
var digestGaps = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 4 * time.Hour}

// told is what a receiver has heard of one subject. It outlives the controller.
type told struct {
	Thread  string `json:"thread,omitempty"`
	Started bool   `json:"started,omitempty"`
	// Halted and Finished are the turns that were told last.
	Halted    string `json:"halted,omitempty"`
	Finished  string `json:"finished,omitempty"`
	Stuck     digest `json:"stuck,omitzero"`
	Approvals digest `json:"approvals,omitzero"`
}

// digest is the last message about a subject's pleas of one kind.
type digest struct {
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	Keys   []uint32  `json:"keys,omitempty"`
}

func (t *told) digestOf(event Event) *digest {
	if event == Stuck {
		return &t.Stuck
	}
	return &t.Approvals
}

// heard is a plea, and when it was first seen.
type heard struct {
	plea
	at time.Time
}

// pleas are those of one subject, by operation.
type pleas map[types.UID]heard

// topic is a subject as one receiver knows it.
type topic struct {
	standing
	told told
	// place is its rank in the queue.
	place int
	// attempts counts the failures to send its next notice.
	attempts int
	deleted  bool
}

// owed returns the events that are due, in order, and when another falls due by itself.
func (t *topic) owed(all pleas, now time.Time) (events []Event, later time.Time) {
	if t.started && !t.told.Started {
		events = append(events, Started)
	}
	switch phase := t.status.Phase; {
	case phase.Finished() && t.told.Finished != t.turn:
		return append(events, Finished), later
	case phase.Finished():
		return events, later
	case phase == v1alpha1.PhaseHalted && t.told.Halted != t.turn:
		events = append(events, Halted)
	}
	for _, event := range []Event{ApprovalNeeded, Stuck} {
		if due := t.digestDue(event, all); due.After(now) {
			later = fsm.Earliest(later, due)
		} else if !due.IsZero() {
			events = append(events, event)
		}
	}
	return events, later
}

// digestDue returns the zero time if the last digest covered every plea.
func (t *topic) digestDue(event Event, all pleas) (due time.Time) {
	last := t.told.digestOf(event)
	for _, p := range all {
		if p.event != event {
			continue
		}
		if _, covered := slices.BinarySearch(last.Keys, p.key); !covered {
			due = fsm.Earliest(due, p.at)
		}
	}
	if due.IsZero() {
		return due
	}
	if t.subject.isRequest() {
		due = due.Add(gatherFor)
	}
	if last.Number > 0 {
		if allowed := last.At.Add(digestGaps[min(last.Number, len(digestGaps))-1]); allowed.After(due) {
			return allowed
		}
	}
	return due
}

// letter is a notice, and what the receiver will have heard once it has it.
type letter struct {
	Notice
	told told
}

func (t *topic) compose(event Event, all pleas, now time.Time) letter {
	l := letter{Notice{Event: event, Time: now.UTC().Truncate(time.Second), Subject: t.subject, Status: t.status}, t.told}
	occasion := t.turn
	switch event {
	case Started:
		l.told.Started, occasion = true, "1"
	case Halted:
		l.told.Halted = t.turn
		l.Affected, l.Operations = int(t.status.Counts.Failed), t.failures
	case Finished:
		l.told.Finished = t.turn
		l.told.Stuck.Keys, l.told.Approvals.Keys = nil, nil
		l.Affected, l.Operations = int(t.status.Counts.Failed), t.failures
	default:
		last := l.told.digestOf(event)
		*last = digest{Number: last.Number + 1, At: l.Time}
		for _, p := range all {
			if p.event == event {
				last.Keys, l.Operations = append(last.Keys, p.key), append(l.Operations, p.operation)
			}
		}
		slices.Sort(last.Keys)
		slices.SortFunc(l.Operations, func(a, b Operation) int { return cmp.Compare(a.Name, b.Name) })
		l.Affected, l.Operations = len(l.Operations), l.Operations[:min(len(l.Operations), sampleSize)]
		occasion = fmt.Sprint(last.Number)
	}
	l.ID = fmt.Sprintf("%s/%s/%s", t.subject.UID, event, occasion)
	return l
}

// concluded reports whether the subject has finished, and the receiver knows.
func (t *topic) concluded() bool { return t.status.Phase.Finished() && t.told.Finished == t.turn }

// mayReopen reports whether a retry could bring more news for the same thread.
func (t *topic) mayReopen() bool {
	return t.subject.isRequest() && t.status.Phase == v1alpha1.PhaseFailed && !t.deleted
}
