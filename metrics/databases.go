package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

// The label is database_namespace, since Prometheus keeps the label namespace for the scraped pod.
func databaseGauge(name, help string, labels ...string) *prometheus.Desc {
	return gauge("nodeops_database_"+name, help, append([]string{"database_namespace", "database"}, labels...)...)
}

var (
	databaseHealthy    = databaseGauge("healthy", "1 if every member of a database is in service, else 0.", "reason")
	databasePrimary    = databaseGauge("primary", "1 for the member that takes a database's writes.", "member")
	databaseWriters    = databaseGauge("writable_members", "Members of a MySQL database that accept writes. Absent while nodeops cannot tell.")
	databaseUnverified = databaseGauge("switchover_unverified", "1 for an old primary that is held because its switchover could not be verified.", "member")
	databaseBlocked    = databaseGauge("switchover_blocked", "1 if nodeops could not move a database's primary now, else 0.", "reason")
	rackMembers        = databaseGauge("members", "Members that a rack should have.", "rack")
	rackReady          = databaseGauge("ready_members", "Members of a rack that are in service.", "rack")
	rackVersions       = databaseGauge("version_members", "Members of a rack, by the version that they last reported.", "rack", "version")
	rackUpgrading      = databaseGauge("upgrading", "1 if some member of a rack runs a different image from its StatefulSet's template, else 0.", "rack")
	rackLeaving        = databaseGauge("member_leaving", "1 if a member of a rack is being decommissioned, else 0.", "rack")
)

func collectDatabase(out chan<- prometheus.Metric, dbc *v1alpha1.DatabaseCluster) {
	status := &dbc.Status
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		emit(out, desc, value, append([]string{dbc.Namespace, dbc.Name}, labels...)...)
	}
	if healthy := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionHealthy); healthy != nil {
		set(databaseHealthy, boolValue(meta.IsStatusConditionTrue(status.Conditions, healthy.Type)), healthy.Reason)
	}
	if status.Primary != "" {
		set(databasePrimary, 1, status.Primary)
	}
	if status.WritableMembers != nil {
		set(databaseWriters, float64(*status.WritableMembers))
	}
	if blocked := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionSwitchoverBlocked); blocked != nil {
		set(databaseBlocked, boolValue(meta.IsStatusConditionTrue(status.Conditions, blocked.Type)), blocked.Reason)
	}
	for member := range members.FailedHolds(dbc) {
		if members.UnverifiedHold(dbc, member) != nil {
			set(databaseUnverified, 1, member)
		}
	}
	for _, rack := range status.Racks {
		set(rackMembers, float64(rack.Members), rack.Name)
		set(rackReady, float64(rack.ReadyMembers), rack.Name)
		set(rackUpgrading, boolValue(meta.IsStatusConditionTrue(rack.Conditions, v1alpha1.ConditionUpgrading)), rack.Name)
		set(rackLeaving, boolValue(meta.IsStatusConditionTrue(rack.Conditions, v1alpha1.ConditionMemberLeaving)), rack.Name)
		versions := lo.CountValuesBy(rack.Pods, func(member v1alpha1.MemberStatus) string { return member.Version })
		delete(versions, "")
		for version, count := range versions {
			set(rackVersions, float64(count), rack.Name, version)
		}
	}
}

func collectDatabases(out chan<- prometheus.Metric, databases []v1alpha1.DatabaseCluster) {
	// By target, since two databases may claim one member, and a repeated series would fail the scrape.
	holds := map[string]marks.Hold{}
	for i := range databases {
		dbc := &databases[i]
		collectDatabase(out, dbc)
		for _, line := range members.Statuses(dbc) {
			if line.DrainedBy != "" {
				holds[dbc.Namespace+"/"+line.Name] = marks.Hold{Cause: marks.Drained, Owner: marks.Owner{Operation: line.DrainedBy}}
			}
		}
		for member, hold := range members.FailedHolds(dbc) {
			holds[dbc.Namespace+"/"+member] = hold
		}
	}
	for target, hold := range holds {
		collectHold(out, target, hold)
	}
}
