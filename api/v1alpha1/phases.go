package v1alpha1

// Phase is one row of a table.
// +kubebuilder:validation:MaxLength=32
type Phase string

// The phases that every operation has.
const (
	PhasePending       Phase = "Pending"
	PhaseValidating    Phase = "Validating"
	PhasePreStartHooks Phase = "PreStartHooks"
	PhaseRollingBack   Phase = "RollingBack"
	PhaseSucceeded     Phase = "Succeeded"
	PhaseFailed        Phase = "Failed"
	PhaseCancelled     Phase = "Cancelled"
)

// The phases of operations on nodes.
const (
	PhaseCordoning            Phase = "Cordoning"
	PhasePreDrainHooks        Phase = "PreDrainHooks"
	PhaseWaitingPods          Phase = "WaitingPods"
	PhaseRemovingLabels       Phase = "RemovingLabels"
	PhaseDraining             Phase = "Draining"
	PhaseForcing              Phase = "Forcing"
	PhaseDetachingVolumes     Phase = "DetachingVolumes"
	PhaseAwaitingLoadBalancer Phase = "AwaitingLoadBalancer"
	PhaseUpgrading            Phase = "Upgrading"
	PhaseProvisioning         Phase = "Provisioning"
	PhaseAwaitingReady        Phase = "AwaitingReady"
	PhaseVerifying            Phase = "Verifying"
	PhaseUncordoning          Phase = "Uncordoning"
	PhaseSettlingReplacement  Phase = "SettlingReplacement"
	PhaseSettling             Phase = "Settling"
	PhasePreTerminateHooks    Phase = "PreTerminateHooks"
	PhaseTerminating          Phase = "Terminating"
	PhaseDeletingNode         Phase = "DeletingNode"
)

// The phases that only requests have.
const (
	PhaseFanningOut Phase = "FanningOut"
	PhaseRunning    Phase = "Running"
	PhaseHalted     Phase = "Halted"
	PhaseCancelling Phase = "Cancelling"
)

// Finished reports whether the phase is Succeeded, Failed or Cancelled.
func (p Phase) Finished() bool {
	return p == PhaseSucceeded || p == PhaseFailed || p == PhaseCancelled
}

// Started reports whether the phase comes after Pending.
func (p Phase) Started() bool { return p != "" && p != PhasePending }
