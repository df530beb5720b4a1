package advice

import "github.com/nodeops-dev/nodeops/api/v1alpha1"

var switchoverRemedies = remedies{
	v1alpha1.ReasonSwitchoverUnverified: newRemedy("A switchover could not be verified, and the old primary may have the only copy of some writes. Do not delete its volume, clone over it or restore it. "+
		"Back it up, and compare its transactions with the primary's, as the runbook describes. Joining it releases the hold only if the primary has all of them.",
		describeDatabase, joinMember),
	v1alpha1.ReasonWrongRoleLabel: newRemedy("A role label does not match the server, so Services may send writes to a read-only server. "+
		"If an operator owns the label, check that it is running. Otherwise join each member with this reason, which corrects its label.", joinMember),
	v1alpha1.ReasonPrimaryOwnedByOperator: newRemedy("An operator could undo a switchover, so nodeops does not start one. Move the primary with that operator's own command, or do what the message says.", describeDatabase),
	v1alpha1.ReasonServiceNotMovable: newRemedy("The Service in the message would not lead to a new primary, so nodeops does not start a switchover. Make it select on the label in spec.mysql.roleLabel.",
		newCommand("See the Services' selectors", "-n $ns get services -o wide")),
	v1alpha1.ReasonReplicationLoginFailed: newRemedy("The replicas could not follow a new primary with the replication user in the Secret. Correct the Secret, and grant that user REPLICATION SLAVE.", describeDatabase),
	v1alpha1.ReasonEventsNotMovable:       newRemedy("Scheduled events would stop after a switchover. Grant the privileges that the docs list for events, or do what the message says.", describeDatabase),
	v1alpha1.ReasonLabelsOwnedByOperator:  newRemedy("The operator would put a drained member back into its Services. Cycle the member, or drain its node."),
	v1alpha1.ReasonAwaitingOperator:       newRemedy("nodeops has asked the database's operator for a change. If this lasts, read that operator's log.", describeDatabase, extendDeadline),
	v1alpha1.ReasonGroupReplication: newRemedy("nodeops does not manage Group Replication. Delete the DatabaseCluster, which changes nothing in the database, " +
		"and protect the group with a PodDisruptionBudget or a gate."),
}
