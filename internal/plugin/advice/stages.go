package advice

import "github.com/nodeops-dev/nodeops/api/v1alpha1"

var (
	showHealthChecks = newCommand("Show the health checks", "get nopr $request -o jsonpath={.spec.healthChecks}")
	followRequest    = newCommand("Follow the request", "nodeops watch $request")
	cancelRequest    = newCommand("Or stop the rollout", "nodeops cancel $request")
)

var stageRemedies = remedies{
	v1alpha1.ReasonStageLimit: newRemedy("All operations of this stage have started. The next stage waits for them to end.", followRequest),
	v1alpha1.ReasonSoaking: newRemedy("The request is watching the targets of this stage. It continues by itself when the soak ends.",
		newCommand("Shorten the soak", "edit nopr $request")),
	v1alpha1.ReasonAwaitingStageApproval: newRemedy("Check the targets that have been updated so far.",
		newCommand("Approve the stage", "nodeops approve $request"), cancelRequest),
	v1alpha1.ReasonInterval: newRemedy("The request leaves time between the starts of its operations. It continues by itself.",
		newCommand("Remove the interval", "nodeops set nopr/$request --clear interval")),
	v1alpha1.ReasonPreparedAhead: newRemedy("The request prepares nodes before their turn. Each starts once it is prepared and a slot is free.", followRequest),
	v1alpha1.ReasonReplacementReleased: newRemedy("Nothing needs doing here. The node is cycled by a new operation once its request continues.",
		newCommand("See why the request halted", "nodeops explain $request")),
	v1alpha1.ReasonHealthCheckStabilizing: newRemedy("Nothing starts until every health check has passed, for as long as its field \"for\" asks.", showHealthChecks),
	v1alpha1.ReasonHealthCheckUnknown: newRemedy("Nothing starts until the health check can be evaluated. Fix the cause in the message, or correct the check. A soak then starts again.",
		showHealthChecks, newCommand("Correct or remove the check", "edit nopr $request")),
	v1alpha1.ReasonHealthCheckFailing: newRemedy("Nothing starts while the health check fails. If it fails for longer than its tolerateFor, the request halts.", showHealthChecks),
	v1alpha1.ReasonHealthCheckFailed: newRemedy("A health check failed, so the request stays halted, even if the check passes now. Find out whether the updated targets caused it.",
		showHealthChecks, newCommand("Continue, and soak again", "nodeops retry $request"), cancelRequest),
}
