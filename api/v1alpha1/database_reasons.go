package v1alpha1

// Why a database or one of its members cannot be reached.
const (
	ReasonRoleBindingMissing     Reason = "RoleBindingMissing"
	ReasonSecretMissing          Reason = "SecretMissing"
	ReasonCredentialsRefused     Reason = "CredentialsRefused"
	ReasonOrchestratorNotAllowed Reason = "OrchestratorNotAllowed"
	ReasonOrchestratorFailed     Reason = "OrchestratorFailed"
	ReasonRackMissing            Reason = "RackMissing"
	ReasonServiceMissing         Reason = "ServiceMissing"
	ReasonMemberMissing          Reason = "MemberMissing"
	ReasonMemberUnreachable      Reason = "MemberUnreachable"
	ReasonMemberError            Reason = "MemberError"
	ReasonServerUnsupported      Reason = "ServerUnsupported"
)

// Why a member does not serve, or could not become the primary.
const (
	ReasonMemberNotReady       Reason = "MemberNotReady"
	ReasonMemberQuiesced       Reason = "MemberQuiesced"
	ReasonMemberHeld           Reason = "MemberHeld"
	ReasonMemberLeaving        Reason = "MemberLeaving"
	ReasonMemberDecommissioned Reason = "MemberDecommissioned"
	ReasonPeerDown             Reason = "PeerDown"
	ReasonNoPrimary            Reason = "NoPrimary"
	ReasonSeveralPrimaries     Reason = "SeveralPrimaries"
	ReasonReplicationStopped   Reason = "ReplicationStopped"
	ReasonReplicationLag       Reason = "ReplicationLag"
	ReasonErrantTransactions   Reason = "ErrantTransactions"
)

// Why an operation on a member waits, or is refused.
const (
	ReasonSchemaDisagreement  Reason = "SchemaDisagreement"
	ReasonSnapshotting        Reason = "Snapshotting"
	ReasonFenceBlocked        Reason = "FenceBlocked"
	ReasonSwitchoverAborted   Reason = "SwitchoverAborted"
	ReasonRolloutInProgress   Reason = "RolloutInProgress"
	ReasonUpgradeUnfinished   Reason = "UpgradeUnfinished"
	ReasonOwnedByOperator     Reason = "OwnedByOperator"
	ReasonNotLastMember       Reason = "NotLastMember"
	ReasonDecommissionedDisk  Reason = "DecommissionedDisk"
	ReasonLayoutRefused       Reason = "LayoutRefused"
	ReasonImageRefused        Reason = "ImageRefused"
	ReasonMinMembers          Reason = "MinMembers"
	ReasonVersionRefused      Reason = "VersionRefused"
	ReasonDecommissionRefused Reason = "DecommissionRefused"
)

// Why a switchover or the Drain of a member is refused. spec.mysql.acceptRisks can override each of them.
const (
	ReasonPrimaryOwnedByOperator Reason = "PrimaryOwnedByOperator"
	ReasonServiceNotMovable      Reason = "ServiceNotMovable"
	ReasonReplicationLoginFailed Reason = "ReplicationLoginFailed"
	ReasonEventsNotMovable       Reason = "EventsNotMovable"
	ReasonLabelsOwnedByOperator  Reason = "LabelsOwnedByOperator"
)

// Other reasons that concern a database's primary.
const (
	ReasonGroupReplication     Reason = "GroupReplication"
	ReasonAwaitingOperator     Reason = "AwaitingOperator"
	ReasonWrongRoleLabel       Reason = "WrongRoleLabel"
	ReasonSwitchoverUnverified Reason = "SwitchoverUnverified"
)
