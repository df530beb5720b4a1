package drift

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

// examineSchedule marks the nodes that were there when the schedule fell due.
// Each time gets one request, and times that are missed meanwhile count as one.
func (p *pass) examineSchedule() {
	wanted, state := p.spec.Triggers.Cron, p.status.Cron
	if wanted == nil {
		p.status.Cron = nil
		return
	}
	if state == nil || state.CronTrigger != *wanted || p.answered(state.NextAt.Time) || (p.spec.Suspend && p.reached(state.NextAt.Time)) {
		p.advanceSchedule()
	}
	if next := p.status.Cron.NextAt.Time; p.reached(next) {
		p.due = next
	}
	if p.failure.Reason != "" {
		return
	}
	owed := p.owedBySchedule()
	for _, f := range p.findings {
		// Creation times are in whole seconds, so a node of that very second may be the later.
		if due := fsm.Earliest(p.due, owed[f.Name]); f.CreationTimestamp.Time.Before(p.due) || f.CreationTimestamp.Time.Before(due) {
			f.add(v1alpha1.TriggerCron, "the schedule was due at %s", stamp(due))
		}
	}
}

func (p *pass) advanceSchedule() {
	next := p.schedule.After(p.Now)
	p.status.Cron, p.due = &v1alpha1.CronStatus{CronTrigger: *p.spec.Triggers.Cron, NextAt: metav1.NewTime(next)}, time.Time{}
	p.wake(next)
}

func (p *pass) answered(due time.Time) bool {
	return slices.ContainsFunc(p.Requests, func(r Request) bool { return r.scheduledFor().Equal(due) })
}

// owedBySchedule returns the nodes that a scheduled request has yet to roll, with its time.
func (p *pass) owedBySchedule() map[string]time.Time {
	owed := map[string]time.Time{}
	for _, r := range p.Requests {
		due := r.scheduledFor()
		if due.IsZero() || r.Status.Phase == v1alpha1.PhaseSucceeded {
			continue
		}
		for _, name := range r.Spec.Nodes {
			owed[string(name)] = due
		}
		for _, op := range r.Operations {
			if op.Status.Phase == v1alpha1.PhaseSucceeded {
				delete(owed, string(op.Spec.Node))
			}
		}
	}
	return owed
}

func (r Request) scheduledFor() time.Time {
	due, _ := time.Parse(time.RFC3339, r.Annotations[v1alpha1.ScheduledAnnotation])
	return due
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
