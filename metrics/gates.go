package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

var (
	gateOpen         = gauge("nodeops_gate_open", "1 if a gate is open, else 0.", "gate")
	gateInvalid      = gauge("nodeops_gate_invalid", "1 if a gate is closed because its spec has an error, else 0.", "gate")
	gateWaiting      = gauge("nodeops_gate_waiting_operations", "How many queued operations wait for a gate.", "gate")
	gateWaitingSince = gauge("nodeops_gate_waiting_since_timestamp_seconds",
		"Since when operations have waited at a gate while none has started under it. Absent while none waits, and during a blackout.", "gate", "reason")
)

func collectGates(out chan<- prometheus.Metric, gates []v1alpha1.NodeOperationGate) {
	for i := range gates {
		name, status := gates[i].Name, &gates[i].Status
		if status.ObservedGeneration == 0 {
			// The controller has not looked at this gate yet.
			continue
		}
		emit(out, gateOpen, boolValue(status.Open), name)
		emit(out, gateInvalid, boolValue(status.Reason == v1alpha1.ReasonGateInvalid), name)
		emit(out, gateWaiting, float64(status.Waiting), name)
		if status.WaitingSince != nil {
			emit(out, gateWaitingSince, float64(status.WaitingSince.Unix()), name, string(status.Reason))
		}
	}
}
