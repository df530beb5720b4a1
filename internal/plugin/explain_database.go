package plugin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/plugin/advice"
	"github.com/nodeops-dev/nodeops/internal/plugin/screen"
	"github.com/nodeops-dev/nodeops/internal/plugin/view"
)

func (a *app) explainDatabase(ctx context.Context, e *explanation, page *screen.Page, dbc *v1alpha1.DatabaseCluster, format *outputFlag) {
	e.Kind, e.Name, e.Status = "DatabaseCluster", dbc.Namespace+"/"+dbc.Name, dbc.Status
	renderMembers(page, dbc, format.maxItems(20))
	for i, t := range problemsOf(dbc) {
		if i == 0 {
			page.BlankLine()
		}
		page.ListItemf(screen.Warning, 2, "%s", view.ReasonAndMessage(t.reason, t.message))
		a.advise(e, t.reason, advice.Details{Member: dbc.Namespace + "/" + t.member})
	}
	a.warnIfNoController(ctx)
	if !format.machineReadable() {
		a.explainLockHolder(ctx, page, dbc)
	}
}

// problem is one problem of a database. Its member is empty if the problem concerns the whole database.
type problem struct {
	member  string
	reason  v1alpha1.Reason
	message string
}

// problemsOf lists a database's problems without duplicates. Conditions repeat what members report, and members often share one error.
func problemsOf(dbc *v1alpha1.DatabaseCluster) (problems []problem) {
	add := func(member string, reason v1alpha1.Reason, message string) {
		if reason != "" && !slices.ContainsFunc(problems, func(t problem) bool { return t.reason == reason && t.message == message }) {
			problems = append(problems, problem{member, reason, message})
		}
	}
	// That no server takes writes matters more than any member's own problem.
	if healthy := meta.FindStatusCondition(dbc.Status.Conditions, v1alpha1.ConditionHealthy); healthy != nil && healthy.Reason == string(v1alpha1.ReasonNoPrimary) {
		add("", v1alpha1.ReasonNoPrimary, healthy.Message)
	}
	for _, line := range members.Statuses(dbc) {
		add(line.Name, line.Reason, line.Message)
	}
	holds := members.FailedHolds(dbc)
	for _, member := range slices.Sorted(maps.Keys(holds)) {
		if unverified := members.UnverifiedHold(dbc, member); unverified != nil {
			add(member, unverified.Reason, unverified.Message)
		} else {
			add(member, v1alpha1.ReasonMemberHeld, member+" has a Failed hold from operation "+holds[member].Operation)
		}
	}
	conditions := slices.Clone(dbc.Status.Conditions)
	for _, rack := range dbc.Status.Racks {
		conditions = append(conditions, rack.Conditions...)
	}
	for _, c := range conditions {
		// Healthy reports a problem when it is not True. Every other condition does when it is True.
		if (c.Type == v1alpha1.ConditionHealthy) != (c.Status == metav1.ConditionTrue) {
			add("", v1alpha1.Reason(c.Reason), c.Message)
		}
	}
	return problems
}

// renderMembers adds a table of the first maxItems members, the primary, and every member with a problem. Zero shows all.
func renderMembers(page *screen.Page, dbc *v1alpha1.DatabaseCluster, maxItems int) {
	page.Linef(screen.Faint, "databasecluster/%s in namespace %s", dbc.Name, dbc.Namespace)
	switch healthy := meta.FindStatusCondition(dbc.Status.Conditions, v1alpha1.ConditionHealthy); {
	case healthy == nil:
		page.Linef(screen.Plain, "The controller has not reported a status yet.")
	case healthy.Status == metav1.ConditionTrue:
		page.Linef(screen.Success, "Healthy: %s members are ready", dbc.Status.ReadySummary)
	default:
		page.Linef(screen.Failure, "Not healthy: %s members are ready", dbc.Status.ReadySummary)
	}
	lines := members.Statuses(dbc)
	if len(lines) == 0 {
		return
	}
	rows := []screen.Row{screen.NewRow(screen.Faint, "MEMBER", "READY", "NODE", "VERSION", "REASON")}
	for i, line := range lines {
		if maxItems == 0 || i < maxItems || line.Reason != "" || line.Name == dbc.Status.Primary {
			rows = append(rows, memberRow(line, dbc.Status.Primary))
		}
	}
	page.BlankLine()
	page.Table(2, rows...)
	if more := len(lines) - (len(rows) - 1); more > 0 {
		page.Linef(screen.Faint, "  and %d more that are ready; -o wide shows all", more)
	}
}

func memberRow(line v1alpha1.MemberStatus, primary string) screen.Row {
	style, name, ready := screen.Plain, line.Name, "yes"
	if name == primary {
		name += " (primary)"
	}
	if !line.Ready {
		style, ready = screen.Warning, "no"
	}
	return screen.NewRow(style, name, ready, cmp.Or(line.Node, "<none>"), line.Version, string(line.Reason))
}

// explainLockHolder names the operations that are working on the database, so that nobody repairs what they are still changing.
func (a *app) explainLockHolder(ctx context.Context, page *screen.Page, dbc *v1alpha1.DatabaseCluster) {
	var list v1alpha1.NodeOperationList
	// A database's owner may have no right to see operations.
	_ = a.cluster.List(ctx, &list)
	for i := range list.Items {
		op := &list.Items[i]
		if op.Status.Phase.Finished() || !slices.Contains(op.Status.Locks, members.LockName(client.ObjectKeyFromObject(dbc))) {
			continue
		}
		page.BlankLine()
		page.Paragraphf(screen.Plain, 0, "The %s of %s is running, so some of these problems may be temporary.", op.Spec.Type, op.Spec.TargetName())
		page.Linef(screen.Plain, "To see that operation: %s", a.cluster.CommandLine("explain", "nop/"+op.Name))
	}
}

// explainHandOvers lists the primaries that the operations have moved, oldest first.
func explainHandOvers(page *screen.Page, operations ...*v1alpha1.NodeOperation) {
	var all []v1alpha1.HandOver
	for _, op := range operations {
		all = append(all, op.Status.HandOvers...)
	}
	slices.SortStableFunc(all, func(a, b v1alpha1.HandOver) int { return a.FinishedAt.Compare(b.FinishedAt.Time) })
	if len(all) > 0 {
		page.BlankLine()
	}
	for _, handOver := range all {
		page.ListItemf(screen.Plain, 2, "At %s %s", handOver.FinishedAt.Local().Format(time.TimeOnly), handOver)
	}
}
