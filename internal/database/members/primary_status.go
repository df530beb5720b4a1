package members

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// writableMembers counts the members that take writes. It returns nil if the database has no
// primary role, or if the reason for finding none may be that nodeops cannot see the servers.
func (c *Cluster) writableMembers() *int32 {
	if !c.HasPrimaryRole() || len(c.Members) == 0 || c.CheckRacksExist() != nil {
		return nil
	}
	count := int32(lo.CountBy(c.Members, (*Member).writable))
	anyAnswers := slices.ContainsFunc(c.Members, func(m *Member) bool { return m.State.Answers })
	hidden := func(m *Member) bool {
		if m.State.Answers || m.Address == "" {
			return false
		}
		down := m.State.Problem != nil && m.State.Problem.Reason == v1alpha1.ReasonMemberUnreachable
		// If no server answers although a pod is Ready, the likely cause is the network or the port.
		return !down || (!anyAnswers && drain.Ready(m.Pod))
	}
	if count == 0 && slices.ContainsFunc(c.Members, hidden) {
		return nil
	}
	return &count
}

// health returns the database's most urgent problem, or nil.
func (c *Cluster) health() *database.Problem {
	if writable := c.writableMembers(); writable != nil && *writable == 0 {
		if down := find(c.Members, func(m *Member) bool { return !m.State.Answers && m.Problem() != nil }); down != nil {
			return database.Wait(v1alpha1.ReasonNoPrimary, "no server takes writes, and %s", down.Problem().Message)
		}
		return database.Wait(v1alpha1.ReasonNoPrimary, "no server takes writes: every member is read-only")
	}
	problem := database.AsProblem(cmp.Or(c.HealthyWithout(), c.CheckNoUnverifiedHold()))
	for _, m := range c.Members {
		problem = cmp.Or(problem, m.wrongRole())
	}
	return problem
}

// SetForecast sets the condition SwitchoverBlocked. A database that has never had a forecast does not get the condition.
func SetForecast(status *v1alpha1.DatabaseClusterStatus, forecast Forecast) {
	condition := metav1.Condition{Type: v1alpha1.ConditionSwitchoverBlocked}
	switch {
	case forecast.Problem != nil:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, string(forecast.Problem.Reason), forecast.Problem.Message
	case forecast.Successor != "":
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, reasonCandidateReady, forecast.Successor+" could become the primary"
		if forecast.Warning != "" {
			condition.Message += ", but " + forecast.Warning
		}
	case meta.FindStatusCondition(status.Conditions, condition.Type) != nil:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, reasonNothingToMove, "no primary with a replica is known"
	default:
		return
	}
	condition.Message = text.Line(condition.Message, v1alpha1.MaxMessageLength)
	meta.SetStatusCondition(&status.Conditions, condition)
}
