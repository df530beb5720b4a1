package members

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// The reasons of conditions that report no problem.
const (
	reasonAllServe       = "AllMembersServe"
	reasonUpToDate       = "UpToDate"
	reasonNoneLeaves     = "NoMemberLeaves"
	reasonCandidateReady = "CandidateReady"
	reasonNothingToMove  = "NothingToMove"
)

// Status builds a DatabaseCluster's status. If unobserved is set, it says why the servers
// could not be asked, and c may be nil. The same facts always give the same status.
func Status(dbc *v1alpha1.DatabaseCluster, c *Cluster, unobserved *database.Problem) v1alpha1.DatabaseClusterStatus {
	status := *dbc.Status.DeepCopy()
	status.ObservedGeneration, status.Primary, status.WritableMembers = dbc.Generation, "", nil
	if c != nil {
		status.Racks = nil
		for _, rack := range c.Racks {
			status.Racks = append(status.Racks, rack.status(unobserved))
		}
		if primary := c.Primary(); primary != nil {
			status.Primary = primary.Name
		}
	}
	var ready, all int32
	for i := range status.Racks {
		if unobserved != nil {
			markUnobserved(&status.Racks[i], unobserved)
		}
		ready, all = ready+status.Racks[i].ReadyMembers, all+status.Racks[i].Members
	}
	status.ReadySummary = fmt.Sprintf("%d/%d", ready, all)
	problem := unobserved
	if problem == nil {
		problem, status.WritableMembers = c.health(), c.writableMembers()
	}
	setHealthy(&status.Conditions, problem)
	return status
}

// markUnobserved shows every member as not ready. It keeps their IDs, and their nodes, which locks depend on.
func markUnobserved(rack *v1alpha1.RackStatus, unobserved *database.Problem) {
	rack.ReadyMembers = 0
	for i := range rack.Pods {
		rack.Pods[i].Ready, rack.Pods[i].Reason, rack.Pods[i].Message = false, unobserved.Reason, text.Line(unobserved.Message, v1alpha1.MaxMessageLength)
	}
	setHealthy(&rack.Conditions, unobserved)
}

func (r *Rack) status(problem *database.Problem) v1alpha1.RackStatus {
	status := v1alpha1.RackStatus{Name: r.Name, Members: int32(len(r.Members))}
	for _, earlier := range r.cluster.Status.Racks {
		if earlier.Name == r.Name {
			status.Conditions = slices.Clone(earlier.Conditions)
		}
	}
	if r.Set == nil {
		problem = cmp.Or(problem, r.missing())
	}
	for _, m := range r.Members {
		entry := m.status()
		status.Pods = append(status.Pods, entry)
		if entry.Ready {
			status.ReadyMembers++
		}
		if m.PodProblem() == nil && m.Version != "" && !slices.Contains(status.Versions, m.Version) {
			status.Versions = append(status.Versions, m.Version)
		}
		problem = cmp.Or(problem, m.Problem())
	}
	slices.Sort(status.Versions)
	setHealthy(&status.Conditions, problem)
	setTrueIfProblem(&status.Conditions, v1alpha1.ConditionUpgrading, reasonUpToDate, r.upgrading())
	setTrueIfProblem(&status.Conditions, v1alpha1.ConditionMemberLeaving, reasonNoneLeaves, r.leaving())
	return status
}

func (m *Member) status() v1alpha1.MemberStatus {
	entry := v1alpha1.MemberStatus{Name: m.Name, Node: m.Node(), Ready: m.Problem() == nil, ID: m.ID, Version: m.Version}
	if problem := cmp.Or(m.Problem(), UnverifiedHold(m.Rack.cluster.DatabaseCluster, m.Name), m.wrongRole(), m.State.Unfit); problem != nil {
		entry.Reason, entry.Message = problem.Reason, text.Line(problem.Message, v1alpha1.MaxMessageLength)
	}
	if m.Pod != nil {
		hold, _ := marks.HoldOf(m.Pod)
		entry.DrainedBy = text.Line(hold.Operation, v1alpha1.MaxNameLength)
	}
	return entry
}

func (r *Rack) upgrading() *database.Problem {
	behind := lo.FilterMap(r.Members, func(m *Member, _ int) (string, bool) {
		return m.Name, m.Pod != nil && !m.Updated() && m.Image() != r.Image()
	})
	if len(behind) == 0 {
		return nil
	}
	return database.Wait(v1alpha1.ReasonUpgradeUnfinished, "these members do not run %s yet: %s", r.Image(), text.JoinFirst(behind, 5))
}

// leaving returns the problem of a member that is being decommissioned. It ignores a Service whose member is gone.
func (r *Rack) leaving() *database.Problem {
	m := find(r.Members, (*Member).Leaving)
	switch {
	case m == nil:
		return nil
	case m.Ordinal != r.NextOrdinal()-1:
		return database.Wait(v1alpha1.ReasonNotLastMember, "%s is leaving, but the rack can shrink only by its last member, %s", m.Name, Name(r.Name, r.NextOrdinal()-1))
	}
	return database.Wait(v1alpha1.ReasonMemberLeaving, "%s is leaving", m.Name)
}

func setHealthy(conditions *[]metav1.Condition, problem *database.Problem) {
	setCondition(conditions, v1alpha1.ConditionHealthy, problem == nil, reasonAllServe, problem)
}

func setTrueIfProblem(conditions *[]metav1.Condition, kind, okReason string, problem *database.Problem) {
	setCondition(conditions, kind, problem != nil, okReason, problem)
}

func setCondition(conditions *[]metav1.Condition, kind string, isTrue bool, okReason string, problem *database.Problem) {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: okReason}
	if isTrue {
		condition.Status = metav1.ConditionTrue
	}
	if problem != nil {
		condition.Reason, condition.Message = string(problem.Reason), text.Line(problem.Message, v1alpha1.MaxMessageLength)
	}
	meta.SetStatusCondition(conditions, condition)
}
