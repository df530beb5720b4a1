package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// The final rows of the switchover's table. None is ever stored.
const (
	SwitchoverFinished   v1alpha1.SwitchoverStep = "Finished"
	SwitchoverAbandoned  v1alpha1.SwitchoverStep = "Abandoned"
	SwitchoverUnverified v1alpha1.SwitchoverStep = "Unverified"
)

// StartOver takes a switchover from Promoting back to Fencing.
const StartOver fsm.Event = "StartOver"

// SwitchoverTable is a table whose phase is status.switchover.step.
type SwitchoverTable = fsm.Table[v1alpha1.SwitchoverStep, *Switchover]

// Switchover is the subject of that table: a database, its old primary and its new one.
type Switchover struct {
	driver   database.Switcher
	cluster  *members.Cluster
	from, to *members.Member
	// waited is how long the current step has lasted.
	waited time.Duration
	// firstTry is set in Promoting if this process has just finished Fencing. Nobody has tried to promote the candidate then.
	firstTry bool
}

// handOverFrom is Done once the other members are healthy, and none of the leaving ones is the primary.
// If one is, it begins a switchover. A database of one member has no choice but to stop.
func (s *Subject) handOverFrom(ctx context.Context, leaving ...*members.Member) (fsm.Outcome, error) {
	c := s.cluster
	c.Observe(ctx)
	if err := c.CheckNoUnverifiedHold(); err != nil {
		return fsm.Outcome{}, err
	}
	// Ignore unhealthy members that this operation has evicted already, if they were checked together
	// with these. Waiting for them could take for ever, since they may fit only on the node being drained.
	excluded := slices.Clone(leaving)
	checkedTogether := !slices.ContainsFunc(leaving, func(m *members.Member) bool { return !s.wasOnNode(m) })
	for _, m := range c.Without(leaving...) {
		if checkedTogether && s.wasOnNode(m) && m.Problem() != nil {
			excluded = append(excluded, m)
		}
	}
	if err := c.CheckStableWithout(excluded...); err != nil || !slices.Contains(leaving, c.Primary()) || len(c.Members) == 1 {
		return operation.DoneUnless(err)
	}
	// Fence checks this too, but a refusal there has a switchover to abandon.
	candidates := c.Without(excluded...)
	if problem := c.ForecastSwitchover(ctx, candidates).Problem; problem != nil {
		return fsm.Outcome{}, problem
	}
	return s.beginSwitchover(candidates)
}

func (s *Subject) wasOnNode(m *members.Member) bool {
	return slices.ContainsFunc(s.op.Moved, func(moved v1alpha1.MovedMember) bool {
		return string(moved.Namespace) == s.cluster.Namespace && moved.Name == m.Name
	})
}

// beginSwitchover notes a switchover to the best candidate, and has that saved before the first step.
func (s *Subject) beginSwitchover(candidates []*members.Member) (fsm.Outcome, error) {
	successor, err := s.cluster.ChooseSuccessor(candidates)
	if err != nil {
		return fsm.Outcome{}, err
	}
	if err := s.checkOperatorMakesProgress(); err != nil {
		return fsm.Outcome{}, err
	}
	s.op.Switchover = &v1alpha1.Switchover{
		Namespace: v1alpha1.NamespaceName(s.cluster.Namespace), Database: v1alpha1.ObjectName(s.cluster.Name),
		From: v1alpha1.ObjectName(s.cluster.Primary().Name), To: v1alpha1.ObjectName(successor.Name), Step: v1alpha1.Fencing,
	}
	return fsm.Checkpoint(), nil
}

// ContinueSwitchover returns a handler that takes one step of the table, whatever has become of the operation's target.
func (h *Handlers) ContinueSwitchover(table *SwitchoverTable) operation.Handler {
	return func(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
		return forDatabase(op, switchoverKey(op), func() (fsm.Outcome, error) { return operation.DoneUnless(h.stepSwitchover(ctx, op, table)) })
	}
}

func switchoverKey(op *operation.Operation) client.ObjectKey {
	return client.ObjectKey{Namespace: string(op.Switchover.Namespace), Name: string(op.Switchover.Database)}
}

// stepSwitchover runs the row that status names, and notes the next one there.
func (h *Handlers) stepSwitchover(ctx context.Context, op *operation.Operation, table *SwitchoverTable) error {
	_, firstTry := h.aboutToPromote.LoadAndDelete(op.UID)
	s, err := h.openSwitchover(ctx, op)
	if err != nil {
		return err
	}
	defer s.cluster.Close()
	if s.to == nil {
		return fsm.Refuse(v1alpha1.ReasonTargetGone, "%s was scaled away during the switchover", op.Switchover.To)
	}
	if op.Switchover.StepStartedAt.IsZero() {
		op.Switchover.StepStartedAt = metav1.NewTime(op.Now).Rfc3339Copy()
	}
	s.waited, s.firstTry = op.Now.Sub(op.Switchover.StepStartedAt.Time), firstTry
	result := table.Step(ctx, cmp.Or[clock.PassiveClock](h.Clock, clock.RealClock{}), fsm.State[v1alpha1.SwitchoverStep]{Phase: op.Switchover.Step}, fsm.Controls[v1alpha1.SwitchoverStep]{}, s)
	if result.Event == fsm.Done && result.State.Phase == v1alpha1.Promoting {
		h.aboutToPromote.Store(op.UID, struct{}{})
	}
	switch result.State.Phase {
	case SwitchoverAbandoned:
		// Fencing tells the rollback that no promotion has happened, so that it unfences the old primary.
		op.Switchover.Step = v1alpha1.Fencing
		return fsm.Refuse(result.State.Cause.Reason, "%s", result.State.Cause.Message)
	case SwitchoverUnverified:
		from := op.Switchover.From
		if err := h.holdOldPrimary(ctx, op); err != nil {
			return err
		}
		op.Switchover = nil
		failure := fmt.Errorf("the switchover to %s failed its check: %s", s.to.Name, result.State.Cause.Message)
		return &fsm.Refusal{Reason: string(v1alpha1.ReasonSwitchoverUnverified), Message: fmt.Sprintf("the old primary %s %s: %v", from, onlyCopy, failure), Cause: failure}
	case SwitchoverFinished:
		recordHandOver(op)
	case op.Switchover.Step:
	default:
		op.Switchover.To, op.Switchover.Step, op.Switchover.StepStartedAt = v1alpha1.ObjectName(s.to.Name), result.State.Phase, metav1.NewTime(op.Now).Rfc3339Copy()
	}
	return result.Err
}

// holdOldPrimary keeps every operation but a Join off a member that may have writes which the new primary lacks.
func (h *Handlers) holdOldPrimary(ctx context.Context, op *operation.Operation) error {
	hold := op.NewHold(marks.Failed)
	hold.Phase, hold.Reason = cmp.Or(hold.Phase, op.Phase), string(v1alpha1.ReasonSwitchoverUnverified)
	return members.SetFailedHold(ctx, h.Live, switchoverKey(op), string(op.Switchover.From), &hold)
}

// recordHandOver replaces status.switchover by an entry in status.handOvers, so that one save does both.
func recordHandOver(op *operation.Operation) {
	s := op.Switchover
	op.HandOvers = append(op.HandOvers, v1alpha1.HandOver{
		Namespace: s.Namespace, Database: s.Database, From: s.From, To: s.To, FinishedAt: metav1.NewTime(op.Now).Rfc3339Copy(),
	})
	op.HandOvers, op.Switchover = op.HandOvers[max(0, len(op.HandOvers)-v1alpha1.MaxHandOvers):], nil
}

// openSwitchover loads the database. The result has no candidate if that was scaled away.
func (h *Handlers) openSwitchover(ctx context.Context, op *operation.Operation) (*Switchover, error) {
	c, err := h.load(ctx, switchoverKey(op))
	if err != nil {
		return nil, err
	}
	s := &Switchover{cluster: c, from: c.Member(string(op.Switchover.From)), to: c.Member(string(op.Switchover.To))}
	if s.driver, _ = c.DB.(database.Switcher); s.driver == nil || s.from == nil {
		c.Close()
		return nil, fsm.Refuse(v1alpha1.ReasonTargetGone, "%s was scaled away during the switchover", op.Switchover.From)
	}
	return s, nil
}
