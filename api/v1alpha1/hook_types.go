package v1alpha1

// HookPoint is where in an operation a hook runs.
// +kubebuilder:validation:Enum=BeforeStart;BeforeDrain;BeforeTerminate;BeforeService;AfterService;OnRollback
type HookPoint string

// The points at which hooks run.
const (
	BeforeStart     HookPoint = "BeforeStart"
	BeforeDrain     HookPoint = "BeforeDrain"
	BeforeTerminate HookPoint = "BeforeTerminate"
	BeforeService   HookPoint = "BeforeService"
	AfterService    HookPoint = "AfterService"
	OnRollback      HookPoint = "OnRollback"
)

// Hook is a check or an action that must pass before the operation goes on.
// +kubebuilder:validation:XValidation:rule="[has(self.http), has(self.job), has(self.prometheus), has(self.approval)].exists_one(set, set)",message="exactly one of http, job, prometheus and approval is required"
type Hook struct {
	// name identifies the hook in status.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// at is when the hook runs: BeforeStart (nothing has been touched),
	// BeforeDrain (the node is cordoned), BeforeTerminate (it is empty),
	// BeforeService (it is Ready), AfterService (last of all) or OnRollback.
	At HookPoint `json:"at"`

	// http passes once the node gives an accepted reply.
	// +optional
	HTTP *HTTPHook `json:"http,omitempty"`

	// job passes once a Job, run once, has succeeded.
	// +optional
	Job *JobHook `json:"job,omitempty"`

	// prometheus passes once a query comes back empty.
	// +optional
	Prometheus *PrometheusHook `json:"prometheus,omitempty"`

	// approval passes once the operation has the annotation approved.nodeops.dev/NAME=true.
	// +optional
	Approval *ApprovalHook `json:"approval,omitempty"`
}

// HTTPHook is a request to the node's own internal address. It is repeated
// until it passes, always with the same Idempotency-Key header. Redirects are not followed.
// +kubebuilder:validation:XValidation:rule="!has(self.bodyPattern) || !has(self.method) || self.method != 'HEAD'",message="bodyPattern can never match the reply to a HEAD",fieldPath=".bodyPattern"
type HTTPHook struct {
	// port is the port on the node.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`

	// path starts with a slash, and may have a query. The default is /.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[!-~]*$`
	Path string `json:"path,omitempty"`

	// scheme is HTTP, the default, or HTTPS. The controller's flags set the certificates.
	// +optional
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	Scheme string `json:"scheme,omitempty"`

	// method is GET, the default, or HEAD, POST, PUT or DELETE. No body is sent.
	// +optional
	// +kubebuilder:validation:Enum=GET;HEAD;POST;PUT;DELETE
	Method string `json:"method,omitempty"`

	// acceptedCodes are the status codes that pass. The default is any 2xx.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Minimum=200
	// +kubebuilder:validation:items:Maximum=599
	AcceptedCodes []int32 `json:"acceptedCodes,omitempty"`

	// bodyPattern is an RE2 expression that must match the reply, which may then be at most 64 KiB.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	BodyPattern string `json:"bodyPattern,omitempty"`
}

// JobHook is a Job made from an admin's PodTemplate.
type JobHook struct {
	// template names a PodTemplate in the controller's namespace.
	Template ObjectName `json:"template"`
}

// PrometheusHook is a query to the Prometheus that the controller's flags name.
type PrometheusHook struct {
	// query is PromQL that must return no series, such as
	// ALERTS{alertstate="firing",severity="critical"}. $NODE stands for the node's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Query string `json:"query"`
}

// ApprovalHook waits for a person or another operator.
type ApprovalHook struct{}
