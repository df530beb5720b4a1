package v1alpha1

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Reasons that a request gives for its stages, health checks and interval.
const (
	ReasonStageLimit             Reason = "StageLimit"
	ReasonSoaking                Reason = "Soaking"
	ReasonAwaitingStageApproval  Reason = "AwaitingStageApproval"
	ReasonInterval               Reason = "Interval"
	ReasonHealthCheckStabilizing Reason = "HealthCheckStabilizing"
	ReasonHealthCheckUnknown     Reason = "HealthCheckUnknown"
	ReasonHealthCheckFailing     Reason = "HealthCheckFailing"
	ReasonHealthCheckFailed      Reason = "HealthCheckFailed"
)

// StageApprovalAnnotation returns the annotation that approves a stage, when it is "true" on a request. The first stage is 1.
func StageApprovalAnnotation(stage int32) string {
	return ApprovalAnnotationPrefix + "stage-" + strconv.Itoa(int(stage))
}

// StageAwaitingApproval returns the number of the stage that waits for approval, or 0.
func (r *NodeOperationRequest) StageAwaitingApproval() int32 {
	if r.Status.Phase != PhaseAwaitingApproval || r.Status.Rollout == nil {
		return 0
	}
	return r.Status.Rollout.AwaitingApproval
}

// RolloutSpec sets the pace of a request, and stops it if something goes wrong.
type RolloutSpec struct {
	// stages run the operations on a few targets first. The remaining targets
	// follow the last stage. concurrency and the other limits apply in every stage.
	// Can be changed while the request runs.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Stages []Stage `json:"stages,omitempty"`

	// healthChecks are watched from before the first operation starts until the request
	// ends. Operations start only while all of them pass. One that fails halts the
	// request until retry is raised. Can be changed while the request runs.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`

	// interval is the least time between the starts of two operations. Can be changed while the request runs.
	// +optional
	Interval Duration `json:"interval,omitempty"`

	// prepareAhead is how many queued nodes may run up to their first disruption, outside concurrency. A Cycle
	// then has its replacement Ready when its turn comes, and an Upgrade has its packages downloaded.
	// A Cycle has up to this many machines more. Can be changed while the request runs.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	PrepareAhead int32 `json:"prepareAhead,omitempty"`
}

// Stage is one step of a rollout, such as a canary.
type Stage struct {
	// nodes is how many targets are updated when this stage ends, including those of earlier stages.
	// It is a count, or a percentage of all targets, rounded down but at least 1.
	// A target that was already up to date, was skipped or has failed does not count.
	// ---
	// The pattern checks a percentage, because a regular expression in CEL would cost too much in a list.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^(100|[1-9][0-9]?)%$`
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 10000 : self.endsWith('%') && size(self) <= 4 && self != '0%'",message="must be a count from 1 to 10000, or a percentage from 1% to 100%"
	Nodes intstr.IntOrString `json:"nodes"`

	// soak is how long to wait, and watch the health checks, after the stage's operations have ended.
	// +optional
	Soak Duration `json:"soak,omitempty"`

	// approval waits for a person after the soak. To approve stage N, run kubectl nodeops approve,
	// or annotate the request with approved.nodeops.dev/stage-N=true. The first stage is 1.
	// +optional
	Approval bool `json:"approval,omitempty"`
}

// HealthCheck is a check that halts a request when it fails.
// +kubebuilder:validation:XValidation:rule="has(self.prometheus) || has(self.objects)",message="one of prometheus and objects is required"
type HealthCheck struct {
	// name identifies the check in status and messages.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	Check `json:",inline"`

	// tolerateFor is how long the check may fail before the request halts. No
	// operation starts in that time. By default, the first failure halts the request.
	// +optional
	TolerateFor Duration `json:"tolerateFor,omitempty"`
}

// RolloutStatus is how far a request with stages or an interval has come.
type RolloutStatus struct {
	// updated is how many targets count towards the stages: their operation did its work, and succeeded.
	// +optional
	Updated int32 `json:"updated,omitempty"`

	// deleted is how many of those operations have been deleted since. They still count.
	// +optional
	Deleted int32 `json:"deleted,omitempty"`

	// accepted is how many of the updated targets have been through a stage's soak and
	// approval. The current stage is the first one with more nodes than this.
	// +optional
	Accepted int32 `json:"accepted,omitempty"`

	// soak is the current stage's soak, once it has started.
	// +optional
	Soak *SoakStatus `json:"soak,omitempty"`

	// awaitingApproval is the number of the stage that waits for approval. The first stage is 1.
	// +optional
	AwaitingApproval int32 `json:"awaitingApproval,omitempty"`

	// lastStartedAt is when an operation last started. It is set only with spec.interval.
	// +optional
	LastStartedAt *metav1.Time `json:"lastStartedAt,omitempty"`
}

// SoakStatus has the times of a soak.
type SoakStatus struct {
	// startedAt is when the soak started, or last started again.
	StartedAt metav1.Time `json:"startedAt"`

	// endsAt is when the soak will end, if the health checks pass.
	EndsAt metav1.Time `json:"endsAt"`

	// watchedAt is the last recorded time at which the controller was watching the
	// health checks. After a long gap, the soak starts again.
	WatchedAt metav1.Time `json:"watchedAt"`
}

// HealthCheckState is the latest result of a health check.
// +kubebuilder:validation:Enum=Passing;Failing;Unknown;Stabilizing
type HealthCheckState string

// The states of a health check.
const (
	HealthCheckPassing     HealthCheckState = "Passing"
	HealthCheckFailing     HealthCheckState = "Failing"
	HealthCheckUnknown     HealthCheckState = "Unknown"
	HealthCheckStabilizing HealthCheckState = "Stabilizing"
)

// HealthCheckStatus is the state of one health check.
type HealthCheckStatus struct {
	// name is the name of the check.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// state is Passing, Failing, Unknown (it cannot be evaluated) or Stabilizing (it
	// has not been evaluated yet, or has not passed for long enough).
	State HealthCheckState `json:"state"`

	// failingSince is when the check began to fail. It is cleared when the check passes.
	// +optional
	FailingSince *metav1.Time `json:"failingSince,omitempty"`
}

// HealthCheckFailure records the health check that halted a request.
type HealthCheckFailure struct {
	// name is the name of the check.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// message says why the check failed.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	Message string `json:"message,omitempty"`

	// at is when the check halted the request.
	At metav1.Time `json:"at"`

	// retry is the value that spec.retry had then. A higher value lets the request go on.
	// +optional
	Retry int32 `json:"retry,omitempty"`
}
